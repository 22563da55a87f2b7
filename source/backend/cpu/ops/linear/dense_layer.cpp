#include "backend/cpu/ops/linear/dense_layer.h"

#include <cmath>

namespace linnet::cpu {
namespace {

using kernels::GemmInput;
using kernels::Product;

/// Such weights count or select, and what follows may rely on their sums being exact.
bool holdsOnlyIntegers(const Constant& weights) {
  for (int64_t index = 0; index < weights.count(); ++index) {
    if (const double value = weights.real(index); value != std::trunc(value)) {
      return false;
    }
  }
  return true;
}

Summation chooseSummation(const Context& context, ProductInputs inputs,
                          const DenseLayer::Sizes& sizes, int64_t matrixCount) {
  // Measured on Zen 5: below these, balancing a row and finishing a tile cost what pairing saves.
  constexpr int64_t kLeastDepth = 48;
  constexpr int64_t kLeastColumns = 64;
  constexpr int64_t kLeastRun = 16;
  constexpr int64_t kLeastRows = 16;
  const Constant* weights = context.constant(inputs.weights);
  const bool pairs = context.settings().pairsProducts && weights != nullptr && matrixCount == 1 &&
                     sizes.depth >= kLeastDepth && sizes.runLength >= kLeastRun &&
                     roundUp(sizes.columns, context.kernels().lanes) >= kLeastColumns &&
                     sizes.typicalRows >= kLeastRows && !holdsOnlyIntegers(*weights);
  return pairs ? Summation::kPaired : Summation::kPlain;
}

}  // namespace

DenseLayer::DenseLayer(Context& context, ProductInputs inputs, const Sizes& sizes,
                       ConstantMatrices matrices)
    : multiplier_(context.settings(), sizes.depth, sizes.columns,
                  chooseSummation(context, inputs, sizes, matrices.count)),
      weights_(context, inputs, layout(), std::move(matrices)) {}

void DenseLayer::reserveForThreads(Context& context, int64_t rows) {
  if (multiplier_.dividesRows(rows)) {
    reserveWorkerRows(context, rows);
  } else {
    reserveSharedRows(context, rows);
  }
}

void DenseLayer::reserveWorkerRows(Context& context, int64_t rows) {
  if (layout().paired()) {
    workerRows_ = std::clamp<int64_t>(rows, 1, multiplier_.blockRows());
    balanced_ = context.workerScratch<float>(workerRows_ * layout().balancedRowSize());
  }
}

void DenseLayer::reserveSharedRows(Context& context, int64_t rows) {
  if (layout().paired()) {
    balanced_ = context.scratch<float>(checkedMultiply(rows, layout().balancedRowSize()));
  }
}

GemmInput DenseLayer::balancedRows(const float* data) const {
  return {.data = data, .rowStride = layout().balancedRowSize(), .runLength = layout().depth()};
}

GemmInput DenseLayer::sharedRows(const RunContext& run) const {
  return balancedRows(run.scratch(balanced_));
}

void DenseLayer::balance(const RunContext& run, const GemmInput& input, int64_t rows,
                         float* target) const {
  layout().gemm().paired->balanceRows({.input = input,
                                       .rows = rows,
                                       .depthScales = weights(run) + layout().depthScalesAt(),
                                       .target = target,
                                       .termsAt = layout().rowTermsAt()});
}

void DenseLayer::shareRows(const RunContext& run, const GemmInput& input, int64_t rows,
                           int64_t first) const {
  const int64_t rowSize = layout().balancedRowSize();
  const Loop loop{.count = rows, .bytesPerItem = sizeof(float) * static_cast<double>(rowSize)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    GemmInput part = input;
    part.firstRow += begin;
    balance(run, part, end - begin, run.scratch(balanced_) + (first + begin) * rowSize);
  });
}

void DenseLayer::multiply(const RunContext& run, const Product& product, int worker) const {
  if (!layout().paired()) {
    multiplier_.multiply(product);
    return;
  }
  float* balanced = run.scratch(balanced_, worker);
  const int64_t blocks = ceilDivide(product.rows, workerRows_);
  for (int64_t row = 0; row < product.rows;) {
    const int64_t evenRows = roundUp(ceilDivide(product.rows, blocks), layout().tileRows());
    Product block =
        rowsOf(product, row, std::min(row + std::min(evenRows, workerRows_), product.rows));
    balance(run, block.input, block.rows, balanced);
    block.input = balancedRows(balanced);
    multiplier_.multiply(block);
    row += block.rows;
  }
}

void DenseLayer::multiplyEach(const RunContext& run, int64_t count, int64_t rows,
                              FunctionRef<Product(int64_t)> productAt) const {
  if (!layout().paired()) {
    multiplier_.multiplyEach(count, rows, productAt, run.workers());
  } else if (multiplier_.dividesRows(rows)) {
    run.parallelFor(multiplier_.rowLoop(count * rows), [&](int64_t begin, int64_t end, int worker) {
      forEachGroup(begin, end, rows, [&](int64_t index, int64_t first, int64_t last) {
        multiply(run, rowsOf(productAt(index), first, last), worker);
      });
    });
  } else {
    for (int64_t index = 0; index < count; ++index) {
      Product product = productAt(index);
      shareRows(run, product.input, rows, 0);
      product.input = sharedRows(run);
      multiplier_.multiply(product, run.workers());
    }
  }
}

}  // namespace linnet::cpu
