/// Matrix products that trade a third of their multiplications for additions, for cores whose
/// adders work beside their multiply-add units. Winograd's identity of 1968 is
///
///     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
///
/// where the two corrections depend only on the row and only on the column. Of each three steps of
/// depth, two are paired and the third is plain, which keeps both kinds of unit busy.
///
/// Adding an input to a weight is accurate only if they are of one size. So columns, steps of depth
/// and rows are first *balanced*: scaled by powers of two to a mean magnitude near 1. Steps also
/// get mixed signs, or the corrections of positive inputs would swamp the sum.
#pragma once

#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels {

/// The depth of a paired product is padded with zeros to a multiple of this.
inline constexpr int64_t kPairedSteps = 3;

/// One panel, packed as usual, and its share of the matrix's tables. They hold whole vectors.
struct PairedPanel {
  float* weights = nullptr;
  int64_t depth = 0;
  int64_t width = 0;
  float* columnScales = nullptr;
  float* columnCorrections = nullptr;
};

struct PairedGemmKernels {
  /// A panel has this many columns, or as the last of a matrix up to one vector more.
  int panelWidth;
  int tileRows;

  // Weights are balanced in three steps: each panel is measured, the sums become scales, and each
  // panel is balanced.
  void (*measurePanel)(const PairedPanel& panel, float* depthSums);
  void (*chooseDepthScales)(float* depthSums, int64_t depth, int64_t columns);
  void (*balancePanel)(const PairedPanel& panel, const float* depthScales);

  void (*balanceRows)(const RowsToPrepare& rows);

  /// As GemmKernels::multiply, for balanced rows and more than one vector of columns.
  void (*multiply)(const Product& product, int64_t weightStride, Prefetch prefetch);
};

}  // namespace linnet::kernels
