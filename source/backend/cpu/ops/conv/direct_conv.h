#pragma once

#include "backend/cpu/product/layer.h"
#include "backend/cpu/product/patches.h"

namespace linnet::cpu {

/// Any convolution, of any rank and number format, as a product of its patches and its weights for
/// each group.
class DirectConv {
 public:
  DirectConv(Context& context, const NodeLayer& layer, const ConvGeometry& geometry);

  const PanelLayout& layout() const { return weights_.layout(); }
  DataType outputType() const { return epilogue_.type(); }

  /// Plans for `run`.
  void reserveForThreads(Context& context);

  /// Writes the node's output, on all threads.
  void run(const RunContext& run, const std::byte* input) const;

  // For a caller that divides the work itself, with two spatial axes and one group.

  /// Some pixels of one image, and some of their channels from the first of a panel.
  struct Strip {
    int64_t image = 0;
    int64_t firstPixel = 0;
    int64_t pixels = 0;
    int64_t firstChannel = 0;
    int64_t channels = 0;
  };

  /// Plans for strips of up to `pixels`, which have all channels unless `byChannels`.
  void reserveForWorkers(Context& context, int64_t pixels, bool byChannels);

  /// Call once in each run. Returns the data for `computeStrip`.
  LayerData prepare(const RunContext& run, const std::byte* input) const;

  void computeStrip(const RunContext& run, const LayerData& data, const Strip& strip,
                    std::byte* target, int64_t targetStride, int worker) const;

  /// For a pointwise convolution: writes pixels of the node's output, counted through all images,
  /// from a dense copy of their input.
  void computeFromCopy(const RunContext& run, const std::byte* copy, int64_t firstPixel,
                       int64_t pixels, int worker) const;

  /// How many pixels that function best takes at a time, or 0 if threads should not divide them.
  int64_t stripPixels() const;
  Loop pixelLoop() const;

 private:
  Product groupProduct(const RunContext& run, const LayerData& data, int64_t plane,
                       int64_t group) const;

  /// Gives a block of pixels to every group before the next block, as small groups share cache
  /// lines. That reads all the weights for each block, so they must fit in the cache.
  void runGroupsTogether(const RunContext& run, const LayerData& data) const;

  int64_t groups_;
  int64_t imagePixels_;
  LayerInput input_;
  Patches patches_;
  PackedMatrices weights_;
  LayerEpilogue epilogue_;
  Multiplier multiplier_;
  bool sharesRows_ = false;
  bool groupsGoTogether_ = false;
};

}  // namespace linnet::cpu
