#include "backend/cpu/ops/linear/panels.h"

namespace linnet::cpu {
namespace {

/// Packs some of the panels of one matrix.
void packPanels(const PanelLayout& layout, const ConstantMatrices& matrices, int64_t matrix,
                int64_t begin, int64_t end, float* packed) {
  const int64_t partColumns = layout.columns() / (1 + std::ssize(matrices.furtherColumns));
  for (int64_t panel = begin; panel < end; ++panel) {
    const int64_t part = layout.firstColumn(panel) / partColumns;
    const Blob& blob = part > 0 ? *matrices.furtherColumns[part - 1] : *matrices.blob;
    const int64_t offset = matrices.offset + matrix * matrices.matrixStride;
    kernels::GemmWeights weights{.data = blob.bytes().data() + offset * sizeof(float),
                                 .depthStride = matrices.depthStride,
                                 .columnStride = matrices.columnStride,
                                 .taps = matrices.taps};
    if (matrices.scales != nullptr) {
      weights.scales = reinterpret_cast<const float*>(matrices.scales->aligned(sizeof(float))) +
                       matrix * layout.columns() + part * partColumns;
    }
    layout.packPanel(weights, panel, packed, part * partColumns);
  }
}

}  // namespace

PanelLayout::PanelLayout(const kernels::Kernels& kernels, int64_t depth, int64_t columns,
                         Summation summation)
    : gemm_(&kernels.gemm),
      paired_(summation.paired),
      half_(summation.half),
      lanes_(kernels.lanes),
      givenDepth_(depth),
      depth_(roundUp(depth, paired_ != nullptr ? paired_->steps : 1)),
      columns_(columns),
      paddedColumns_(roundUp(columns, lanes_)),
      size_(checkedMultiply(depth_, paddedColumns_)) {
  if (half_ != nullptr) {
    widens_ = preparesRows() ? 0 : 1;
    depth_ = ceilDivide(depth, 2) << widens_;
    size_ = columnScalesAt() + paddedColumns_;
  }
  if (paired_ != nullptr) {
    panelWidth_ = paired_->panelWidth;
    panelCount_ = paddedColumns_ / panelWidth_;
    size_ = depthScalesAt() + rowTermsAt();
    return;
  }
  // Panels of nearly equal width, as a narrow last one would load more than it multiplies.
  const int64_t fewest = columns <= gemm_->widestPanel ? 1 : ceilDivide(columns, gemm_->panelWidth);
  panelWidth_ = roundUp(std::max<int64_t>(ceilDivide(columns, fewest), 1), lanes_);
  panelCount_ = ceilDivide(columns, panelWidth_);
}

const char* PanelLayout::name() const {
  if (half_ != nullptr) {
    return half_->name;
  }
  return paired_ != nullptr ? "paired gemm" : "gemm";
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
  std::fill(target + givenDepth_ * strideOf(panel), target + depth_ * strideOf(panel), 0.0F);
}

void PanelLayout::pack(const kernels::GemmWeights& weights, float* packed) const {
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    packPanel(weights, panel, packed);
  }
}

void PanelLayout::balance(float* packed) const {
  const auto panelAt = [&](int64_t panel) {
    return kernels::PairedPanel{
        .weights = packed + offsetOf(panel),
        .depth = depth_,
        .steps = paired_->steps,
        .width = strideOf(panel),
        .columnScales = packed + columnScalesAt() + firstColumn(panel),
        .columnCorrections = packed + columnCorrectionsAt() + firstColumn(panel)};
  };
  float* depthScales = packed + depthScalesAt();
  std::fill(depthScales, packed + size_, 0.0F);
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    paired_->measurePanel(panelAt(panel), depthScales);
  }
  paired_->chooseDepthScales(depthScales, depth_, columns_);
  for (int64_t panel = 0; panel < panelCount_; ++panel) {
    paired_->balancePanel(panelAt(panel), depthScales);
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

  // Balancing needs the whole matrix.
  const int64_t piecesPerMatrix = layout.paired() != nullptr ? 1 : layout.panelCount();
  request.pieces = matrices.count * piecesPerMatrix;
  request.fill = [=](std::byte* packed, int64_t piece) {
    const int64_t matrix = piece / piecesPerMatrix;
    const int64_t panel = piece % piecesPerMatrix;
    float* target = reinterpret_cast<float*>(packed) + matrix * layout.size();
    if (layout.paired() != nullptr) {
      packPanels(layout, matrices, matrix, 0, layout.panelCount(), target);
      layout.balance(target);
    } else {
      packPanels(layout, matrices, matrix, panel, panel + 1, target);
    }
  };
  return context.pack(std::move(request));
}

}  // namespace linnet::cpu
