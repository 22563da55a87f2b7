#include "backend/cpu/ops/conv/depthwise_transpose.h"

#include <memory>
#include <numeric>

#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/conv/channel_window.h"
#include "backend/cpu/ops/conv/depthwise_weights.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"
#include "ops/conv/conv_transpose.h"

namespace linnet::cpu {
namespace {

/// Computes a line of output pixels at a time. Along the last axis it takes each phase in turn.
/// Along the others, a kernel is given a line of input for each tap, which is null unless the tap
/// reaches this line.
class DepthwiseTranspose {
 public:
  explicit DepthwiseTranspose(Context& context);

  void operator()(const RunContext& run) const;

 private:
  void findLines(const RunContext& run, const Dims& position, const float** lines) const;
  void computeLine(const RunContext& run, const float* const* lines, float* output) const;

  const kernels::Kernels* kernels_;
  Activation activation_;
  int64_t channels_;
  WindowAxes axes_;
  Dims outerKernel_;
  int64_t outerTaps_ = 0;
  Dims outputLines_;
  std::vector<WindowPhase> phases_;
  DepthwiseWeights weights_;  ///< A channel's are [phase][outer tap][tap of the phase].
  Scratch<const float*> lines_;
  Loop loop_;
};

DepthwiseTranspose::DepthwiseTranspose(Context& context)
    : kernels_(&context.kernels()),
      activation_(fusedActivation(context.attributes())),
      channels_(context.output(0).dims.back()) {
  const Dims& input = context.input(0).dims;
  const int last = input.size() - 1;
  const Dims kernel = context.input(kProductWeights).dims.slice(1, last);
  axes_ = transposedAxes(context.attributes(), input.slice(1, last), kernel);
  outerKernel_ = kernel.slice(0, kernel.size() - 1);
  outerTaps_ = elementCount(outerKernel_);
  outputLines_ = context.output(0).dims.slice(0, last - 1);
  phases_ = windowPhases(axes_.back());

  Integers order;
  for (const WindowPhase& phase : phases_) {
    for (int64_t index = 0; index < outerTaps_ * phase.window.kernel; ++index) {
      order.push_back(index / phase.window.kernel * kernel.back() + phase.firstTap +
                      index % phase.window.kernel * phase.tapStep);
    }
  }
  const WindowAxis& width = axes_.back();
  weights_ = DepthwiseWeights(context, kProductWeights, kProductScale, std::move(order),
                              concat("transposed ", width.stride, " ", width.dilation, " ",
                                     width.padBefore, " ", phases_.size()));
  lines_ = context.workerScratch<const float*>(outerTaps_);

  const double flops =
      2 * static_cast<double>(context.input(0).count()) * static_cast<double>(elementCount(kernel));
  context.describe("depthwise", flops);
  loop_.count = elementCount(outputLines_);
  loop_.flopsPerItem = 2 * flops / static_cast<double>(loop_.count);
  loop_.bytesPerItem =
      static_cast<double>(context.output(0).bytes()) / static_cast<double>(loop_.count);
}

void DepthwiseTranspose::findLines(const RunContext& run, const Dims& position,
                                   const float** lines) const {
  Dims tap(outerKernel_.size(), 0);
  do {
    int64_t line = position[0];
    for (int axis = 0; axis < tap.size() && line >= 0; ++axis) {
      const WindowAxis& along = axes_[axis];
      const int64_t reach = position[axis + 1] + along.padBefore - tap[axis] * along.dilation;
      const bool meets =
          reach >= 0 && reach % along.stride == 0 && reach / along.stride < along.output;
      line = meets ? line * along.output + reach / along.stride : -1;
    }
    *lines++ = line >= 0 ? run.input<float>(0) + line * axes_.back().output * channels_ : nullptr;
  } while (advance(tap, outerKernel_));
}

void DepthwiseTranspose::computeLine(const RunContext& run, const float* const* lines,
                                     float* output) const {
  kernels::DepthwiseFilter filter{.weights = weights_.data(run),
                                  .vectorStride = weights_.vectorStride(),
                                  .bias = run.input<float>(kProductBias),
                                  .activation = activation_};
  const int64_t pixelStride = axes_.back().stride * channels_;
  for (const WindowPhase& phase : phases_) {
    const WindowAxis& window = phase.window;
    kernels::WindowRow row{.inputRows = lines,
                           .inputRowCount = outerTaps_,
                           .inputWidth = window.input,
                           .inputStride = channels_,
                           .kernelWidth = window.kernel,
                           .dilation = window.dilation,
                           .padBefore = window.padBefore,
                           .channels = channels_,
                           .output = output,
                           .outputWidth = window.output,
                           .outputStride = pixelStride};
    forEachStretch(run, row, stretchWidth(channels_ * outerTaps_ * window.kernel, kernels_->lanes),
                   [&](const kernels::WindowRow& stretch, int64_t) {
                     kernels_->window.convolveRow(stretch, filter);
                   });
    filter.weights += outerTaps_ * window.kernel * kernels_->lanes;
    output += channels_;
  }
}

void DepthwiseTranspose::operator()(const RunContext& run) const {
  weights_.prepare(run);
  run.parallelFor(loop_, [&](int64_t begin, int64_t end, int worker) {
    const float** lines = run.scratch(lines_, worker);
    Dims position = unflatten(begin, outputLines_);
    for (int64_t line = begin; line < end; ++line, advance(position, outputLines_)) {
      findLines(run, position, lines);
      computeLine(run, lines, run.output<float>(0) + line * axes_.back().input * channels_);
    }
  });
}

}  // namespace

std::vector<WindowPhase> windowPhases(const WindowAxis& axis) {
  // Tap t takes operand i to position `i * stride + t * dilation - padBefore`.
  const int64_t shared = std::gcd(axis.stride, axis.dilation);
  const int64_t tapStep = axis.stride / shared;
  std::vector<WindowPhase> phases(std::min(axis.stride, axis.input));
  for (int64_t phase = 0; phase < std::ssize(phases); ++phase) {
    phases[phase].window = {.input = axis.output,
                            .output = ceilDivide(axis.input - phase, axis.stride),
                            .kernel = 0,
                            .dilation = axis.dilation / shared};
  }
  // Later taps meet earlier operands, so a window begins with the last tap of its phase.
  for (int64_t tap = std::max<int64_t>(axis.kernel - tapStep, 0); tap < axis.kernel; ++tap) {
    const int64_t position = tap * axis.dilation - axis.padBefore;
    const int64_t padBefore = floorDivide(position, axis.stride);
    if (const int64_t phase = position - padBefore * axis.stride; phase < std::ssize(phases)) {
      phases[phase].window.kernel = tap / tapStep + 1;
      phases[phase].window.padBefore = padBefore;
      phases[phase].firstTap = tap;
      phases[phase].tapStep = -tapStep;
    }
  }
  return phases;
}

Task planDepthwiseTranspose(Context& context) {
  const int64_t groups = context.attributes().integer("group", 1);
  if (groups == 1 || groups != context.input(0).dims.back() ||
      groups != context.output(0).dims.back()) {
    return {};
  }
  return [task = std::make_shared<const DepthwiseTranspose>(context)](const RunContext& run) {
    (*task)(run);
  };
}

}  // namespace linnet::cpu
