#pragma once

#include "backend/cpu/cpu_context.h"
#include "ops/conv/window.h"

namespace linnet::cpu {

/// The sizes of a channels-last ConvTranspose, as its products see them.
///
/// If the stride, the kernel, the padding and the size of the last axis have a common factor, that
/// many neighbouring output pixels always take their shares from neighbouring taps. They are then
/// *joined* into one pixel with that many times the channels, which fills more of a vector.
class TransposedGeometry {
 public:
  explicit TransposedGeometry(Context& context);

  /// Of a joined pixel, or null. Call once in each run.
  const float* prepareBias(const RunContext& run) const;

  int64_t groups;
  int64_t images;
  int64_t inputChannels;
  int64_t outputChannels;

  /// Those of the convolution that this one undoes: their `input` is the node's output.
  WindowAxes axes;

 private:
  int64_t joined_ = 1;
  Scratch<float> bias_;
};

}  // namespace linnet::cpu
