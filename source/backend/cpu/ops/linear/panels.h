/// The right matrix of a product, packed for the GEMM kernels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/gemm.h"

namespace linnet::cpu {

/// How a matrix is cut into panels. All have one width, but for the last.
class PanelLayout {
 public:
  PanelLayout() = default;
  PanelLayout(const kernels::Kernels& kernels, int64_t depth, int64_t columns);

  const kernels::GemmKernels& gemm() const { return *gemm_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panelWidth() const { return panelWidth_; }
  int64_t panelCount() const { return panelCount_; }

  /// The floats of the whole matrix once packed.
  int64_t size() const { return depth_ * paddedColumns_; }

  int64_t firstColumn(int64_t panel) const { return std::min(panel * panelWidth_, columns_); }
  int64_t columnsOf(int64_t panel) const { return firstColumn(panel + 1) - firstColumn(panel); }
  int64_t offsetOf(int64_t panel) const { return panel * panelWidth_ * depth_; }
  int64_t strideOf(int64_t panel) const {
    return std::min(panelWidth_, paddedColumns_ - panel * panelWidth_);
  }

  /// `weights` and `packed` are the start of the whole matrix.
  void packPanel(kernels::GemmWeights weights, int64_t panel, float* packed) const;
  void pack(const kernels::GemmWeights& weights, float* packed) const;

 private:
  const kernels::GemmKernels* gemm_ = nullptr;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t paddedColumns_ = 0;
  int64_t panelWidth_ = 0;
  int64_t panelCount_ = 0;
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
};

/// Packs the matrices one after another, each of `layout.size()` floats.
PackedWeightsPtr packMatrices(Context& context, const PanelLayout& layout,
                              const ConstantMatrices& matrices);

}  // namespace linnet::cpu
