/// Matrix products that trade some of their multiplications for additions, for cores whose
/// adders work beside their multiply-add units. Winograd's identity of 1968 is
///
///     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
///
/// where the two corrections depend only on the row and only on the column. Of each three or four
/// steps of depth, two are paired and the rest are plain, which keeps both kinds of unit busy.
///
/// Adding an input to a weight is accurate only if they are of one size. So columns, steps of depth
/// and rows are first *balanced*: scaled by powers of two to a mean magnitude near 1. Steps also
/// get mixed signs, or the corrections of positive inputs would swamp the sum.
#pragma once

#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels {

/// One panel, packed as usual, and its share of the matrix's tables. They hold whole vectors.
struct PairedPanel {
  float* weights = nullptr;
  int64_t depth = 0;
  int steps = 0;
  int64_t width = 0;
  float* columnScales = nullptr;
  float* columnCorrections = nullptr;
};

struct PairedGemmKernels {
  /// How many steps of depth hold one pair. The depth is padded with zeros to a multiple of it.
  int steps;

  /// A panel has this many columns. The last of a matrix also takes any that are left over.
  int panelWidth;
  int tileRows;

  /// For a smaller product, balancing a row and finishing a tile cost what pairing saves.
  int leastDepth;
  int columnsToBalance;  ///< Whose saving pays for balancing a row.

  // Weights are balanced in three steps: each panel is measured, the sums become scales, and each
  // panel is balanced.
  void (*measurePanel)(const PairedPanel& panel, float* depthSums);
  void (*chooseDepthScales)(float* depthSums, int64_t depth, int64_t columns);
  void (*balancePanel)(const PairedPanel& panel, const float* depthScales);

  void (*balanceRows)(const RowsToPrepare& rows);

  /// As GemmKernels::multiply, for balanced rows.
  void (*multiply)(const Product& product, int64_t weightStride, Prefetch prefetch);
};

}  // namespace linnet::kernels
