/// The four ways to multiply by compressed weights.

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

#include "backend/cpu/kernels/gemm.h"
#include "backend/cpu/ops/quantized/block_weights.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "backend/cpu/ops/quantized/slice_run.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

struct BlockProduct {
  explicit BlockProduct(Context& context)
      : kernels(&context.kernels()),
        weights(context),
        depth(context.input(0).dims.back()),
        columns(context.output(0).dims.back()),
        rows(context.output(0).count() / columns),
        activation(fusedActivation(context.attributes())) {}

  /// Part of the output: the columns of some strips, in some rows.
  kernels::FloatBlock outputAt(const RunContext& run, int64_t row, int64_t rowCount, int64_t strip,
                               int64_t strips) const {
    const int64_t column = strip * kernels->lanes;
    const auto* bias = run.input<float>(kProductBias);
    const auto* addend = run.input<float>(kProductAddend);
    return {.output = run.output<float>(0) + row * columns + column,
            .outputStride = columns,
            .rows = rowCount,
            .columns = std::min(strips * kernels->lanes, columns - column),
            .bias = bias != nullptr ? bias + column : nullptr,
            .addend = addend != nullptr ? addend + row * columns + column : nullptr,
            .activation = activation};
  }

  /// Where strips go in pairs, a lone last one is multiplied twice.
  kernels::BlockStrip stripOrLast(int64_t index) const {
    return weights.strip(std::min(index, weights.stripCount() - 1));
  }

  /// Calls `body(strip, firstRow, rowCount, worker)` for panels of `strips` strips, in pieces tall
  /// enough to repay unpacking them.
  void forEachPanel(const RunContext& run, int64_t strips, double flopsPerWeight,
                    FunctionRef<void(int64_t, int64_t, int64_t, int)> body) const {
    constexpr int64_t kPieceRows = 256;
    const int64_t pieces = ceilDivide(rows, kPieceRows);
    const int64_t panels = ceilDivide(weights.stripCount(), strips);
    const Loop loop{.count = pieces * panels,
                    .flopsPerItem = flopsPerWeight *
                                    static_cast<double>(depth * strips * kernels->lanes) *
                                    static_cast<double>(ceilDivide(rows, pieces) + 2),
                    .bytesPerItem = static_cast<double>(strips * weights.stripBytes())};
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = rows * (item / panels) / pieces;
        body(item % panels * strips, first, rows * (item / panels + 1) / pieces - first, worker);
      }
    });
  }

  /// For rows that make one piece: `multiply(strip, row, sums)` gives the sums of one row and
  /// `strips` strips.
  template <typename Multiply>
  void multiplyRowByRow(const RunContext& run, int64_t strips, Scratch<float> sums,
                        const Multiply& multiply) const {
    const int64_t width = strips * kernels->lanes;
    forEachPanel(run, strips, 2, [&](int64_t strip, int64_t, int64_t, int worker) {
      for (int64_t row = 0; row < rows; ++row) {
        multiply(strip, row, run.scratch(sums, worker) + row * width);
      }
      kernels->blockGemm.finish(run.scratch(sums, worker), width,
                                outputAt(run, 0, rows, strip, strips));
    });
  }

  const kernels::Kernels* kernels;
  BlockWeights weights;
  int64_t depth;
  int64_t columns;
  int64_t rows;
  Activation activation;
};

/// For a few rows, which wait on memory: each weight is converted as it is used.
Task planBlockRows(Context& context, const BlockProduct& product) {
  const int64_t blocks = product.weights.blockCount();
  const int64_t blockSize = product.weights.blockSize();
  const int64_t paddedDepth = blocks * blockSize;
  const auto padded = context.scratch<float>(product.rows * paddedDepth);
  const auto blockSums = context.scratch<float>(product.rows * blocks);
  const auto sums = context.workerScratch<float>(product.rows * product.kernels->lanes);
  return [=](const RunContext& run) {
    for (int64_t row = 0; row < product.rows; ++row) {
      float* values = run.scratch(padded) + row * paddedDepth;
      std::fill(std::copy_n(run.input<float>(0) + row * product.depth, product.depth, values),
                values + paddedDepth, 0.0F);
      for (int64_t block = 0; block < blocks; ++block, values += blockSize) {
        run.scratch(blockSums)[row * blocks + block] =
            std::accumulate(values, values + blockSize, 0.0F);
      }
    }
    product.multiplyRowByRow(run, 1, sums, [&](int64_t strip, int64_t row, float* rowSums) {
      product.kernels->blockGemm.multiplyRow(product.weights.strip(strip),
                                             run.scratch(padded) + row * paddedDepth,
                                             run.scratch(blockSums) + row * blocks, rowSums);
    });
  };
}

