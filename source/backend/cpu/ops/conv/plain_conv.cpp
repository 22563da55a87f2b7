#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/matmul/plain_arithmetic.h"

namespace linnet::cpu {
namespace {

/// The input pixel that a tap of an output pixel reads, or -1 in the padding.
int64_t pixelUnderTap(const WindowAxes& axes, const Dims& output, const Dims& tap) {
  int64_t pixel = output[0];
  for (int axis = 0; axis < axes.size(); ++axis) {
    const int64_t position = axes[axis].start(output[axis + 1]) + tap[axis] * axes[axis].dilation;
    if (position < 0 || position >= axes[axis].input) {
      return -1;
    }
    pixel = pixel * axes[axis].input + position;
  }
  return pixel;
}

template <typename T>
void convolvePlainPixel(const RunContext& run, const ConvGeometry& geometry, const Dims& position,
                        T* sums) {
  const Dims kernel = geometry.each(&WindowAxis::kernel);
  const int64_t taps = elementCount(kernel);
  const int64_t groupInputs = geometry.inputChannels / geometry.groups;
  const int64_t groupOutputs = geometry.outputChannels / geometry.groups;
  const T* bias = run.input<T>(kProductBias);
  for (int64_t channel = 0; channel < geometry.outputChannels; ++channel) {
    sums[channel] = bias != nullptr ? bias[channel] : 0;
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t pixel = pixelUnderTap(geometry.axes, position, unflatten(tap, kernel));
    for (int64_t channel = 0; pixel >= 0 && channel < geometry.outputChannels; ++channel) {
      const T* inputs = run.input<T>(0) + pixel * geometry.inputPixelStride +
                        channel / groupOutputs * groupInputs;
      const T* weights = run.input<T>(kProductWeights) + channel * groupInputs * taps + tap;
      for (int64_t index = 0; index < groupInputs; ++index) {
        sums[channel] += inputs[index] * weights[index * taps];
      }
    }
  }
}

}  // namespace

Task planPlainConv(Context& context, const ConvGeometry& geometry) {
  context.describe("plain", geometry.flops());
  Dims pixels = geometry.output().dims;
  pixels.popBack();
  const int64_t count = elementCount(pixels);
  const Loop loop{.count = count,
                  .flopsPerItem = 8 * geometry.flops() / static_cast<double>(count)};
  const int64_t outputStride = context.output(0).rowStride;
  return dispatchSumType(context.input(0).type, [&]<typename T>(T) -> Task {
    return [=](const RunContext& run) {
      run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          convolvePlainPixel(run, geometry, unflatten(pixel, pixels),
                             run.output<T>(0) + pixel * outputStride);
        }
      });
    };
  });
}

}  // namespace linnet::cpu
