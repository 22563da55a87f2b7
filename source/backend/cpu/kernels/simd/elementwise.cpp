#include "backend/cpu/kernels/elementwise.h"

#include "backend/cpu/kernels/simd/row_loops.h"

// This one needs highway.h before it.
#include <hwy/contrib/math/math-inl.h>

namespace linnet::kernels::LINNET_BUILD {
namespace {

template <typename Function>
HWY_INLINE void mapRow(const float* input, float* output, int64_t count, const Function& function) {
  forEachVector(
      count, [&](auto place) LINNET_INLINE { place.write(function(place.read(input)), output); });
}

void activateRow(const float* input, float* output, int64_t count, const Activation& activation) {
  withActivation(activation, [&](const auto& function)
                                 LINNET_INLINE { mapRow(input, output, count, function); });
}

HWY_INLINE Vector logarithm(Vector x) {
  const auto isOrdinary = hn::And(hn::Gt(x, zero()), hn::Lt(x, splat(kInfinity)));
  const Vector ordinary = hn::Log(kFloats, hn::IfThenElse(isOrdinary, x, splat(1)));
  const Vector negative = hn::IfThenElse(hn::Lt(x, zero()), splat(__builtin_nanf("")), x);
  const Vector special = hn::IfThenElse(hn::Eq(x, zero()), splat(-kInfinity), negative);
  return hn::IfThenElse(isOrdinary, ordinary, special);
}

/// Highway reduces angles up to 39000. The C library takes the lanes past that.
template <bool kCosine>
HWY_NOINLINE Vector sinusoid(Vector x) {
  constexpr float kLargestAngle = 39000;
  const auto isSmall = hn::Le(hn::Abs(x), splat(kLargestAngle));
  const Vector small = hn::IfThenElseZero(isSmall, x);
  const Vector result = kCosine ? hn::Cos(kFloats, small) : hn::Sin(kFloats, small);
  if (hn::AllTrue(kFloats, isSmall)) {
    return result;
  }
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) {
    lane = kCosine ? __builtin_cosf(lane) : __builtin_sinf(lane);
  }
  return hn::IfThenElse(isSmall, result, load(lanes));
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector small = exponential(hn::Neg(hn::Abs(x)));
  return hn::Add(atLeast(x, zero()), hn::Log1p(kFloats, small));
}

/// tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2), which is 1 long before x reaches 20.
HWY_INLINE Vector mish(Vector x) {
  const Vector power = exponential(atMost(x, splat(20)));
  const Vector top = hn::Mul(power, hn::Add(power, splat(2)));
  return hn::Mul(x, hn::Div(top, hn::Add(top, splat(2))));
}

void raiseRow(const float* input, float* output, int64_t count, float exponent) {
  const auto halves = static_cast<int>(__builtin_fabsf(exponent) * 2);
  mapRow(input, output, count, [=](Vector x) LINNET_INLINE {
    Vector result = x;
    if (halves % 2 != 0) {
      // Unlike a square root, a power takes -0 as 0 and -infinity as infinity.
      x = hn::IfThenElse(hn::Eq(x, splat(-kInfinity)), splat(kInfinity), hn::Add(x, zero()));
      result = hn::Sqrt(x);
    }
    for (int missing = halves; missing > 2; missing -= 2) {
      result = hn::Mul(result, x);
    }
    return exponent < 0 ? hn::Div(splat(1), result) : result;
  });
}

void mapUnary(const float* input, float* output, int64_t count, const UnaryFunction& function) {
  const auto map = [&](const auto& each) LINNET_INLINE { mapRow(input, output, count, each); };
  const Vector alpha = splat(function.alpha);
  const Vector beta = splat(function.beta);
  const Vector gamma = splat(function.gamma);
  using enum UnaryFunction::Kind;
  switch (function.kind) {
    case kAbs:
      return map([](Vector x) { return hn::Abs(x); });
    case kNegate:
      return map([](Vector x) { return hn::Neg(x); });
    case kFloor:
      return map([](Vector x) { return hn::Floor(x); });
    case kCeil:
      return map([](Vector x) { return hn::Ceil(x); });
    case kRound:
#if HWY_TARGET == HWY_SCALAR
      // Highway's scalar Round takes the float just under 0.5 up to 1.
      return map([](Vector x) { return splat(__builtin_nearbyintf(hn::GetLane(x))); });
#else
      return map([](Vector x) { return hn::Round(x); });
#endif
    case kSqrt:
      return map([](Vector x) { return hn::Sqrt(x); });
    case kPower:
      return raiseRow(input, output, count, function.alpha);
    case kExp:
      return map([](Vector x) LINNET_INLINE { return exponential(x); });
    case kLog:
      return map([](Vector x) { return logarithm(x); });
    case kSin:
      return map([](Vector x) { return sinusoid<false>(x); });
    case kCos:
      return map([](Vector x) { return sinusoid<true>(x); });
    case kErf:
      return map([](Vector x) LINNET_INLINE { return errorFunction(x); });
    case kSoftplus:
      return map([](Vector x) { return softplus(x); });
    case kMish:
      return map([](Vector x) { return mish(x); });
    case kElu:
      return map([=, divides = function.beta != 1](Vector x) {
        const Vector below = hn::Mul(alpha, exponentialLessOne(divides ? hn::Div(x, beta) : x));
        return hn::IfThenElse(hn::Lt(x, zero()), below, hn::Mul(gamma, x));
      });
  }
}

template <bool kLeftMoves, bool kRightMoves, typename Function>
HWY_INLINE void combineRows(const ElementBlock& block, const Function& function) {
  const auto* left = static_cast<const float*>(block.inputs[0].data);
  const auto* right = static_cast<const float*>(block.inputs[1].data);
  auto* output = static_cast<float*>(block.output);
  // Vector stores may alias anything, so the block is read once.
  const int64_t leftStride = block.inputs[0].rowStride;
  const int64_t rightStride = block.inputs[1].rowStride;
  const int64_t outputStride = block.outputStride;
  const int64_t rows = block.rows;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < rows; ++row) {
    const float* leftRow = left + row * leftStride;
    const float* rightRow = right + row * rightStride;
    const Vector repeated = splat(kLeftMoves ? *rightRow : *leftRow);
    forEachVector(columns, [&](auto place) LINNET_INLINE {
      place.write(function(kLeftMoves ? place.read(leftRow) : repeated,
                           kRightMoves ? place.read(rightRow) : repeated),
                  output + row * outputStride);
    });
  }
}