/// For many rows: the float kernel, on a part of a panel that is widened in the cache.
Task planWidenedPanels(Context& context, const BlockProduct& product) {
  constexpr int64_t kWidenedDepth = 512;
  const int64_t lanes = product.kernels->lanes;
  const int64_t width = product.kernels->gemm.panelWidth;
  const auto widened = context.workerScratch<float>(kWidenedDepth * width);
  return [=](const RunContext& run) {
    const int64_t blockSize = product.weights.blockSize();
    const int64_t blocksAtOnce = kWidenedDepth / blockSize;
    product.forEachPanel(
        run, width / lanes, 2, [&](int64_t strip, int64_t row, int64_t rows, int worker) {
          const kernels::FloatBlock output = product.outputAt(run, row, rows, strip, width / lanes);
          float* panel = run.scratch(widened, worker);
          for (int64_t block = 0; block < product.weights.blockCount(); block += blocksAtOnce) {
            for (int64_t place = 0; place * lanes < output.columns; ++place) {
              product.kernels->blockGemm.widen(
                  product.weights.strip(strip + place, block, blocksAtOnce), panel + place * lanes,
                  width);
            }
            // Later parts carry on from the sums that earlier ones stored.
            const int64_t step = block * blockSize;
            const int64_t steps = std::min(blocksAtOnce * blockSize, product.depth - step);
            product.kernels->gemm.multiply(
                {.input = {.data = run.input<float>(0) + row * product.depth + step,
                           .rowStride = product.depth,
                           .runLength = steps},
                 .weights = panel,
                 .rows = rows,
                 .columns = output.columns,
                 .output = output.output,
                 .outputStride = output.outputStride,
                 .bias = step == 0 ? output.bias : nullptr,
                 .addend = step == 0 ? output.addend : output.output,
                 .addendStride = output.outputStride,
                 .activation = step + steps == product.depth ? output.activation : Activation{}},
                width, {});
          }
        });
  };
}

bool suitsIntegers(const BlockProduct& product) {
  const BlockWeights& weights = product.weights;
  return product.kernels->integerBlocks.multiply != nullptr && weights.bits() == 4 &&
         weights.blockSize() % kernels::RoundedRows::kRunLength == 0 &&
         product.depth % kernels::RoundedRows::kRunLength == 0;
}

/// For a few rows by 4-bit weights: three products of bytes cost less than converting each weight.
Task planSlicedRows(Context& context, const BlockProduct& product) {
  constexpr int64_t kRunLength = kernels::RoundedRows::kRunLength;
  constexpr int64_t kStrips = kernels::IntegerBlockKernels::kPanelStrips;
  const int64_t runs = product.weights.blockCount() * product.weights.blockSize() / kRunLength;
  const auto sliced = context.scratch<kernels::SlicedRun>(product.rows * runs);
  const auto sums = context.workerScratch<float>(product.rows * kStrips * product.kernels->lanes);
  return [=](const RunContext& run) {
    kernels::SlicedRun* next = run.scratch(sliced);
    for (int64_t row = 0; row < product.rows; ++row) {
      const float* values = run.input<float>(0) + row * product.depth;
      for (int64_t step = 0; step < runs * kRunLength; step += kRunLength) {
        *next++ = step < product.depth ? sliceRun(values + step) : kernels::SlicedRun{};
      }
    }
    product.multiplyRowByRow(run, kStrips, sums, [&](int64_t strip, int64_t row, float* rowSums) {
      product.kernels->integerBlocks.multiplySliced(product.weights.strip(strip),
                                                    product.stripOrLast(strip + 1),
                                                    run.scratch(sliced) + row * runs, rowSums);
    });
  };
}

/// Whether a row holds an infinity, a NaN, or a value that dwarfs most others, or lies near an end
/// of the float range.
bool holdsOutlier(std::span<const float> row) {
  // Magnitudes are ordered as their bits are, with NaN last, and loops over integers vectorise.
  const auto bitsOf = [](float value) { return std::bit_cast<int32_t>(value) & INT32_MAX; };
  constexpr int32_t kDwarfingRatio = 14 << 23;  // 2^14, as a difference of exponents.
  int32_t largest = 0;
  for (const float value : row) {
    largest = std::max(largest, bitsOf(value));
  }
  int32_t balance = 0;
  for (const float value : row) {
    balance += bitsOf(value) >= largest - kDwarfingRatio ? 1 : bitsOf(value) > 0 ? -1 : 0;
  }
  return largest > bitsOf(0x1p100F) || (largest > 0 && largest < bitsOf(0x1p-100F)) || balance < 0;
}

