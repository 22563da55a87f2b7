#pragma once

#include <memory>

#include "backend/cpu/ops/conv/winograd_choice.h"

namespace linnet::cpu {

/// The transformed weights of a float convolution: packed once if the choice keeps them, and
/// otherwise made in each run. The depth of a panel is [position][part][channel].
class WinogradFilters {
 public:
  WinogradFilters(Context& context, const WinogradChoice& choice, const PanelLayout& layout,
                  int64_t groups);

  /// Call once in each run.
  void prepare(const RunContext& run) const;

  /// Call on a worker before it uses any of the following.
  void prepareWorker(const RunContext& run, int worker) const;

  const std::byte* data(const RunContext& run, int64_t group, int worker) const {
    return (packed_ != nullptr ? packed_->data<std::byte>() : run.scratch(scratch_, worker)) +
           group * layout_.bytes();
  }

  /// False if the panel's transform was not finite, so that it holds the plain taps instead. A byte
  /// after the weights says that.
  bool isTransformed(const RunContext& run, int64_t group, int64_t panel, int worker) const {
    return data(run, groups_, worker)[group * layout_.panelCount() + panel] != std::byte{0};
  }

  /// The transformed weights are all that is kept, so the taps are worked out from them. This
  /// writes a panel of the direct product, [tap][channel][column], for some channels of one part.
  /// It needs room for every position.
  void restoreTaps(const RunContext& run, int64_t group, int64_t panel, int64_t part,
                   int64_t firstChannel, int64_t channels, float* target, int worker) const;

 private:
  /// In that byte, until the worker has made its own panel.
  static constexpr std::byte kNotMade{2};

  void makePanel(const RunContext& run, int64_t index, int worker) const;

  /// Whether the taps lie in the order that the transform takes them.
  bool keepsOrder() const;
  int64_t bufferFloats() const;

  /// Gives a panel of the direct product, [tap][channel][column]. It may write that to `room`.
  using TapSource = FunctionRef<const float*(float* room)>;

  // `index` counts the panels of all groups.
  const float* packTaps(const void* weights, const float* scales, int64_t index,
                        float* target) const;
  void arrangeTaps(TapSource source, int64_t panel, float* buffer, float* target) const;
  void packPanel(TapSource source, int64_t index, float* buffer, std::byte* packed) const;

  WinogradChoice choice_;
  PanelLayout layout_;
  int64_t groups_;
  int64_t channels_;
  int64_t taps_;
  const kernels::WinogradKernels* kernels_;
  const kernels::ProductKernel* floats_;
  PackedWeightsPtr packed_;

  /// Constants that are transformed in each run. They share the direct product's packing.
  std::shared_ptr<const PackedMatrices> constantTaps_;
  Scratch<std::byte> scratch_;

  /// Threads cannot divide the transform of a lone panel. Each makes its own in that same time,
  /// and so need not fetch it from another core.
  bool isMadeByEach_ = false;
  Scratch<float> buffers_;
};

}  // namespace linnet::cpu
