/// Convolution and pooling as their definitions read, in ONNX's layout.
#pragma once

#include <optional>
#include <random>

#include "support/test_model.h"

namespace linnet::test {

/// The window of a convolution or pool, with explicit padding.
struct PlainWindow {
  Integers kernel;
  Integers strides = Integers(kernel.size(), 1);
  Integers dilations = Integers(kernel.size(), 1);
  Integers pads = Integers(2 * kernel.size(), 0);

  static PlainWindow square(int64_t kernel, int64_t stride, int64_t pad);
  static PlainWindow random(int rank, std::mt19937& random);

  Attributes attributes() const;

  /// Sizes of an input on which the window fits at least once.
  Dims randomInput(int64_t images, int64_t channels, std::mt19937& random) const;
};

Constant plainConv(const Constant& input, const Constant& weights,
                   const std::optional<Constant>& bias, const PlainWindow& window);

enum class PlainPool { kMax, kAverage, kAverageWithPadding };

Constant plainPool(const Constant& input, const PlainWindow& window, PlainPool kind);

/// Entry `index` of the first axis, as a batch of one.
Constant imageOf(const Constant& batch, int64_t index);

}  // namespace linnet::test