/// Both ways for a few rows take the zero points off whole sums, and one gives its inputs a common
/// scale. An outlier would not survive the first, and its neighbours would not survive the second.
Task planFewRows(Context& context, const BlockProduct& product) {
  return [quick = (suitsIntegers(product) ? planSlicedRows : planBlockRows)(context, product),
          widened = planWidenedPanels(context, product), rows = product.rows,
          depth = static_cast<size_t>(product.depth)](const RunContext& run) {
    bool hasOutlier = false;
    for (int64_t row = 0; row < rows; ++row) {
      hasOutlier |= holdsOutlier({run.input<float>(0) + row * depth, depth});
    }
    (hasOutlier ? widened : quick)(run);
  };
}

/// Where the model allows it: the input is rounded to 8 bits, and the sums of a run are integers.
Task planRoundedInput(Context& context, const BlockProduct& product) {
  constexpr int64_t kRunLength = kernels::RoundedRows::kRunLength;
  constexpr int64_t kStrips = kernels::IntegerBlockKernels::kPanelStrips;
  constexpr int64_t kSumRows = 48;
  const kernels::IntegerBlockKernels& integers = product.kernels->integerBlocks;
  const int64_t runs = product.depth / kRunLength;
  const int64_t width = kStrips * product.kernels->lanes;
  const auto bytes = context.scratch<uint8_t>(product.rows * product.depth);
  const auto scales = context.scratch<float>(product.rows * runs);
  const auto panels =
      context.workerScratch<std::byte>(product.weights.blockCount() * product.weights.blockSize() /
                                       kRunLength * integers.panelRunBytes);
  const auto sums = context.workerScratch<float>(kSumRows * width);
  const Loop rounding{.count = product.rows,
                      .flopsPerItem = 24 * static_cast<double>(product.depth),
                      .bytesPerItem = 5 * static_cast<double>(product.depth)};
  return [=, &integers](const RunContext& run) {
    const auto rounded = [&](int64_t row, int64_t rows) {
      return kernels::RoundedRows{run.scratch(bytes) + row * product.depth,
                                  run.scratch(scales) + row * runs, rows, runs};
    };
    run.parallelFor(rounding, [&](int64_t begin, int64_t end, int) {
      integers.round(run.input<float>(0) + begin * product.depth, rounded(begin, end - begin));
    });
    product.forEachPanel(
        run, kStrips, 1, [&](int64_t strip, int64_t first, int64_t rows, int worker) {
          std::byte* panel = run.scratch(panels, worker);
          for (int64_t place = 0; place < kStrips; ++place) {
            integers.unpack(product.stripOrLast(strip + place), place, panel);
          }
          for (int64_t row = first; row < first + rows; row += kSumRows) {
            const int64_t count = std::min(kSumRows, first + rows - row);
            integers.multiply(rounded(row, count), panel, run.scratch(sums, worker));
            product.kernels->blockGemm.finish(run.scratch(sums, worker), width,
                                              product.outputAt(run, row, count, strip, kStrips));
          }
        });
  };
}

}  // namespace

Task planBlockMatMul(Context& context) {
  // Past this many rows, widening a panel costs less than converting the weights for each.
  constexpr int64_t kMostSingleRows = 2;
  if (context.output(0).count() == 0) {
    return {};
  }
  const BlockProduct product(context);
  if (context.hasInput(kProductAddend) &&
      context.node().input(kProductAddend) != context.node().input(kProductInput)) {
    context.allowInPlace(0, kProductAddend);
  }
  const auto describe = [&](const char* algorithm) {
    context.describe(
        concat("int", product.weights.bits(), algorithm),
        2 * static_cast<double>(context.output(0).count()) * static_cast<double>(product.depth));
  };
  if (suitsIntegers(product) && context.attributes().flag("quantize_input")) {
    describe(" by int8");
    return planRoundedInput(context, product);
  }
  if (product.rows <= kMostSingleRows) {
    describe(" rows");
    return planFewRows(context, product);
  }
  describe(" widened");
  return planWidenedPanels(context, product);
}

}  // namespace linnet::cpu
