/// The right matrix of a product, packed for the GEMM kernels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/half_gemm.h"
#include "base/arithmetic.h"

namespace linnet::cpu {

/// How a matrix is cut into panels. All have one width, but for the last. A 16-bit matrix is
/// followed by its column scales.
class PanelLayout {
 public:
  PanelLayout() = default;

  /// Without `half`, the matrix is float32.
  PanelLayout(const kernels::Kernels& kernels, int64_t depth, int64_t columns,
              const kernels::HalfGemmKernels* half = nullptr);

  const kernels::GemmKernels& gemm() const { return *gemm_; }
  int64_t tileRows() const { return gemm_->tileRows; }
  const kernels::HalfGemmKernels* half() const { return half_; }
  const char* name() const { return half_ != nullptr ? half_->name : "gemm"; }

  /// Whether the kernel needs the left matrix narrowed first.
  bool preparesRows() const { return half_ != nullptr && half_->narrowRows != nullptr; }

  /// The floats in a row of the left matrix as the kernel reads it, with any padding.
  int64_t depth() const { return depth_; }
  int64_t givenDepth() const { return givenDepth_; }
  int64_t columns() const { return columns_; }
  int64_t panelWidth() const { return panelWidth_; }
  int64_t panelCount() const { return panelCount_; }

  /// The floats of the whole matrix once packed.
  int64_t size() const { return size_; }

  int64_t firstColumn(int64_t panel) const {
    return panel < panelCount_ ? panel * panelWidth_ : columns_;
  }
  int64_t columnsOf(int64_t panel) const { return firstColumn(panel + 1) - firstColumn(panel); }
  int64_t offsetOf(int64_t panel) const { return panel * panelWidth_ * (depth_ >> widens_); }
  int64_t offsetOf(int64_t panel, int64_t step) const {
    return offsetOf(panel) + (step >> widens_) * strideOf(panel);
  }
  int64_t strideOf(int64_t panel) const {
    return panel + 1 < panelCount_ ? panelWidth_ : paddedColumns_ - panel * panelWidth_;
  }

  int64_t columnScalesAt() const { return (depth_ >> widens_) * paddedColumns_; }

  /// The floats of a prepared row of the left matrix before its scale, and in all.
  int64_t rowScaleAt() const { return roundUp(depth_, lanes_); }
  int64_t preparedRowSize() const { return rowScaleAt() + lanes_; }

  /// `packed` is the start of the whole matrix, and `weights` begin at `weightsColumn` of it.
  void packPanel(kernels::GemmWeights weights, int64_t panel, float* packed,
                 int64_t weightsColumn = 0) const;
  void pack(const kernels::GemmWeights& weights, float* packed) const;

 private:
  const kernels::GemmKernels* gemm_ = nullptr;
  const kernels::HalfGemmKernels* half_ = nullptr;
  int widens_ = 0;  ///< 1 if two steps of depth share each float of a panel.
  int64_t lanes_ = 1;
  int64_t givenDepth_ = 0;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t paddedColumns_ = 0;
  int64_t panelWidth_ = 0;
  int64_t panelCount_ = 0;
  int64_t size_ = 0;
};

/// Matrices of one size within a float32 constant. Strides are in floats, as in GemmWeights.
struct ConstantMatrices {
  BlobPtr blob;
  int64_t depthStride = 0;
  int64_t columnStride = 0;
  int64_t taps = 1;
  int64_t count = 1;
  int64_t matrixStride = 0;
  int64_t offset = 0;

  /// A float32 factor for each column of each matrix, or null.
  BlobPtr scales{};

  /// Constants like `blob` that hold the further columns of one matrix, each as many as `blob`
  /// does. No panel may straddle two.
  std::vector<BlobPtr> furtherColumns{};
};

/// Packs the matrices one after another, each of `layout.size()` floats.
PackedWeightsPtr packMatrices(Context& context, const PanelLayout& layout,
                              const ConstantMatrices& matrices);

}  // namespace linnet::cpu
