#include "backend/cpu/ops/linear/panels.h"

#include "base/arithmetic.h"

namespace linnet::cpu {

PanelLayout::PanelLayout(const kernels::Kernels& kernels, int64_t depth, int64_t columns)
    : gemm_(&kernels.gemm),
      depth_(depth),
      columns_(columns),
      paddedColumns_(roundUp(columns, kernels.lanes)) {
  // Panels of nearly equal width, as a narrow last one would load more than it multiplies.
  const int64_t fewest = columns <= gemm_->widestPanel ? 1 : ceilDivide(columns, gemm_->panelWidth);
  panelWidth_ = roundUp(std::max<int64_t>(ceilDivide(columns, fewest), 1), kernels.lanes);
  panelCount_ = ceilDivide(columns, panelWidth_);
}

void PanelLayout::packPanel(kernels::GemmWeights weights, int64_t panel, float* packed) const {
  const int64_t first = firstColumn(panel);
  weights.data =
      static_cast<const std::byte*>(weights.data) + first * weights.columnStride * sizeof(float);
  if (weights.scales != nullptr) {
    weights.scales += first;
  }
  gemm_->pack(weights, depth_, columnsOf(panel), packed + offsetOf(panel));
}

void PanelLayout::pack(const kernels::GemmWeights& weights, float* packed) const {
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    packPanel(weights, panel, packed);
  }
}

PackedWeightsPtr packMatrices(Context& context, const PanelLayout& layout,
                              const ConstantMatrices& matrices) {
  PackRequest request;
  request.sources = {matrices.blob};
  if (matrices.scales != nullptr) {
    request.sources.push_back(matrices.scales);
  }
  request.recipe =
      concat("gemm ", context.kernels().name, " ", matrices.count, "x", layout.depth(), "x",
             layout.columns(), " from ", matrices.offset, " by ", matrices.matrixStride, ",",
             matrices.depthStride, ",", matrices.columnStride, " taps ", matrices.taps);
  request.bytes = byteSize(kFloat32, checkedMultiply(matrices.count, layout.size()));
  request.pieces = matrices.count * layout.panelCount();
  request.fill = [layout, matrices](std::byte* packed, int64_t piece) {
    const int64_t matrix = piece / layout.panelCount();
    kernels::GemmWeights weights{
        .data = matrices.blob->bytes().data() +
                (matrices.offset + matrix * matrices.matrixStride) * sizeof(float),
        .depthStride = matrices.depthStride,
        .columnStride = matrices.columnStride,
        .taps = matrices.taps};
    if (matrices.scales != nullptr) {
      weights.scales = reinterpret_cast<const float*>(matrices.scales->aligned(sizeof(float))) +
                       matrix * layout.columns();
    }
    layout.packPanel(weights, piece % layout.panelCount(),
                     reinterpret_cast<float*>(packed) + matrix * layout.size());
  };
  return context.pack(std::move(request));
}

}  // namespace linnet::cpu
