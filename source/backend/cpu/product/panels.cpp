#include "backend/cpu/product/panels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/kernels/elementwise.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Kernels pack float32, so a panel of 16-bit values is widened for them. Returns what `values`
/// then points into.
std::vector<float> widenPanel(const kernels::Kernels& kernels, int64_t depth, int64_t columns,
                              kernels::StridedMatrix& values) {
  const bool byColumns = values.depthStride == 1;
  int64_t& stride = byColumns ? values.columnStride : values.depthStride;
  const int64_t length = byColumns ? depth : columns;
  std::vector<float> floats(depth * columns);
  const auto* first = static_cast<const std::byte*>(values.data) + values.offset * sizeof(uint16_t);
  kernels.elementwise.convert({.inputs = {{first, stride}},
                               .output = floats.data(),
                               .outputStride = length,
                               .rows = byColumns ? columns : depth,
                               .columns = length,
                               .type = values.type},
                              kFloat32);
  stride = length;
  values = {floats.data(), kFloat32, 0, values.depthStride, values.columnStride};
  return floats;
}

}  // namespace

const kernels::ProductKernel* chooseKernel(const Settings& settings,
                                           const kernels::ProductShape& shape) {
  for (const kernels::ProductKernel* kernel : settings.products) {
    if (kernel->format == shape.format && (kernel->suits == nullptr || kernel->suits(shape))) {
      return kernel;
    }
  }
  return nullptr;
}

PanelLayout::PanelLayout(const Settings& settings, const kernels::ProductShape& shape,
                         int64_t columns)
    : kernel_(chooseKernel(settings, shape)),
      kernels_(settings.kernels),
      shape_(shape),
      columns_(columns) {
  // Panels of nearly equal width, as a narrow last one would load more than it multiplies.
  const int64_t lanes = kernel_->lanes;
  const int64_t fewest =
      columns <= kernel_->widestPanel ? 1 : ceilDivide(columns, kernel_->panelWidth);
  width_ = panelWidth_ = roundUp(std::max<int64_t>(ceilDivide(columns, fewest), 1), lanes);
  panelCount_ = ceilDivide(columns, panelWidth_);
  const int64_t lastColumn = std::max<int64_t>(panelCount_ - 1, 0) * panelWidth_;
  lastWidth_ = roundUp(columns - lastColumn, lanes);
  if (panelWidth_ == kernel_->panelWidth) {
    fullColumns_ = lastWidth_ == panelWidth_ ? columns : lastColumn;
  }

  // Kernels do not check their arithmetic, and none takes more bits than this for a weight.
  constexpr int64_t kMostBits = 64;
  const int64_t panelWeights = std::max<int64_t>(checkedMultiply(shape.depth, width_), 1);
  checkedMultiply(panelWeights, kMostBits);
  panelBytes_ = kernel_->panelBytes(shape, width_);
  weightBits_ = 8 * panelBytes_ / panelWeights;
  if (panelCount_ > 0) {
    bytes_ = checkedAdd(checkedMultiply(panelCount_ - 1, panelBytes_),
                        kernel_->panelBytes(shape, lastWidth_));
  }
}

void PanelLayout::readUnpacked(int64_t stride) {
  width_ = lastWidth_ = stride;
  const bool byRows = kernel_->readsUnpacked == kernels::WeightsLie::kByRows;
  panelBytes_ = panelWidth_ * (byRows ? 1 : stride) * kernel_->elementBytes;
  bytes_ = fullColumns_ = 0;
  isUnpacked_ = true;
}

void PanelLayout::cutInto(int64_t panels) {
  constexpr int64_t kWholeVectors = 16;
  panelWidth_ = std::min(roundUp(ceilDivide(columns_, panels), kWholeVectors), panelWidth_);
  panelCount_ = ceilDivide(columns_, panelWidth_);
}

void PanelLayout::packPanel(kernels::Weights weights, int64_t panel, std::byte* packed) const {
  const int64_t first = firstColumn(panel);
  for (auto* matrix : {&weights.values, &weights.blockScales, &weights.blockZeroPoints}) {
    matrix->offset += first * matrix->columnStride;
  }
  if (weights.scales != nullptr) {
    weights.scales += first;
  }
  if (weights.zeroPoints != nullptr) {
    weights.zeroPoints += first;
  }
  std::vector<float> widened;
  if (weights.values.type == kFloat16 || weights.values.type == kBFloat16) {
    widened = widenPanel(*kernels_, depth(), columnsOf(panel), weights.values);
  }
  kernel_->pack(weights, shape_, columnsOf(panel), packed + offsetOf(panel));
}

void PanelLayout::pack(const kernels::Weights& weights, std::byte* packed) const {
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    packPanel(weights, panel, packed);
  }
}

