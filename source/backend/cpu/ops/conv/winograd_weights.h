#pragma once

#include <cstdint>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/product/panels.h"

namespace linnet::cpu {

/// A convolution's weights as Winograd's products read them: [panel][position][input channel]
/// [column]. They are all that is kept, so the taps are worked out from them where needed.
class WinogradWeights {
 public:
  WinogradWeights(Context& context, const kernels::WinogradTransform& transform,
                  int64_t inputChannels, int64_t outputChannels);

  /// Of the matrix of one position.
  const PanelLayout& layout() const { return layout_; }

  bool areHalves() const { return widening_ != nullptr; }

  /// The floats of all matrices.
  int64_t size() const { return floatsFor(positions_ * layout_.size()); }

  /// False if the transform of a panel was not finite. Only `restoreTaps` can then read it.
  bool isTransformed(int64_t panel) const { return packed_->data<float>()[flagsAt() + panel] != 0; }

  /// Multiplies by a panel of one position's matrix, and fetches that of the next position.
  void multiply(kernels::Product& product, int64_t panel, int64_t position) const;

  /// Writes a panel of the direct product for an even run of input channels, [tap][channel]
  /// [column]. `target` needs room for as many positions.
  void restoreTaps(int64_t panel, int64_t firstChannel, int64_t channels, float* target) const;

 private:
  int64_t floatsFor(int64_t weights) const { return areHalves() ? weights / 2 : weights; }

  /// After the matrices come their column scales, if they are halves, and a flag for each panel.
  int64_t scalesAt(int64_t panel) const { return size() + layout_.firstColumn(panel); }
  int64_t flagsAt() const { return size() + (areHalves() ? layout_.size() / layout_.depth() : 0); }
  int64_t offsetOf(int64_t panel, int64_t position, int64_t channel) const {
    return floatsFor(positions_ * layout_.offsetOf(panel) +
                     (position * layout_.depth() + channel) * layout_.strideOf(panel));
  }

  void packPanel(const Blob& taps, const Blob* scales, int64_t panel, float* packed) const;

  const kernels::WinogradTransform* transform_;
  int64_t positions_;
  PanelLayout layout_;

  /// The transforms magnify rounding, so 16-bit weights are always fp16, and are widened.
  const kernels::WideningGemmKernels* widening_;
  PackedWeightsPtr packed_;
};

}  // namespace linnet::cpu
