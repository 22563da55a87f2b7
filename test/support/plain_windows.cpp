#include "support/plain_windows.h"

#include <algorithm>
#include <limits>

namespace linnet::test {
namespace {

int64_t extentOf(const PlainWindow& window, int axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

Dims windowedDims(Dims dims, int64_t channels, const PlainWindow& window) {
  const int rank = dims.size() - 2;
  dims[1] = channels;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t padded = dims[axis + 2] + window.pads[axis] + window.pads[rank + axis];
    dims[axis + 2] = (padded - extentOf(window, axis)) / window.strides[axis] + 1;
  }
  return dims;
}

/// Calls `body(tap, offset within a plane)` for each tap of an output that lies inside the input.
template <typename Body>
void forEachTap(const Dims& input, const Dims& position, const PlainWindow& window, Body body) {
  const Dims kernel(window.kernel);
  Dims tap(kernel.size(), 0);
  int64_t tapNumber = 0;
  do {
    int64_t offset = 0;
    bool inside = true;
    for (int axis = 0; axis < kernel.size(); ++axis) {
      const int64_t at = position[axis + 2] * window.strides[axis] - window.pads[axis] +
                         tap[axis] * window.dilations[axis];
      inside = inside && at >= 0 && at < input[axis + 2];
      offset = offset * input[axis + 2] + at;
    }
    if (inside) {
      body(tapNumber, offset);
    }
    ++tapNumber;
  } while (advance(tap, kernel));
}

template <typename Element>
Constant tabulate(const Dims& dims, Element element) {
  std::vector<float> values(elementCount(dims));
  Dims position(dims.size(), 0);
  for (float& value : values) {
    value = static_cast<float>(element(position));
    advance(position, dims);
  }
  return floats(dims, values);
}

}  // namespace

PlainWindow PlainWindow::square(int64_t kernel, int64_t stride, int64_t pad) {
  return {.kernel = {kernel, kernel}, .strides = {stride, stride}, .pads = {pad, pad, pad, pad}};
}

PlainWindow PlainWindow::random(int rank, std::mt19937& random) {
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  PlainWindow window{.kernel = Integers(rank)};
  for (int axis = 0; axis < rank; ++axis) {
    window.kernel[axis] = 1 + below(rank < 3 ? 5 : 3);
    window.strides[axis] = 1 + below(5) / 2;
    window.dilations[axis] = 1 + below(4) / 3;
    window.pads[axis] = below(window.kernel[axis]);
    window.pads[rank + axis] = below(window.kernel[axis]);
  }
  return window;
}

Attributes PlainWindow::attributes() const {
  return {{"dilations", dilations}, {"kernel_shape", kernel}, {"pads", pads}, {"strides", strides}};
}

Dims PlainWindow::randomInput(int64_t images, int64_t channels, std::mt19937& random) const {
  Dims dims{images, channels};
  const int rank = static_cast<int>(kernel.size());
  for (int axis = 0; axis < rank; ++axis) {
    dims.pushBack(extentOf(*this, axis) + static_cast<int64_t>(random() % (rank < 3 ? 17 : 5)));
  }
  return dims;
}

Constant plainConv(const Constant& input, const Constant& weights,
                   const std::optional<Constant>& bias, const PlainWindow& window) {
  const Dims& dims = input.dims();
  const int64_t depth = weights.dims()[1];
  const int64_t groupOutputs = weights.dims()[0] / (dims[1] / depth);
  const int64_t plane = elementCount(dims, 2, dims.size());
  const int64_t taps = elementCount(Dims(window.kernel));
  return tabulate(windowedDims(dims, weights.dims()[0], window), [&](const Dims& position) {
    const int64_t firstChannel = position[0] * dims[1] + position[1] / groupOutputs * depth;
    const float* pixels = input.values<float>().data() + firstChannel * plane;
    const float* filter = weights.values<float>().data() + position[1] * depth * taps;
    double sum = bias ? bias->real(position[1]) : 0;
    forEachTap(dims, position, window, [&](int64_t tap, int64_t offset) {
      for (int64_t channel = 0; channel < depth; ++channel) {
        sum += double{pixels[channel * plane + offset]} * filter[channel * taps + tap];
      }
    });
    return sum;
  });
}

Constant plainPool(const Constant& input, const PlainWindow& window, PlainPool kind) {
  const Dims& dims = input.dims();
  const int64_t plane = elementCount(dims, 2, dims.size());
  return tabulate(windowedDims(dims, dims[1], window), [&](const Dims& position) {
    double best = -std::numeric_limits<double>::infinity();
    double sum = 0;
    int64_t count = 0;
    forEachTap(dims, position, window, [&](int64_t, int64_t offset) {
      const double value = input.real((position[0] * dims[1] + position[1]) * plane + offset);
      best = std::max(best, value);
      sum += value;
      ++count;
    });
    if (kind == PlainPool::kAverageWithPadding) {
      count = elementCount(Dims(window.kernel));
    }
    return kind == PlainPool::kMax ? best : sum / static_cast<double>(count);
  });
}

Constant imageOf(const Constant& batch, int64_t index) {
  Dims dims = batch.dims();
  dims[0] = 1;
  const auto values = batch.values<float>().subspan(index * elementCount(dims), elementCount(dims));
  return floats(dims, {values.begin(), values.end()});
}

}  // namespace linnet::test
