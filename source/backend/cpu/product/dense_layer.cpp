#include "backend/cpu/product/dense_layer.h"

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

bool suitsHalves(const kernels::HalfGemmKernels& half, const DenseLayer::Sizes& sizes) {
  // Shorter runs belong to first layers and small groups, whose weights are few.
  constexpr int64_t kLeastRun = 8;
  return sizes.runLength >= kLeastRun && (half.narrowRows != nullptr || sizes.runLength % 2 == 0);
}

/// Null to stay in float32.
const kernels::HalfGemmKernels* chooseHalves(const Context& context, ProductInputs inputs,
                                             const DenseLayer::Sizes& sizes) {
  const kernels::HalfGemmKernels* half = context.settings().halfGemm;
  const Constant* weights = context.constant(inputs.weights);
  const bool narrows = half != nullptr && suitsHalves(*half, sizes) && weights != nullptr &&
                       !holdsOnlyIntegers(*weights);
  return narrows ? half : nullptr;
}

}  // namespace

DenseLayer::DenseLayer(Context& context, ProductInputs inputs, const Sizes& sizes,
                       ConstantMatrices matrices)
    : multiplier_(context.settings(), sizes.depth, sizes.columns,
                  chooseHalves(context, inputs, sizes)),
      weights_(context, inputs, layout(), std::move(matrices)) {}

void DenseLayer::reserveForThreads(Context& context, int64_t rows) {
  if (multiplier_.dividesRows(rows)) {
    reserveWorkerRows(context, rows);
  } else {
    reserveSharedRows(context, rows);
  }
}

void DenseLayer::reserveWorkerRows(Context& context, int64_t rows) {
  if (layout().preparesRows()) {
    workerRows_ = std::clamp<int64_t>(rows, 1, multiplier_.blockRows());
    prepared_ = context.workerScratch<float>(workerRows_ * layout().preparedRowSize());
  }
}

void DenseLayer::reserveSharedRows(Context& context, int64_t rows) {
  if (layout().preparesRows()) {
    prepared_ = context.scratch<float>(checkedMultiply(rows, layout().preparedRowSize()));
  }
}

GemmInput DenseLayer::preparedRows(const float* data) const {
  return {.data = data, .rowStride = layout().preparedRowSize(), .runLength = layout().depth()};
}

GemmInput DenseLayer::sharedRows(const RunContext& run) const {
  return preparedRows(run.scratch(prepared_));
}

void DenseLayer::prepareRows(const GemmInput& input, int64_t rows, float* target) const {
  layout().half()->narrowRows(
      {.input = input, .rows = rows, .target = target, .scaleAt = layout().rowScaleAt()});
}

void DenseLayer::shareRows(const RunContext& run, const GemmInput& input, int64_t rows,
                           int64_t first) const {
  const int64_t rowSize = layout().preparedRowSize();
  const Loop loop{.count = rows, .bytesPerItem = sizeof(float) * static_cast<double>(rowSize)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    GemmInput part = input;
    part.firstRow += begin;
    prepareRows(part, end - begin, run.scratch(prepared_) + (first + begin) * rowSize);
  });
}

void DenseLayer::multiply(const RunContext& run, const Product& product, int worker) const {
  if (!layout().preparesRows()) {
    multiplier_.multiply(product);
    return;
  }
  float* prepared = run.scratch(prepared_, worker);
  const int64_t blocks = ceilDivide(product.rows, workerRows_);
  for (int64_t row = 0; row < product.rows;) {
    const int64_t evenRows = roundUp(ceilDivide(product.rows, blocks), layout().tileRows());
    Product block =
        rowsOf(product, row, std::min(row + std::min(evenRows, workerRows_), product.rows));
    prepareRows(block.input, block.rows, prepared);
    block.input = preparedRows(prepared);
    multiplier_.multiply(block);
    row += block.rows;
  }
}

void DenseLayer::multiplyEach(const RunContext& run, int64_t count, int64_t rows,
                              FunctionRef<Product(int64_t)> productAt) const {
  if (!layout().preparesRows()) {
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
