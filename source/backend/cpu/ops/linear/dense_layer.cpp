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

bool pairingPays(const Context& context, const DenseLayer::Sizes& sizes) {
  const kernels::PairedGemmKernels& paired = *context.settings().pairedGemm;
  constexpr int64_t kLeastSaving = 6000;
  constexpr int64_t kLeastRun = 16;
  constexpr int64_t kLeastRows = 16;
  const int64_t columns = roundUp(sizes.columns, context.kernels().lanes);
  return sizes.depth >= paired.leastDepth && sizes.runLength >= kLeastRun &&
         columns >= 2 * int64_t{paired.columnsToBalance} &&
         sizes.depth * (columns - paired.columnsToBalance) > kLeastSaving &&
         sizes.typicalRows >= kLeastRows;
}

bool suitsHalves(const kernels::HalfGemmKernels& half, const DenseLayer::Sizes& sizes) {
  // Shorter runs belong to first layers and small groups, whose weights are few.
  constexpr int64_t kLeastRun = 8;
  return sizes.runLength >= kLeastRun && (half.narrowRows != nullptr || sizes.runLength % 2 == 0);
}

Summation chooseSummation(const Context& context, ProductInputs inputs,
                          const DenseLayer::Sizes& sizes, int64_t matrixCount) {
  const Settings& settings = context.settings();
  Summation wanted;
  if (settings.halfGemm != nullptr && suitsHalves(*settings.halfGemm, sizes)) {
    wanted.half = settings.halfGemm;
  } else if (settings.pairedGemm != nullptr && matrixCount == 1 && pairingPays(context, sizes)) {
    wanted.paired = settings.pairedGemm;
  } else {
    return {};
  }
  const Constant* weights = context.constant(inputs.weights);
  return weights != nullptr && !holdsOnlyIntegers(*weights) ? wanted : Summation{};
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

void DenseLayer::prepareRows(const RunContext& run, const GemmInput& input, int64_t rows,
                             float* target) const {
  kernels::RowsToPrepare job{
      .input = input, .rows = rows, .target = target, .termsAt = layout().rowTermsAt()};
  if (layout().paired() != nullptr) {
    job.pairedSteps = layout().paired()->steps;
    job.depthScales = weights(run) + layout().depthScalesAt();
    layout().paired()->balanceRows(job);
  } else {
    layout().half()->narrowRows(job);
  }
}

void DenseLayer::shareRows(const RunContext& run, const GemmInput& input, int64_t rows,
                           int64_t first) const {
  const int64_t rowSize = layout().preparedRowSize();
  const Loop loop{.count = rows, .bytesPerItem = sizeof(float) * static_cast<double>(rowSize)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    GemmInput part = input;
    part.firstRow += begin;
    prepareRows(run, part, end - begin, run.scratch(prepared_) + (first + begin) * rowSize);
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
    prepareRows(run, block.input, block.rows, prepared);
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
