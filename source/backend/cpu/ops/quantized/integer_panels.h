#pragma once

#include <algorithm>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/integer_gemm.h"

namespace linnet::cpu {

/// Matrices of bytes that follow one another densely.
struct ByteMatrices {
  int64_t count = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  bool byColumn = false;  ///< The depth is the inner axis.
  int64_t taps = 1;       ///< As in IntegerWeights.
};

/// A node's weights, cut into panels for the integer kernels. They are packed once if they are
/// constant, and otherwise in each run.
class IntegerPanels {
 public:
  IntegerPanels(Context& context, const ByteMatrices& matrices);

  int64_t paddedDepth() const { return layout_.paddedDepth; }
  int64_t width() const { return layout_.width; }
  int64_t count() const { return layout_.panels; }
  int64_t columnsOf(int64_t panel) const { return layout_.columnsOf(panel); }
  int64_t panelBytes() const { return layout_.panelBytes; }
  int64_t matrixBytes() const { return layout_.matrixBytes; }

  /// Call once in each run. Returns the first panel of the first matrix.
  const std::byte* prepare(const RunContext& run) const;

 private:
  struct Layout {
    int64_t columnsOf(int64_t panel) const {
      return std::min(width, matrices.columns - panel * width);
    }
    void pack(const std::byte* source, int64_t piece, std::byte* packed) const;

    const kernels::IntegerGemmKernels* gemm = nullptr;
    ByteMatrices matrices;
    bool isUnsigned = false;
    int64_t paddedDepth = 0;
    int64_t width = 0;
    int64_t panels = 0;
    int64_t panelBytes = 0;
    int64_t matrixBytes = 0;
  };

  Layout layout_;
  PackedWeightsPtr packed_;
  Scratch<std::byte> scratch_;
};

}  // namespace linnet::cpu
