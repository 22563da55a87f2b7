/// The contract of ProductKernel, in every format. Operands are whole numbers whose sums each
/// format holds exactly, so results must be equal.
#include "kernel_test.h"

#include <algorithm>
#include <random>

#include "backend/cpu/kernels/kernels.h"
#include "base/arithmetic.h"
#include "base/element_type.h"
#include "system/cpu_features.h"

namespace linnet::test {

std::vector<const ProductKernel*> listedKernels(std::initializer_list<WeightFormat> formats) {
  std::vector<const ProductKernel*> list = kernels::productKernelsFor(detectedTier());
  std::erase_if(list, [&](const ProductKernel* kernel) {
    return kernel->pack == nullptr ||
           (formats.size() > 0 ? std::ranges::count(formats, kernel->format) == 0
                               : kernel->format == WeightFormat::kCodedBlocks);
  });
  return list;
}

std::string kernelName(const testing::TestParamInfo<const ProductKernel*>& kernel) {
  std::string name = concat(kernel.index, " ", kernel.param->name, " ", kernel.param->packing, " ",
                            kernel.param->lanes);
  std::ranges::replace(name, ' ', '_');
  return name;
}

GuardedArray<std::byte> KernelTest::packed(const kernels::Weights& weights,
                                           const kernels::ProductShape& shape, int64_t columns) {
  GuardedArray<std::byte> panel(kernel().panelBytes(shape, roundUp(columns, kernel().lanes)));
  std::fill_n(panel.data(), panel.size(), std::byte{0x5A});
  kernel().pack(weights, shape, columns, panel.data());
  return panel;
}

void KernelTest::multiply(const kernels::ProductShape& shape, const kernels::LeftMatrix& left,
                          const kernels::Weights& weights, int64_t columns,
                          const kernels::Epilogue& epilogue) {
  const int64_t rowBytes =
      kernel().preparedRowBytes != nullptr ? kernel().preparedRowBytes(shape) : 0;
  const GuardedArray<std::byte> panel = packed(weights, shape, columns);
  const GuardedArray<std::byte> prepared(shape.rows * rowBytes);
  const GuardedArray<std::byte> workspace(
      kernel().workspaceBytes != nullptr ? kernel().workspaceBytes(shape, shape.depth) : 0);
  kernels::Product product{.left = left,
                           .rows = shape.rows,
                           .shape = &shape,
                           .weights = panel.data(),
                           .columns = columns,
                           .width = roundUp(columns, kernel().lanes),
                           .epilogue = epilogue,
                           .workspace = workspace.data()};
  if (rowBytes > 0) {
    std::fill_n(prepared.data(), prepared.size(), std::byte{0xFF});
    kernel().prepareRows(left, shape.rows, shape, prepared.data());
    product.left = {.data = prepared.data(),
                    .rowStride = rowBytes / kernel().elementBytes,
                    .segmentLength = shape.depth,
                    .zeroPoint = left.zeroPoint};
  }
  kernel().multiply(product);
}

std::vector<float> KernelTest::multiplyFloats(const std::vector<float>& left,
                                              const std::vector<float>& right, int64_t depth) {
  const int64_t rows = std::ssize(left) / depth;
  const int64_t columns = std::ssize(right) / depth;
  const GuardedArray input(left);
  const GuardedArray output(std::vector<float>(rows * columns, 7));
  multiply({.format = kernel().format, .rows = rows, .depth = depth},
           {.data = input.data(), .rowStride = depth, .segmentLength = depth},
           {{.data = right.data(), .depthStride = columns, .columnStride = 1}}, columns,
           {.output = output.data(), .outputStride = columns});
  return output.values();
}

namespace {

/// Seeded whole numbers, and the same in a type, against a guard page.
struct Numbers {
  Numbers(DataType elementType, int64_t count, int low, int high)
      : type(elementType), bytes(byteSize(type, count)) {
    std::mt19937 generator(count + high);
    for (int64_t index = 0; index < count; ++index) {
      values.push_back(0);
      set(index, low + static_cast<int>(generator() % (high - low + 1)));
    }
  }

  void set(int64_t index, int64_t value) {
    values[index] = value;
    if (type == kUInt4) {
      bytes[index / 2] |= static_cast<std::byte>(value << (index % 2 * 4));
    } else {
      writeReal(type, bytes.data(), index, static_cast<double>(value));
    }
  }