PackedMatrices::PackedMatrices(Context& context, const PanelLayout& layout,
                               const WeightInputs& inputs)
    : layout_(layout),
      inputs_(inputs),
      weights_{.values = {.type = context.input(inputs.values.input).type,
                          .depthStride = inputs.values.depthStride,
                          .columnStride = inputs.values.columnStride},
               .taps = inputs.taps,
               .blockLength = inputs.blockLength} {
  const int64_t bytes = checkedMultiply(inputs.count, layout.bytes());
  if (context.constant(inputs.values.input) == nullptr) {
    packsByWorker_ = inputs.mayPackByWorker && layout.bytes() > 0 &&
                     layout.bytes() <= context.settings().level2CacheBytes / 8;
    if (packsByWorker_) {
      scratch_ = context.workerScratch<std::byte>(layout.bytes());
      heldMatrix_ = context.workerScratch<int64_t>(1);
    } else {
      scratch_ = context.scratch<std::byte>(bytes);
    }
    zeroPointCount_ = inputs.zeroPoints >= 0 ? context.input(inputs.zeroPoints).count() : 0;
    return;
  }

  const kernels::ProductKernel& kernel = layout.kernel();
  PackRequest request;
  request.recipe =
      concat(kernel.packing, " ", static_cast<int>(kernel.format), " lanes ", kernel.lanes, " ",
             inputs.count, "x", layout.depth(), "x", layout.columns(), " by ", inputs.matrixStride,
             " taps ", inputs.taps, " blocks ", inputs.blockLength, " as ",
             layout.shape().blockSize, " coded ", int{layout.shape().coding.bits}, " ",
             static_cast<int>(layout.shape().coding.scaling));
  const auto take = [&](const MatrixInput& given, kernels::StridedMatrix& matrix) -> BlobPtr {
    const Constant* constant = given.input >= 0 ? context.takeConstant(given.input) : nullptr;
    request.recipe += ", ";
    if (constant == nullptr) {
      return nullptr;
    }
    matrix = {.type = constant->type(),
              .depthStride = given.depthStride,
              .columnStride = given.columnStride};
    request.recipe += concat(matrix.type, " ", given.depthStride, " ", given.columnStride);
    return request.sources.emplace_back(constant->blob());
  };
  kernels::StridedMatrix columnScales;
  const BlobPtr values = take(inputs.values, weights_.values);
  const BlobPtr scales = take(inputs.scales, columnScales);
  const BlobPtr blockScales = take(inputs.blockScales, weights_.blockScales);
  const BlobPtr zeroPoints = take(inputs.blockZeroPoints, weights_.blockZeroPoints);
  const int64_t scaleCount = scales != nullptr ? context.input(inputs.scales.input).count() : 0;
  request.recipe += concat(", scales ", scaleCount);
  request.bytes = bytes;
  request.pieces = inputs.count * layout.panelCount();
  const bool liesByColumns =
      inputs.count == 1 && inputs.values.depthStride == 1 && inputs.values.columnStride > 1;
  if (liesByColumns && layout.columns() > 0 && std::ssize(*values) % layout.columns() == 0) {
    request.sourceBytesPerPiece = std::ssize(*values) / layout.columns() * layout.panelWidth();
  }
  request.fill = [=, unpacked = *this](std::byte* packed, int64_t piece) {
    kernels::Weights weights = unpacked.weights_;
    weights.values.data = values->address();
    weights.blockScales.data = blockScales != nullptr ? blockScales->address() : nullptr;
    weights.blockZeroPoints.data = zeroPoints != nullptr ? zeroPoints->address() : nullptr;
    if (scales != nullptr) {
      weights.scales = reinterpret_cast<const float*>(scales->aligned(sizeof(float))) +
                       unpacked.firstColumnOf(piece) % scaleCount;
    }
    unpacked.packPiece(weights, piece, unpacked.matrixOfPiece(piece, packed));
  };
  packed_ = context.pack(std::move(request));
}

void PackedMatrices::packPiece(kernels::Weights weights, int64_t piece, std::byte* matrix) const {
  weights.values.offset = piece / layout_.panelCount() * inputs_.matrixStride;
  layout_.packPanel(weights, piece % layout_.panelCount(), matrix);
}

void PackedMatrices::packPieceInRun(const RunContext& run, int64_t piece, std::byte* matrix) const {
  kernels::Weights weights = weights_;
  weights.values.data = run.input(inputs_.values.input);
  if (inputs_.scales.input >= 0) {
    weights.scales = run.input<float>(inputs_.scales.input);
  }
  if (zeroPointCount_ > 0) {
    weights.zeroPoints =
        run.input<int32_t>(inputs_.zeroPoints) + firstColumnOf(piece) % zeroPointCount_;
  }
  packPiece(weights, piece, matrix);
}

const std::byte* PackedMatrices::matrixOfWorker(const RunContext& run, int64_t index,
                                                int worker) const {
  std::byte* matrix = run.scratch(scratch_, worker);
  if (std::exchange(*run.scratch(heldMatrix_, worker), index) != index) {
    for (int64_t panel = 0; panel < layout_.panelCount(); ++panel) {
      packPieceInRun(run, index * layout_.panelCount() + panel, matrix);
    }
  }
  return matrix;
}

void PackedMatrices::prepare(const RunContext& run) const {
  if (packed_ != nullptr || layout_.isUnpacked()) {
    return;
  }
  if (packsByWorker_) {
    for (int worker = 0; worker < run.workers().count(); ++worker) {
      *run.scratch(heldMatrix_, worker) = -1;
    }
    return;
  }
  // Bytes that do not lie by rows are moved one by one, and all else a vector at a time.
  const auto panelBytes = static_cast<double>(layout_.offsetOf(1));
  const bool isSlow =
      layout_.kernel().format == kernels::WeightFormat::kInt8 && inputs_.values.columnStride != 1;
  const Loop loop{.count = inputs_.count * layout_.panelCount(),
                  .flopsPerItem = isSlow ? 64 * panelBytes : 0,
                  .bytesPerItem = 2 * panelBytes};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t piece = begin; piece < end; ++piece) {
      packPieceInRun(run, piece, matrixOfPiece(piece, run.scratch(scratch_)));
    }
  });
}

}  // namespace linnet::cpu