template <typename Function>
void combineWith(const ElementBlock& block, const Function& function) {
  if (block.inputs[0].step == 0) {
    combineRows<false, true>(block, function);
  } else if (block.inputs[1].step == 0) {
    combineRows<true, false>(block, function);
  } else {
    combineRows<true, true>(block, function);
  }
}

void combineBlock(const ElementBlock& block, BinaryFunction function) {
  using enum BinaryFunction;
  switch (function) {
    case kAdd:
      return combineWith(block, [](Vector left, Vector right) { return hn::Add(left, right); });
    case kSubtract:
      return combineWith(block, [](Vector left, Vector right) { return hn::Sub(left, right); });
    case kMultiply:
      return combineWith(block, [](Vector left, Vector right) { return hn::Mul(left, right); });
    case kDivide:
      return combineWith(block, [](Vector left, Vector right) { return hn::Div(left, right); });
    case kMinimum:
      return combineWith(block, [](Vector left, Vector right) { return smaller(left, right); });
    case kMaximum:
      return combineWith(block, [](Vector left, Vector right) { return larger(left, right); });
    case kPRelu:
      return combineWith(block, [](Vector left, Vector right) {
        return hn::IfThenElse(hn::Lt(left, zero()), hn::Mul(left, right), left);
      });
  }
}