  DataType type;
  std::vector<int64_t> values;
  GuardedArray<std::byte> bytes;
};

/// The operands of a format, and how large they may be.
struct Format {
  DataType left;
  int mostLeft;
  DataType weights;
  int mostWeight;
  DataType sums;
};

Format formatOf(WeightFormat format) {
  switch (format) {
    case WeightFormat::kInt4Blocks:
      return {kFloat32, 127, kUInt4, 15, kFloat32};
    case WeightFormat::kInt8Blocks:
      return {kFloat32, 127, kUInt8, 255, kFloat32};
    case WeightFormat::kFloat64:
      return {kFloat64, 1 << 20, kFloat64, 1 << 20, kFloat64};
    case WeightFormat::kInt8:
      return {kUInt8, 255, kInt8, 127, kInt32};
    case WeightFormat::kInt16:
      return {kInt16, 2000, kInt16, 2000, kInt32};
    case WeightFormat::kInt32:
      return {kInt32, 2000, kInt32, 2000, kInt32};
    case WeightFormat::kInt64:
      return {kInt64, 1 << 20, kInt64, 1 << 20, kInt64};
    default:
      return {kFloat32, 3, kFloat32, 3, kFloat32};
  }
}

class EveryKernel : public KernelTest {
 protected:
  static bool hasBlocks() {
    return kernel().format == WeightFormat::kInt4Blocks ||
           kernel().format == WeightFormat::kInt8Blocks;
  }

  /// It stores bare sums in whole vectors, and has no padding of its own.
  static bool isBare() { return kernel().format == WeightFormat::kInt16; }

