/// The geometry of an operator that slides a window: convolution and pooling.
#pragma once

#include <cstdint>

#include "graph/attributes.h"
#include "graph/dim.h"
#include "ops/graph_builder.h"

namespace linnet {

/// One spatial axis with every size known. Tap t of output o reads input `start(o) + t * dilation`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;  ///< As declared. With `ceil_mode` the last window may pass it.

  struct Taps {
    int64_t begin = 0;
    int64_t end = 0;
  };

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t start(int64_t position) const { return position * stride - padBefore; }

  /// The input positions, padding included, that `outputs` neighbouring outputs span.
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + extent(); }

  bool readsPadding() const { return padBefore > 0 || span(output) > input; }

  /// The taps of one output that fall inside the input.
  Taps tapsInside(int64_t position) const;

  /// How many fall inside the input or its declared padding.
  int64_t paddedTapCount(int64_t position) const;
};

using WindowAxes = AxisVector<WindowAxis>;

/// The attributes `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`, checked.
struct Window {
  enum class Padding { kExplicit, kValid, kSameUpper, kSameLower };

  Window(const Attributes& attributes, int rank);

  /// Refuses a kernel that is larger than the padded input.
  Dim outputSize(int axis, const Dim& input, const Dim& kernel) const;

  WindowAxes resolve(const Dims& input, const Dims& kernel) const;

  Dims strides;
  Dims dilations;
  Dims padsBefore;
  Dims padsAfter;
  Padding padding;
  bool ceilMode;
};

/// Whether `auto_pad` decides the padding.
bool padsAutomatically(const Attributes& attributes);

/// Refuses images, as [N, C, ...], that have no pixels. The rules of a model's own operators call
/// it, but not those that they become: these may have taken in a Pad that gave the images some.
void requirePixels(const SymbolicShape& images);

/// The attributes of every convolution and pool, and `others`.
AttributeDeclarations windowAttributes(AttributeDeclarations others);

/// The permutations between [N, C, ...] and [N, ..., C].
Integers toChannelsLast(int rank);
Integers toChannelsFirst(int rank);

/// A shape under those permutations.
SymbolicShape channelsLastShape(SymbolicShape shape);
SymbolicShape channelsFirstShape(SymbolicShape shape);

/// Adds a backend's channels-last operator in the place of a channels-first one: its first input
/// and its result, which both have `rank` axes, are transposed.
ValueId addWithChannelsLast(GraphBuilder& builder, std::string_view op, int rank,
                            std::vector<ValueId> inputs, Attributes attributes);

}  // namespace linnet
