#pragma once

#include "backend/cpu/product/dense_layer.h"
#include "backend/cpu/product/patches.h"

namespace linnet::cpu {

/// Any convolution, as a product of its patches and its weights for each group.
class DirectConv {
 public:
  DirectConv(Context& context, const ConvGeometry& geometry, ProductInputs inputs,
             const Epilogue& epilogue);

  const DenseLayer& layer() const { return layer_; }

  /// Plans for `run`.
  void reserveForThreads(Context& context);

  /// Writes the node's output, on all threads.
  void run(const RunContext& run, const float* input) const;

  // For a caller that divides the work itself, with two spatial axes and one group.

  /// Plans for `multiply` on up to `pixels` at a time, or with `byPanels` on one panel at a time.
  void reserveForWorkers(Context& context, int64_t pixels, bool byPanels);

  /// Call once in each run. Returns the data for `pixels`.
  const float* prepare(const RunContext& run, const float* input) const;

  /// The product for some pixels of an image, from a column. The caller sets its output.
  kernels::Product pixels(const RunContext& run, const float* data, int64_t image, int64_t first,
                          int64_t count, int64_t column) const;

  /// For a pointwise convolution: the product that writes pixels of the node's output from a dense
  /// copy of theirs.
  kernels::Product outputPixels(const RunContext& run, const float* input, int64_t first,
                                int64_t count) const;

 private:
  kernels::Product groupProduct(const RunContext& run, const float* data, int64_t plane,
                                int64_t group) const;

  /// Gives a block of pixels to every group before the next block, as small groups share cache
  /// lines. That reads all the weights for each block, so they must fit in the cache.
  void runGroupsTogether(const RunContext& run, const float* data) const;

  int64_t groups_;
  int64_t depth_;
  int64_t imagePixels_;
  Patches patches_;
  DenseLayer layer_;
  Epilogue epilogue_;
  bool sharesRows_ = false;
  bool groupsGoTogether_ = false;
};

}  // namespace linnet::cpu
