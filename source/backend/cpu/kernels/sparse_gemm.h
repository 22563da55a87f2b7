/// Products that skip the zeros of the left matrix, as a ReLU leaves them. One row at a time meets
/// several ordinary panels, so each multiply-add needs a load and only many zeros make that pay.
///
/// The results have the same bits as those of GemmKernels::multiply, so the choice between the two
/// can follow the data.
#pragma once

#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels {

struct SparseGemmKernels {
  int fewestPanels;
  int mostPanels;

  /// Whether the left matrix is large enough, and a sample of it has enough zeros.
  bool (*pays)(const GemmInput& input, int64_t rows);

  /// Multiplies by panels of GemmKernels::panelWidth that lie `distance` floats apart. The columns
  /// end in the last vector of the last one. It needs about 32 KB of stack.
  void (*multiply)(const Product& product, int64_t distance);
};

}  // namespace linnet::kernels
