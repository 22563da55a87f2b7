/// Functions of one number, and the table of all the elementwise kernels.
#include "backend/cpu/kernels/elementwise.h"

#include "backend/cpu/kernels/simd/elementary_doubles.h"
#include "backend/cpu/kernels/simd/row_loops.h"
#include "backend/cpu/kernels/simd/vector_rows.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// `count` is a multiple of kLanes.
template <typename Function>
HWY_INLINE void mapRow(const float* input, float* output, int64_t count, const Function& function) {
  for (int64_t index = 0; index < count; index += kLanes) {
    store(function(load(input + index)), output + index);
  }
}

/// Sends the last partial vector through a buffer, so that each function is compiled only once.
template <typename Function, void (*kMapVectors)(const float*, float*, int64_t, const Function&)>
void mapAnyCount(const float* input, float* output, int64_t count, const Function& function) {
  const int64_t whole = count / kLanes * kLanes;
  kMapVectors(input, output, whole, function);
  if (whole < count) {
    HWY_ALIGN float last[kLanes];
    store(loadFirst(input + whole, count - whole), last);
    kMapVectors(last, last, kLanes, function);
    storeFirst(load(last), output + whole, count - whole);
  }
}

HWY_NOINLINE void activateVectors(const float* input, float* output, int64_t count,
                                  const Activation& activation) {
  withActivation(activation, [&](const auto& function)
                                 LINNET_INLINE { mapRow(input, output, count, function); });
}

