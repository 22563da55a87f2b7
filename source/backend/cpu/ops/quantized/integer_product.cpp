/// QuantizedConv and QuantizedMatMul, as products of patches and panels.

#include <optional>

#include "backend/cpu/ops/quantized/byte_patches.h"
#include "backend/cpu/ops/quantized/dynamic_quantizer.h"
#include "backend/cpu/ops/quantized/integer_epilogue.h"
#include "backend/cpu/ops/quantized/integer_panels.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// How far each product of a node lies from the one before: a group of a convolution, or a matrix
/// of a batch.
struct ProductSteps {
  int64_t inputBytes = 0;
  int64_t outputRows = 0;
  int64_t outputColumns = 0;
};

class IntegerMultiplier {
 public:
  IntegerMultiplier(Context& context, const BytePatches& patches, const ByteMatrices& matrices,
                    const ProductSteps& steps);

  void operator()(const RunContext& run) const;

 private:
  /// What one run has worked out for all its threads.
  struct Operands {
    const RunContext& run;
    QuantizedData input;
    const std::byte* panels;
  };

  /// Room for rows of the left matrix. Each part is empty if it is not needed.
  struct Staging {
    Scratch<uint8_t> gathered;
    Scratch<std::byte> converted;
    Scratch<int32_t> rowSums;
  };

  /// Rows of one left matrix, as the kernel reads them.
  struct LeftRows {
    int64_t product = 0;
    int64_t first = 0;  ///< The row that the others point at.
    std::byte* converted = nullptr;
    uint8_t* gathered = nullptr;
    int32_t* sums = nullptr;
  };

  QuantizedData readInput(const RunContext& run) const;
  LeftRows leftRows(const RunContext& run, int worker, int64_t product, int64_t first) const;
  const uint8_t* bytesOf(const Operands& operands, const LeftRows& left, int64_t row) const;
  void stage(const Operands& operands, const LeftRows& left, int64_t begin, int64_t end) const;
  void multiply(const Operands& operands, const LeftRows& left, int64_t begin, int64_t end,
                int64_t panel, bool prefetch, int worker) const;
  void divideByRows(const Operands& operands) const;
  void divideByPanels(const Operands& operands) const;
  double panelFlopsPerRow() const;

  const kernels::IntegerGemmKernels* gemm_;
  const kernels::QuantizedKernels* quantized_;
  BytePatches patches_;
  IntegerPanels panels_;
  IntegerEpilogue epilogue_;
  int64_t productCount_;
  ProductSteps steps_;

  bool gathers_;
  int64_t rowStride_;
  bool hasWeightZeroPoints_;
  bool byPanels_;
  bool weightsStayCached_;
  int64_t sumRows_;
  int64_t blockRows_;

  Staging staging_;
  Scratch<int32_t> sums_;
  std::optional<DynamicQuantizer> quantizer_;
  Scratch<uint8_t> quantizedInput_;
};

IntegerMultiplier::IntegerMultiplier(Context& context, const BytePatches& patches,
                                     const ByteMatrices& matrices, const ProductSteps& steps)
    : gemm_(&context.kernels().integerGemm),
      quantized_(&context.kernels().quantized),
      patches_(patches),
      panels_(context, matrices),
      epilogue_(context),
      productCount_(matrices.count),
      steps_(steps),
      gathers_(patches.strideInPlace() != panels_.paddedDepth() ||
               patches.depth() != panels_.paddedDepth()),
      rowStride_(panels_.paddedDepth()),
      hasWeightZeroPoints_(context.hasInput(kWeightZeroPoints)),
      // Every thread reads all of one operand, so that should be the smaller one.
      byPanels_(matrices.count == 1 && patches.rows() < matrices.columns),
      weightsStayCached_(panels_.matrixBytes() <= context.settings().level2CacheBytes / 4) {
  // The sums wait for the epilogue in the first-level cache. Every tile's height divides the step.
  constexpr int64_t kRowStep = 24;
  const int64_t sumRowBytes = panels_.width() * int64_t{sizeof(int32_t)};
  sumRows_ =
      std::clamp<int64_t>(context.settings().level1CacheBytes / 4 / sumRowBytes / kRowStep, 1, 4) *
      kRowStep;

  // Weights that stay cached can be read again for free, so few rows at a time keep the input and
  // output streaming.
  const int64_t rowBytes = rowStride_ * gemm_->elementBytes;
  blockRows_ = sumRows_;
  if (!weightsStayCached_) {
    blockRows_ *=
        std::max<int64_t>(context.settings().level2CacheBytes / 4 / rowBytes / sumRows_, 1);
  }

  const int64_t rows = byPanels_ ? patches.rows() : std::min(blockRows_, patches.rows());
  const auto reserve = [&]<typename T>(Scratch<T>& scratch, bool needed, int64_t perRow) {
    const int64_t count = needed ? checkedMultiply(rows, perRow) : 0;
    scratch = byPanels_ ? context.scratch<T>(count) : context.workerScratch<T>(count);
  };
  reserve(staging_.gathered, gathers_, rowStride_);
  reserve(staging_.converted, gemm_->convert != nullptr, rowBytes);
  reserve(staging_.rowSums, hasWeightZeroPoints_, 1);
  sums_ = context.workerScratch<int32_t>(sumRows_ * panels_.width());
  if (context.input(0).type == kFloat32) {
    quantizer_.emplace(context);
    quantizedInput_ = context.scratch<uint8_t>(context.input(0).count());
  }
}