  /// Of a matrix, or of the patches of an image if there are several segments. Other details follow
  /// from `variant`.
  static void expectPlainSums(int64_t rows, int64_t segments, int64_t length, int64_t columns,
                              int64_t variant) {
    const Format format = formatOf(kernel().format);
    const bool isBytes = kernel().format == WeightFormat::kInt8;
    const int64_t depth = segments * length;
    const kernels::ProductShape shape{.format = kernel().format,
                                      .rows = rows,
                                      .depth = depth,
                                      .segmentLength = length,
                                      .evenRows = segments == 1,
                                      .columns = columns,
                                      .hasWeightZeroPoints = isBytes && variant % 4 == 1,
                                      .blockSize = hasBlocks() ? 32 << variant % 3 : 0};
    std::vector<int64_t> offsets;
    for (int64_t segment = 0; segment < segments; ++segment) {
      offsets.push_back(segment * (length + 3));
    }
    kernels::LeftMatrix left{.rowStride = length + variant % 2,
                             .segmentLength = length,
                             .firstRow = 1,
                             .zeroPoint = isBytes ? static_cast<int32_t>(variant * 13 % 256) : 0};
    if (segments > 1) {
      left.segmentCount = segments;
      left.segmentOffsets = offsets.data();
      left.rowsPerLine = 7;
      left.lineStride = 9 * left.rowStride;
    }
    const auto indexOf = [&](int64_t row, int64_t step) {
      return (row + 1) / left.rowsPerLine * left.lineStride +
             (row + 1) % left.rowsPerLine * left.rowStride + offsets[step / length] + step % length;
    };
    const Numbers input(format.left, indexOf(rows - 1, depth - 1) + 1,
                        isBytes ? 0 : -format.mostLeft, format.mostLeft);
    left.data = input.bytes.data();

    const bool byColumn = segments > 1 || variant % 2 == 0;
    const int64_t blocks = hasBlocks() ? ceilDivide(depth, shape.blockSize) : 1;
    const Numbers values(format.weights, depth * columns, hasBlocks() ? 0 : -format.mostWeight - 1,
                         format.mostWeight);
    const Numbers scales(kFloat32, blocks * columns, 1, hasBlocks() ? 2 : 1);
    const Numbers zeroPoints(hasBlocks() ? format.weights : kInt32, blocks * columns, 0,
                             hasBlocks() || shape.hasWeightZeroPoints ? format.mostWeight : 0);
    const auto* columnZeroPoints = shape.hasWeightZeroPoints
                                       ? reinterpret_cast<const int32_t*>(zeroPoints.bytes.data())
                                       : nullptr;
    const kernels::Weights weights{
        .values = {values.bytes.data(), values.type, 0, byColumn ? 1 : columns,
                   byColumn ? depth : 1},
        .taps = segments,
        .zeroPoints = columnZeroPoints,
        .blockScales = {scales.bytes.data(), scales.type, 0, columns, 1},
        .blockZeroPoints = {zeroPoints.bytes.data(), zeroPoints.type, 0, columns, 1},
        .blockLength = shape.blockSize};

    const int64_t stride = isBare() ? roundUp(columns, kernel().lanes) : columns + variant % 2;
    const bool hasBias = !isBare() && variant % 3 != 0;
    const bool hasAddend = hasBias && !isBytes;
    const bool clamps = format.sums == kFloat32 && variant % 5 == 0;
    const Numbers bias(format.sums, columns, -9, 9);
    const Numbers addend(format.sums, rows * columns, -8, 8);
    Numbers output(format.sums, (rows - 1) * stride + (isBare() ? stride : columns),
                   isBare() ? 0 : 5, isBare() ? 0 : 7);
    multiply(shape, left, weights, columns,
             {.output = output.bytes.data(),
              .outputStride = stride,
              .bias = hasBias ? bias.bytes.data() : nullptr,
              .addend = hasAddend ? addend.bytes.data() : nullptr,
              .addendStride = columns,
              .activation = {clamps ? Activation::Kind::kClamp : Activation::Kind::kNone, -4, 9000},
              .type = format.sums,
              .weightZeroPoints = columnZeroPoints});

    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      const int64_t row = cell / columns;
      const int64_t column = cell % columns;
      int64_t sum = (hasBias ? bias.values[column] : 0) + (hasAddend ? addend.values[cell] : 0);
      const int64_t* inputs = input.values.data();
      const int64_t* stored = values.values.data() + column * weights.values.columnStride;
      for (int64_t step = 0; step < depth; ++step) {
        const int64_t block = (hasBlocks() ? step / shape.blockSize : 0) * columns + column;
        const int64_t weight =
            stored[(step % length * segments + step / length) * weights.values.depthStride];
        sum += (inputs[indexOf(row, step)] - left.zeroPoint) * (weight - zeroPoints.values[block]) *
               scales.values[block];
      }
      output.values[row * stride + column] = clamps ? std::clamp<int64_t>(sum, -4, 9000) : sum;
    }
    for (int64_t index = 0; index < std::ssize(output.values); ++index) {
      ASSERT_EQ(readReal(output.type, output.bytes.data(), index),
                static_cast<double>(output.values[index]))
          << "at " << index << " of " << rows << " x " << depth << " x " << columns;
    }
  }
};

TEST_P(EveryKernel, GivesThePlainSumsAtEveryTileEdge) {
  const auto suits = [](int64_t rows, int64_t depth) {
    return kernel().suits == nullptr ||
           kernel().suits(
               {.format = kernel().format,
                .rows = rows,
                .depth = depth,
                .columns = 1,
                .weightsLie = std::max(kernel().readsUnpacked, kernels::WeightsLie::kByRows),
                .mayRoundRows = true,
                .blockSize = 32});
  };
  int products = 0;
  for (int64_t columns = 1; columns <= kernel().widestPanel;
       columns += 1 + columns / (columns < 100 ? 12 : 1)) {
    for (int64_t rows = 1; rows <= 19; ++rows) {
      // Deep and shallow products may take different tiles. The depth is the first that suits.
      const int64_t variant = rows + columns;
      int64_t depth = 1 + variant % 11 + (variant % 7 == 0 ? 130 : 0);
      while (depth < 200 && (!suits(rows, depth) || (isBare() && depth % 4 != 0))) {
        ++depth;
      }
      if (depth < 200) {
        ASSERT_NO_FATAL_FAILURE(expectPlainSums(rows, 1, depth, columns, variant));
        ++products;
      }
    }
  }
  EXPECT_GT(products, 0);
}

TEST_P(EveryKernel, GivesThePlainSumsOfFullPanelsAndManyRows) {
  for (int64_t variant = 0; variant < 6; ++variant) {
    for (const int64_t rows : {variant + 7, 101 + variant}) {
      ASSERT_NO_FATAL_FAILURE(
          expectPlainSums(kernel().panelWidth > 256 ? rows % 5 + 1 : rows, 1, rows < 100 ? 288 : 32,
                          std::max<int64_t>(kernel().panelWidth - variant % 2, 1), variant));
    }
  }
}

LINNET_ON_KERNELS(EveryKernel, listedKernels());

class ShortRowKernel : public EveryKernel {};

TEST_P(ShortRowKernel, GivesThePlainSums) {
  int64_t variant = 0;
  for (int64_t depth = 1; depth <= 8; ++depth) {
    for (int64_t columns = 1; columns <= std::min(kernel().panelWidth, 8); ++columns) {
      // An even variant has dense outputs, and there are those with and without an addend.
      variant += 2;
      ASSERT_NO_FATAL_FAILURE(expectPlainSums(64 + variant % 17, 1, depth, columns, variant));
    }
  }
}

LINNET_ON_KERNELS(ShortRowKernel, listedKernels({WeightFormat::kFloat32}));

class ConvolutionKernel : public EveryKernel {};

TEST_P(ConvolutionKernel, ReadsPatchesWhereTheyLie) {
  const int64_t segments = kernel().packing == std::string_view("rows") ? 1 : 3;
  int64_t variant = 0;
  for (const int64_t length : {1, 2, 7, 12, 34, 70}) {
    if (length % 2 == 0 || kernel().suits == nullptr || kernel().preparedRowBytes != nullptr) {
      for (const int64_t columns : {1, kernel().panelWidth}) {
        ASSERT_NO_FATAL_FAILURE(expectPlainSums(17, segments, length, columns, variant++));
      }
    }
  }
}

LINNET_ON_KERNELS(ConvolutionKernel, listedKernels({WeightFormat::kFloat32, WeightFormat::kFloat16,
                                                    WeightFormat::kBFloat16, WeightFormat::kFloat64,
                                                    WeightFormat::kInt8, WeightFormat::kInt32}));

}  // namespace
}  // namespace linnet::test
