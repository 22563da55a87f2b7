#pragma once

#include "backend/cpu/ops/linear/multiplier.h"
#include "backend/cpu/ops/linear/patches.h"
#include "backend/cpu/ops/linear/product_inputs.h"

namespace linnet::cpu {

/// Any convolution, as a product of its patches and its weights for each group.
class DirectConv {
 public:
  DirectConv(Context& context, const ConvGeometry& geometry, ProductInputs inputs,
             const Epilogue& epilogue);

  const Multiplier& multiplier() const { return multiplier_; }

  /// Writes the node's output, on all threads.
  void run(const RunContext& run, const float* input) const;

  // For a caller that divides the work itself, with two spatial axes and one group.

  /// Call once in each run. Returns the data for `pixels`.
  const float* prepare(const RunContext& run, const float* input) const;

  /// The product for some pixels of an image, from a column. The caller sets its output.
  kernels::Product pixels(const RunContext& run, const float* data, int64_t image, int64_t first,
                          int64_t count, int64_t column) const;

  /// For a pointwise convolution: writes pixels of the node's output from a dense copy of theirs.
  void runPixels(const RunContext& run, const float* input, int64_t first, int64_t count) const;

 private:
  int64_t groups_;
  int64_t imagePixels_;
  Multiplier multiplier_;
  Patches patches_;
  ProductWeights weights_;
  Epilogue epilogue_;
};

}  // namespace linnet::cpu
