#pragma once

#include <memory>

#include "backend/cpu/ops/conv/conv_geometry.h"
#include "backend/cpu/product/layer.h"

namespace linnet::cpu {

/// A window whose channels stay within their vector, in floats or bytes: a pool, or a convolution
/// that passes `suitsChannelWindow`.
class ChannelWindow {
 public:
  /// One row of the output, for some of its channels. Strides count elements.
  struct Row {
    /// The lines of the input under the window, without those in the padding.
    const void* const* lines = nullptr;
    int64_t lineCount = 0;
    int64_t inputStride = 0;

    int64_t firstTap = 0;     ///< The line of the window that meets the first of those.
    int64_t paddedLines = 0;  ///< The window's lines within the input or its declared padding.

    int64_t firstChannel = 0;  ///< A multiple of `vectorChannels`. The pointers are at it.
    int64_t channels = 0;
    void* output = nullptr;
    int64_t outputStride = 0;
  };

  /// It is a pool if the layer has no weights. A pool of bytes takes the maximum.
  static std::shared_ptr<const ChannelWindow> of(Context& context, const NodeLayer& layer,
                                                 const Operand& input);
  virtual ~ChannelWindow() = default;

  const ConvGeometry& geometry() const { return geometry_; }
  int64_t vectorChannels() const { return vectorChannels_; }

  virtual const char* name() const = 0;
  virtual void compute(const RunContext& run, const Row& row, int worker) const = 0;

 protected:
  ChannelWindow(const Context& context, const NodeLayer& layer, const Operand& input);

  /// The row as a kernel takes it, but for its lines.
  template <typename KernelRow>
  KernelRow kernelRow(const Row& row) const;

  const kernels::Kernels* kernels_;
  bool convolves_;
  ConvGeometry geometry_;
  int64_t vectorChannels_;
};

}  // namespace linnet::cpu