QuantizedData IntegerMultiplier::readInput(const RunContext& run) const {
  if (quantizer_) {
    return quantizer_->quantize(run, run.scratch(quantizedInput_));
  }
  const auto* scale = run.input<float>(kInputScale);
  const auto* zeroPoint = run.input<uint8_t>(kInputZeroPoint);
  return {.bytes = run.input<uint8_t>(0),
          .scale = scale != nullptr ? *scale : 1,
          .zeroPoint = zeroPoint != nullptr ? *zeroPoint : 0};
}

IntegerMultiplier::LeftRows IntegerMultiplier::leftRows(const RunContext& run, int worker,
                                                        int64_t product, int64_t first) const {
  return {.product = product,
          .first = first,
          .converted = run.scratch(staging_.converted, worker),
          .gathered = run.scratch(staging_.gathered, worker),
          .sums = run.scratch(staging_.rowSums, worker)};
}

const uint8_t* IntegerMultiplier::bytesOf(const Operands& operands, const LeftRows& left,
                                          int64_t row) const {
  return gathers_ ? left.gathered + (row - left.first) * rowStride_
                  : operands.input.bytes + left.product * steps_.inputBytes + row * rowStride_;
}

/// The padding of the depth is left as it is, since it meets weights of zero.
void IntegerMultiplier::stage(const Operands& operands, const LeftRows& left, int64_t begin,
                              int64_t end) const {
  const QuantizedData& input = operands.input;
  const int64_t offset = (begin - left.first) * rowStride_;
  if (gathers_ && patches_.depth() > 0) {
    patches_.gather(input.bytes + left.product * steps_.inputBytes,
                    static_cast<uint8_t>(input.zeroPoint), begin, end, left.gathered + offset,
                    rowStride_);
  }
  if (gemm_->convert != nullptr) {
    gemm_->convert(bytesOf(operands, left, begin), (end - begin) * rowStride_,
                   left.converted + offset * gemm_->elementBytes);
  }
  for (int64_t row = begin; hasWeightZeroPoints_ && row < end; ++row) {
    left.sums[row - left.first] =
        static_cast<int32_t>(quantized_->sumBytes(bytesOf(operands, left, row), patches_.depth()) -
                             patches_.depth() * input.zeroPoint);
  }
}

void IntegerMultiplier::multiply(const Operands& operands, const LeftRows& left, int64_t begin,
                                 int64_t end, int64_t panel, bool prefetch, int worker) const {
  const RunContext& run = operands.run;
  const int64_t column = left.product * steps_.outputColumns + panel * panels_.width();
  kernels::IntegerProduct product{.rowStride = rowStride_,
                                  .paddedDepth = panels_.paddedDepth(),
                                  .zeroPoint = operands.input.zeroPoint,
                                  .panel = operands.panels + left.product * panels_.matrixBytes() +
                                           panel * panels_.panelBytes(),
                                  .columns = panels_.columnsOf(panel),
                                  .bias = epilogue_.initialSums(run, column),
                                  .sums = {run.scratch(sums_, worker), panels_.width()}};

  // After the last panel come, as a rule, the weights that are needed next.
  const int64_t prefetchPerRow = prefetch ? ceilDivide(panels_.panelBytes(), end - begin) : 0;
  product.prefetch = product.panel + panels_.panelBytes();
  for (int64_t row = begin; row < end; row += product.rows) {
    // The last two blocks share their rows evenly.
    const int64_t rest = end - row;
    product.rows = rest <= sumRows_ ? rest : std::min(roundUp(rest / 2, gemm_->tileRows), sumRows_);
    product.input = gemm_->convert == nullptr
                        ? static_cast<const void*>(bytesOf(operands, left, row))
                        : left.converted + (row - left.first) * rowStride_ * gemm_->elementBytes;
    product.prefetch += product.prefetchBytes;
    product.prefetchBytes = prefetchPerRow * product.rows;
    gemm_->multiply(product);
    if (hasWeightZeroPoints_) {
      quantized_->subtractProducts(product.sums, left.sums + (row - left.first), product.rows,
                                   run.input<int32_t>(kWeightZeroPoints) + column, product.columns);
    }
    epilogue_.finish(
        run, product.sums,
        {left.product * steps_.outputRows + row, column, product.rows, product.columns},
        operands.input.scale);
  }
}