void raiseRow(const float* input, float* output, int64_t count, float exponent) {
  // The commonest, as tanh's approximation of GELU and polynomial kernels take it.
  if (exponent == 3) {
    mapRow(input, output, count, [](Vector x) LINNET_INLINE { return hn::Mul(hn::Mul(x, x), x); });
    return;
  }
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

/// Calls `map` with the function, if it is one of the exact ones that suit floats and doubles
/// alike.
template <typename Map>
HWY_INLINE void withExactFunction(UnaryFunction::Kind kind, const Map& map) {
  using enum UnaryFunction::Kind;
  switch (kind) {
    case kAbs:
      return map([](auto x) LINNET_INLINE { return hn::Abs(x); });
    case kNegate:
      return map([](auto x) LINNET_INLINE { return hn::Neg(x); });
    case kFloor:
      return map([](auto x) LINNET_INLINE { return hn::Floor(x); });
    case kCeil:
      return map([](auto x) LINNET_INLINE { return hn::Ceil(x); });
    case kRound:
      return map([](auto x) LINNET_INLINE { return roundToEven(x); });
    case kSign:
      return map([]<typename V>(V x) LINNET_INLINE {
        return hn::IfThenElse(hn::Gt(hn::Abs(x), splatAs<V>(0)), flipBy(splatAs<V>(1), x), x);
      });
    case kSqrt:
      return map([](auto x) LINNET_INLINE { return hn::Sqrt(x); });
    default:
      return;
  }
}

HWY_NOINLINE void mapFloats(const float* input, float* output, int64_t count,
                            const UnaryFunction& function) {
  const auto map = [&](const auto& each) LINNET_INLINE { mapRow(input, output, count, each); };
  const UnaryFunction::Kind kind = function.kind;
  using enum UnaryFunction::Kind;
  switch (kind) {
    case kExp:
      return map([](Vector x) LINNET_INLINE { return exponential(x); });
    case kLog:
      return map([](Vector x) LINNET_INLINE { return logarithm(x); });
    case kPower:
      return raiseRow(input, output, count, function.alpha);
    case kLog1p:
      return map([](Vector x) LINNET_INLINE { return logarithmOfOnePlus(x); });
    case kSin:
      return map([](Vector x) LINNET_INLINE { return sine(x); });
    case kCos:
      return map([](Vector x) LINNET_INLINE { return cosine(x); });
    case kTan:
      return map([](Vector x) LINNET_INLINE { return tangent(x); });
    case kAsin:
      return map([](Vector x) LINNET_INLINE { return arcsine(x); });
    case kAcos:
      return map([](Vector x) LINNET_INLINE { return arccosine(x); });
    case kAtan:
      return map([](Vector x) LINNET_INLINE { return arctangent(x); });
    case kSinh:
      return map([](Vector x) LINNET_INLINE { return hyperbolicSine(x); });
    case kCosh:
      return map([](Vector x) LINNET_INLINE { return hyperbolicCosine(x); });
    case kAsinh:
      return map([](Vector x) LINNET_INLINE { return inverseHyperbolicSine(x); });
    case kAcosh:
      return map([](Vector x) LINNET_INLINE { return inverseHyperbolicCosine(x); });
    case kAtanh:
      return map([](Vector x) LINNET_INLINE { return inverseHyperbolicTangent(x); });
    case kErf:
      return map([](Vector x) LINNET_INLINE { return errorFunction(x); });
    case kSoftsign:
      return map([](Vector x) LINNET_INLINE { return hn::Div(x, hn::Add(hn::Abs(x), splat(1))); });
    case kSoftplus:
      return map([](Vector x) LINNET_INLINE { return softplus(x); });
    case kMish:
      return map([](Vector x) LINNET_INLINE { return mish(x); });
    case kExpm1:
      return map([](Vector x) LINNET_INLINE { return exponentialLessOne(x); });
    case kElu:
      return map([function](Vector x) LINNET_INLINE {
        const Vector scaled = function.beta != 1 ? hn::Div(x, splat(function.beta)) : x;
        const Vector below = hn::Mul(splat(function.alpha), exponentialLessOne(scaled));
        return hn::IfThenElse(hn::Lt(x, zero()), below, hn::Mul(splat(function.gamma), x));
      });
    default:
      return withExactFunction(kind, map);
  }
}

void mapDoubleRow(const VectorRow& row, int variant) {
  const auto map = [&](const auto& each) LINNET_INLINE { mapVectors<double, double>(row, each); };
  switch (const auto kind = static_cast<UnaryFunction::Kind>(variant)) {
    case UnaryFunction::Kind::kExp:
      return map([](Doubles x) LINNET_INLINE { return exponentialBySeries<13>(x); });
    case UnaryFunction::Kind::kExpm1:
      return map([](Doubles x) LINNET_INLINE { return exponentialLessOneBySeries(x); });
    case UnaryFunction::Kind::kSin:
    case UnaryFunction::Kind::kCos:
      return map([kind](Doubles x) LINNET_INLINE {
        return sinusoidBySeries(x, kind == UnaryFunction::Kind::kCos);
      });
    case UnaryFunction::Kind::kLog:
      return map([](Doubles x) LINNET_INLINE { return logarithmBySeries<10>(x); });
    default:
      return withExactFunction(kind, map);
  }
}

void mapDoubles(const ElementBlock& block, UnaryFunction::Kind function) {
  computeByRows(block, {mapDoubleRow, static_cast<int>(function), {8}, 8, 8});
}

void absoluteRow(const VectorRow& row, int bytes) {
  withElementType(bytes, [&]<typename Bits>(Bits) LINNET_INLINE {
    using T = hwy::MakeSigned<Bits>;
    mapVectors<T, T>(row, [](auto x) LINNET_INLINE { return hn::Abs(x); });
  });
}

void absoluteBlock(const ElementBlock& block) {
  const int bytes = bitsOf(block.type) / 8;
  computeByRows(block, {absoluteRow, bytes, {bytes}, bytes, bytes});
}

void signOfHalfRow(const VectorRow& row, int type) {
  using Bits = VectorOf<int16_t>;
  const bool isFloat16 = static_cast<DataType>(type) == DataType::kFloat16;
  const Bits one = splatAs<Bits>(isFloat16 ? 0x3C00 : 0x3F80);
  const Bits leastNan = splatAs<Bits>(isFloat16 ? 0x7C01 : 0x7F81);
  mapVectors<int16_t, int16_t>(row, [&](Bits x) LINNET_INLINE {
    const Bits size = hn::And(x, splatAs<Bits>(INT16_MAX));
    const auto changes = hn::And(hn::Gt(size, splatAs<Bits>(0)), hn::Lt(size, leastNan));
    return hn::Xor(x, hn::IfThenElseZero(changes, hn::Xor(size, one)));
  });
}

void signOfHalfBlock(const ElementBlock& block) {
  computeByRows(block, {signOfHalfRow, static_cast<int>(block.type), {2}, 2, 2});
}

void raiseToPowers(const VectorRow& row, int /*variant*/) {
  mapVectors<double, float, double>(row, [](auto base, Doubles exponent) LINNET_INLINE {
    return convertLanes<float>(powerOfFloat(convertLanes<double>(base), exponent));
  });
}

void raiseBlock(const ElementBlock& block) {
  computeByRows(block, {raiseToPowers, 0, {4, 8}, 4, 8});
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

// In arithmetic.cpp.
void combineBlock(const ElementBlock& block, BinaryFunction function);
void selectBlock(const ElementBlock& block);
void clampBlock(const ElementBlock& block);

// In conversions.cpp.
void convertBlock(const ElementBlock& block, DataType target);
void quantizeBlock(const ElementBlock& block);
void dequantizeBlock(const ElementBlock& block);

extern constinit const ElementwiseKernels kElementwise{
    .activate = mapAnyCount<Activation, activateVectors>,
    .unary = mapAnyCount<UnaryFunction, mapFloats>,
    .unaryOfDoubles = mapDoubles,
    .absolute = absoluteBlock,
    .signOfHalves = signOfHalfBlock,
    .binary = combineBlock,
    .power = raiseBlock,
    .select = selectBlock,
    .clamp = clampBlock,
    .convert = convertBlock,
    .quantize = quantizeBlock,
    .dequantize = dequantizeBlock,
    .stepLstm = stepLstm,
};

}  // namespace linnet::kernels::LINNET_BUILD
