/// One row of bytes by a matrix that is known only in a run and lies by rows, as in the attention
/// of a quantised decoder. Packing the matrix would take several times as long as this does.
#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/product/tiling.h"
#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr int kByteRowWidth = 1024;

/// Weights are 0 to 255, and inputs -255 to 255.
HWY_INLINE Ints addByteProducts(Ints sums, Ints weights, Ints input) {
#if defined(LINNET_X86)
  return addShortProducts(sums, weights, input);  // The weights' upper halves are zero.
#else
  return hn::Add(sums, hn::Mul(weights, input));
#endif
}

/// `flip` makes the weights unsigned.
template <int kSteps>
HWY_INLINE void addByteSteps(const uint8_t* inputs, int32_t zeroPoint, const uint8_t* weights,
                             Ints flip, const Product& product, int32_t* sums) {
  Ints factors[kSteps];
  unroll<kSteps>([&](auto step)
                     LINNET_INLINE { factors[step] = hn::Set(kInts, inputs[step] - zeroPoint); });
  const int64_t stride = product.width;
  const int64_t columns = product.columns;
  const auto addVector = [&](int64_t column, int64_t count) LINNET_INLINE {
    Ints sum = loadAs<Ints>(sums + column);
    unroll<kSteps>([&](auto step) LINNET_INLINE {
      const Ints codes = hn::Xor(widenBytes(weights + step * stride + column, count), flip);
      sum = addByteProducts(sum, codes, factors[step]);
    });
    storeAs(sum, sums + column);
  };
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    addVector(column, kLanes);
  }
  if (column < columns) {
    addVector(column, columns - column);
  }
}

void multiplyByteRow(const Product& product) {
  constexpr int kStreams = 4;
  const Epilogue& epilogue = product.epilogue;
  const int64_t depth = product.left.segmentLength;
  const int32_t zeroPoint = product.left.zeroPoint;
  const uint8_t* inputs = RowWalk<uint8_t>(product.left).next() + segmentOffset(product.left, 0);
  uint32_t inputSum = 0;
  for (int64_t step = 0; step < depth; ++step) {
    inputSum += inputs[step] - zeroPoint;
  }

  // As unsigned bytes, the weights are 128 more than their zero points assume.
  HWY_ALIGN_MAX int32_t sums[kByteRowWidth];
  const int32_t* bias = integerBias(epilogue);
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    const auto readOrZero = [&](const int32_t* values) LINNET_INLINE {
      return values != nullptr
                 ? loadFirstInts(values + column, HWY_MIN(product.columns - column, kLanes))
                 : hn::Zero(kInts);
    };
    const Ints excess = hn::Add(readOrZero(epilogue.weightZeroPoints), hn::Set(kInts, 128));
    const Ints total = hn::Set(kInts, static_cast<int32_t>(inputSum));
    storeAs(hn::Sub(readOrZero(bias), hn::Mul(excess, total)), sums + column);
  }

  const auto* weights = reinterpret_cast<const uint8_t*>(product.weights);
  const Ints flip = hn::Set(kInts, product.shape->hasUnsignedWeights ? 0 : 0x80);
  int64_t step = 0;
  for (; step + kStreams <= depth; step += kStreams) {
    addByteSteps<kStreams>(inputs + step, zeroPoint, weights + step * product.width, flip, product,
                           sums);
  }
  for (; step < depth; ++step) {
    addByteSteps<1>(inputs + step, zeroPoint, weights + step * product.width, flip, product, sums);
  }
  finishIntegerSums({sums, kByteRowWidth}, 1, product.columns, epilogue);
}

}  // namespace

extern constinit const ProductKernel kInt8Gemv{
    .name = "int8 gemv",
    .format = WeightFormat::kInt8,
    .suits =
        [](const ProductShape& shape) {
          return shape.rows == 1 && shape.weightsLie == WeightsLie::kByRows &&
                 shape.segmentLength == shape.depth;
        },
    .panelWidth = kByteRowWidth,
    .packing = "unpacked",
    .panelBytes = [](const ProductShape& shape, int64_t width) { return shape.depth * width; },
    .readsUnpacked = WeightsLie::kByRows,
    .multiply = multiplyByteRow};

}  // namespace linnet::kernels::LINNET_BUILD