/// In the float operations that take as long: bytes are multiplied about three times as fast.
double IntegerMultiplier::panelFlopsPerRow() const {
  constexpr double kEpilogueFlops = 10;
  return static_cast<double>(panels_.width()) *
         (2 * static_cast<double>(panels_.paddedDepth()) / 3 + kEpilogueFlops);
}

void IntegerMultiplier::divideByRows(const Operands& operands) const {
  const int64_t rows = patches_.rows();
  const Loop loop{
      .count = productCount_ * rows,
      .grain = gemm_->tileRows,
      .flopsPerItem = panelFlopsPerRow() * static_cast<double>(panels_.count()),
      .bytesPerItem = static_cast<double>(rowStride_ + panels_.count() * panels_.width())};
  operands.run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end;) {
      const int64_t first = item % rows;
      const int64_t last = first + std::min({blockRows_, rows - first, end - item});
      const LeftRows left = leftRows(operands.run, worker, item / rows, first);
      stage(operands, left, first, last);
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        multiply(operands, left, first, last, panel, item == begin || !weightsStayCached_, worker);
      }
      item += last - first;
    }
  });
}

void IntegerMultiplier::divideByPanels(const Operands& operands) const {
  const RunContext& run = operands.run;
  const int64_t rows = patches_.rows();
  const LeftRows left = leftRows(run, 0, 0, 0);
  if (gathers_ || gemm_->convert != nullptr || hasWeightZeroPoints_) {
    run.parallelFor({.count = rows, .bytesPerItem = 2 * static_cast<double>(rowStride_)},
                    [&](int64_t begin, int64_t end, int) { stage(operands, left, begin, end); });
  }

  // Panels are cut across only where there are too few to share evenly, or they take long.
  constexpr int64_t kLongPanelRows = 512;
  const int workers = run.workers().count();
  const bool cut =
      rows > kLongPanelRows || (workers > 1 && panels_.count() < int64_t{16} * workers);
  const int64_t pieces = cut ? ceilDivide(rows, sumRows_) : 1;
  const Loop loop{
      .count = panels_.count() * pieces,
      .flopsPerItem = panelFlopsPerRow() * static_cast<double>(ceilDivide(rows, pieces)),
      .bytesPerItem = static_cast<double>(ceilDivide(panels_.panelBytes(), pieces))};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    while (begin < end) {
      const int64_t piece = begin % pieces;
      const int64_t count = std::min(pieces - piece, end - begin);
      multiply(operands, left, rows * piece / pieces, rows * (piece + count) / pieces,
               begin / pieces, true, worker);
      begin += count;
    }
  });
}

void IntegerMultiplier::operator()(const RunContext& run) const {
  const Operands operands{run, readInput(run), panels_.prepare(run)};
  if (byPanels_) {
    divideByPanels(operands);
  } else {
    divideByRows(operands);
  }
}

}  // namespace

Task planQuantizedConv(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const ConvGeometry geometry = ConvGeometry::ofConv(
      context.input(0), context.input(kProductWeights).dims, context.attributes());
  if (context.attributes().flag("depthwise")) {
    return planQuantizedDepthwise(context, geometry);
  }
  if (Task task = planQuantizedWinograd(context, geometry)) {
    return task;
  }
  context.describe("int8 gemm", geometry.flops());
  const int64_t columns = geometry.outputChannels / geometry.groups;
  return IntegerMultiplier(
      context, BytePatches(context.kernels(), geometry),
      {.count = geometry.groups,
       .depth = geometry.depth(),
       .columns = columns,
       .byColumn = true,
       .taps = geometry.total(&WindowAxis::kernel)},
      {.inputBytes = geometry.inputChannels / geometry.groups, .outputColumns = columns});
}

Task planQuantizedMatMul(Context& context) {
  const Operand& output = context.output(0);
  if (output.count() == 0) {
    return {};
  }
  const Dims& right = context.input(kProductWeights).dims;
  const ByteMatrices matrices{.count = elementCount(right, 0, right.size() - 2),
                              .depth = context.input(0).dims.back(),
                              .columns = output.dims.back(),
                              .byColumn = context.attributes().flag("transposed")};
  const int64_t rows = output.count() / matrices.columns / matrices.count;
  context.describe("int8 gemm",
                   2 * static_cast<double>(output.count()) * static_cast<double>(matrices.depth));
  return IntegerMultiplier(context, BytePatches(context.kernels(), rows, matrices.depth), matrices,
                           {.inputBytes = rows * matrices.depth, .outputRows = rows});
}

}  // namespace linnet::cpu
