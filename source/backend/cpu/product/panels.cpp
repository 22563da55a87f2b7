#include "backend/cpu/product/panels.h"

namespace linnet::cpu {
namespace {

void packPanelOf(const PanelLayout& layout, const ConstantMatrices& matrices, int64_t matrix,
                 int64_t panel, float* packed) {
  const int64_t partColumns = layout.columns() / (1 + std::ssize(matrices.furtherColumns));
  const int64_t part = layout.firstColumn(panel) / partColumns;
  const Blob& blob = part > 0 ? *matrices.furtherColumns[part - 1] : *matrices.blob;
  const int64_t offset = matrices.offset + matrix * matrices.matrixStride;
  kernels::GemmWeights weights{.data = blob.address() + offset * sizeof(float),
                               .depthStride = matrices.depthStride,
                               .columnStride = matrices.columnStride,
                               .taps = matrices.taps};
  if (matrices.scales != nullptr) {
    weights.scales = reinterpret_cast<const float*>(matrices.scales->aligned(sizeof(float))) +
                     matrix * layout.columns() + part * partColumns;
  }
  layout.packPanel(weights, panel, packed, part * partColumns);
}

}  // namespace

PanelLayout::PanelLayout(const kernels::Kernels& kernels, int64_t depth, int64_t columns,
                         const kernels::HalfGemmKernels* half)
    : gemm_(&kernels.gemm),
      half_(half),
      lanes_(kernels.lanes),
      givenDepth_(depth),
      depth_(depth),
      columns_(columns),
      paddedColumns_(roundUp(columns, lanes_)),
      size_(checkedMultiply(depth_, paddedColumns_)) {
  if (half_ != nullptr) {
    widens_ = preparesRows() ? 0 : 1;
    depth_ = ceilDivide(depth, 2) << widens_;
    size_ = columnScalesAt() + paddedColumns_;
  }
  // Panels of nearly equal width, as a narrow last one would load more than it multiplies.
  const int64_t fewest = columns <= gemm_->widestPanel ? 1 : ceilDivide(columns, gemm_->panelWidth);
  panelWidth_ = roundUp(std::max<int64_t>(ceilDivide(columns, fewest), 1), lanes_);
  panelCount_ = ceilDivide(columns, panelWidth_);
}

void PanelLayout::packPanel(kernels::GemmWeights weights, int64_t panel, float* packed,
                            int64_t weightsColumn) const {
  const int64_t first = firstColumn(panel) - weightsColumn;
  weights.data =
      static_cast<const std::byte*>(weights.data) + first * weights.columnStride * sizeof(float);
  if (weights.scales != nullptr) {
    weights.scales += first;
  }
  float* target = packed + offsetOf(panel);
  if (half_ != nullptr) {
    const int64_t evenDepth = roundUp(givenDepth_, 2);
    std::vector<float> wide(evenDepth * strideOf(panel));
    gemm_->pack(weights, givenDepth_, columnsOf(panel), wide.data());
    half_->narrowPanel(wide.data(), evenDepth, strideOf(panel), target,
                       packed + columnScalesAt() + firstColumn(panel));
    return;
  }
  gemm_->pack(weights, givenDepth_, columnsOf(panel), target);
}

void PanelLayout::pack(const kernels::GemmWeights& weights, float* packed) const {
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    packPanel(weights, panel, packed);
  }
}

PackedWeightsPtr packMatrices(Context& context, const PanelLayout& layout,
                              const ConstantMatrices& matrices) {
  PackRequest request;
  request.sources = matrices.furtherColumns;
  request.sources.push_back(matrices.blob);
  if (matrices.scales != nullptr) {
    request.sources.push_back(matrices.scales);
  }
  request.recipe = concat(layout.name(), " ", context.kernels().name, " ", matrices.count, "x",
                          layout.givenDepth(), "x", layout.columns(), " in ", layout.panelWidth(),
                          " from ", matrices.offset, " by ", matrices.matrixStride, ",",
                          matrices.depthStride, ",", matrices.columnStride, " taps ", matrices.taps,
                          " beside ", matrices.furtherColumns.size());
  request.bytes = byteSize(kFloat32, checkedMultiply(matrices.count, layout.size()));
  request.pieces = matrices.count * layout.panelCount();
  request.fill = [=](std::byte* packed, int64_t piece) {
    const int64_t matrix = piece / layout.panelCount();
    packPanelOf(layout, matrices, matrix, piece % layout.panelCount(),
                reinterpret_cast<float*>(packed) + matrix * layout.size());
  };
  return context.pack(std::move(request));
}

}  // namespace linnet::cpu