/// Short rows leave lanes idle. Where one input is the same in every row and the rest are dense,
/// that row is repeated until it fills whole vectors, and as many rows are taken as one.
void combineBinary(const ElementBlock& block, BinaryFunction function) {
  constexpr int64_t kLongestShortRow = 64;
  constexpr int64_t kRowsJoined = 16;
  const int64_t columns = block.columns;
  const int shared = block.inputs[0].rowStride == 0 ? 0 : 1;
  const ElementBlock::Input& same = block.inputs[shared];
  const ElementBlock::Input& dense = block.inputs[1 - shared];
  if (columns > kLongestShortRow || columns % kLanes == 0 || block.rows < 4 * kRowsJoined ||
      same.rowStride != 0 || same.step == 0 || dense.rowStride != columns || dense.step == 0 ||
      block.outputStride != columns) {
    combineBlock(block, function);
    return;
  }
  const int64_t width = columns * kRowsJoined;
  HWY_ALIGN float repeated[kLongestShortRow * kRowsJoined];
  for (int64_t start = 0; start < width; start += columns) {
    __builtin_memcpy(repeated + start, same.data, columns * sizeof(float));
  }
  ElementBlock joined = block;
  joined.inputs[shared].data = repeated;
  joined.inputs[1 - shared].rowStride = width;
  joined.outputStride = width;
  joined.rows = block.rows / kRowsJoined;
  joined.columns = width;
  combineBlock(joined, function);

  const int64_t done = joined.rows * width;
  joined.inputs[1 - shared].data = static_cast<const float*>(dense.data) + done;
  joined.output = static_cast<float*>(block.output) + done;
  joined.rows = 1;
  joined.columns = block.rows * columns - done;
  if (joined.columns > 0) {
    combineBlock(joined, function);
  }
}

void selectWords(const ElementBlock& block) {
  const hn::RebindToUnsigned<FloatTag> words;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const auto [condition, whenTrue, whenFalse] = block.inputs;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* flags = static_cast<const uint8_t*>(condition.data) + row * condition.rowStride;
    const auto* yes = static_cast<const uint32_t*>(whenTrue.data) + row * whenTrue.rowStride;
    const auto* no = static_cast<const uint32_t*>(whenFalse.data) + row * whenFalse.rowStride;
    uint32_t* output = static_cast<uint32_t*>(block.output) + row * block.outputStride;
    const auto firstFlag = hn::Set(words, *flags);
    const auto firstYes = hn::Set(words, *yes);
    const auto firstNo = hn::Set(words, *no);
    int64_t index = 0;
    for (; index + kLanes <= columns; index += kLanes) {
      const auto flag =
          condition.step != 0 ? hn::PromoteTo(words, hn::LoadU(bytes, flags + index)) : firstFlag;
      const auto first = whenTrue.step != 0 ? hn::LoadU(words, yes + index) : firstYes;
      const auto second = whenFalse.step != 0 ? hn::LoadU(words, no + index) : firstNo;
      hn::StoreU(hn::IfThenElse(hn::Eq(flag, hn::Zero(words)), second, first), words,
                 output + index);
    }
    for (; index < columns; ++index) {
      output[index] = flags[index * condition.step] != 0 ? yes[index * whenTrue.step]
                                                         : no[index * whenFalse.step];
    }
  }
}

// Without the instructions for them, Highway's conversions neither round nor keep infinities.
constexpr bool kConvertsHalves = kLanes > 1 && (HWY_ARCH_ARM_A64 || kLanes >= 8);

int64_t widenHalves(const void* input, float* output, int64_t count) {
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  int64_t index = 0;
  for (; kConvertsHalves && index + kLanes <= count; index += kLanes) {
    const auto* source = static_cast<const hwy::float16_t*>(input) + index;
    store(hn::PromoteTo(kFloats, hn::LoadU(halves, source)), output + index);
  }
  return index;
}

int64_t narrowToHalves(const float* input, void* output, int64_t count) {
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  int64_t index = 0;
  for (; kConvertsHalves && index + kLanes <= count; index += kLanes) {
    auto* target = static_cast<hwy::float16_t*>(output) + index;
    hn::StoreU(hn::DemoteTo(halves, load(input + index)), halves, target);
  }
  return index;
}

void stepLstm(const float* gates, float* cell, float* hidden, int64_t size) {
  forEachVector(size, [&](auto place) LINNET_INLINE {
    const Vector fresh =
        hn::Mul(sigmoid(place.read(gates)), hyperbolicTangent(place.read(gates + 3 * size)));
    const Vector state = hn::MulAdd(sigmoid(place.read(gates + 2 * size)), place.read(cell), fresh);
    place.write(state, cell);
    place.write(hn::Mul(sigmoid(place.read(gates + size)), hyperbolicTangent(state)), hidden);
  });
}

}  // namespace

extern constinit const ElementwiseKernels kElementwise{
    .activate = activateRow,
    .unary = mapUnary,
    .binary = combineBinary,
    .select = selectWords,
    .stepLstm = stepLstm,
    .widenHalves = widenHalves,
    .narrowToHalves = narrowToHalves,
};

}  // namespace linnet::kernels::LINNET_BUILD
