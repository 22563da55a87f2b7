#pragma once

#include <vector>

#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/conv/conv_geometry.h"
#include "backend/cpu/product/product_inputs.h"

namespace linnet::cpu {

/// A window whose channels stay within their vector: a pool, or a convolution with constant weights
/// that is depthwise or has narrow groups.
class ChannelWindow {
 public:
  /// It is a pool if the node has no weights at `inputs`.
  ChannelWindow(Context& context, const Operand& input, ProductInputs inputs,
                const Attributes& attributes);

  const ConvGeometry& geometry() const { return geometry_; }
  const char* name() const;

  /// A row with the fields of the window set. The caller sets its addresses and channels.
  kernels::WindowRow blankRow() const;

  /// `firstTapRow` is the kernel's row that meets the first input row. `paddedRows` is how many of
  /// the window's rows lie in the input or its declared padding.
  void compute(const RunContext& run, const kernels::WindowRow& row, int64_t firstChannel,
               int64_t firstTapRow, int64_t paddedRows) const;

 private:
  enum class Kind { kMax, kAverage, kSum, kDepthwise };

  void packFilter(Context& context);
  void computeStretch(const RunContext& run, const kernels::WindowRow& row, int64_t firstColumn,
                      int64_t firstChannel, int64_t firstTapRow, int64_t paddedRows) const;

  const kernels::Kernels* kernels_;
  ProductInputs inputs_;
  ConvGeometry geometry_;
  int64_t stretchWidth_ = 1;  ///< A longer row is cut up, so that it can be cancelled.
  Kind kind_ = Kind::kDepthwise;
  kernels::DepthwiseFilter filter_;
  PackedWeightsPtr weights_;
  bool countsPadding_ = false;
  std::vector<float> columnFactors_;
};

}  // namespace linnet::cpu
