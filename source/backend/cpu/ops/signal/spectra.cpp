/// DFT and STFT, as transforms of strided lines in double precision.

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/signal/fourier_transform.h"

namespace linnet::cpu {
namespace {

/// Lines of real or complex numbers within a tensor. Strides count those numbers.
struct SignalLines {
  int64_t parts = 1;
  int64_t count = 0;  ///< In a line.
  int64_t stride = 1;
  int64_t outerStride = 0;
  int64_t innerStride = 1;
};

/// A transform of each of outer x inner lines.
struct SpectrumPlan {
  int64_t outer = 0;
  int64_t inner = 0;
  int64_t length = 0;
  SignalLines input;
  SignalLines output;
  bool inverse = false;
  bool mirrored = false;  ///< The input is the first half of a real signal's spectrum.
  bool windowed = false;
};

template <typename T>
void transformLine(const RunContext& run, const SpectrumPlan& plan,
                   const FourierTransform& transform, int64_t line, int worker, CancelPoll& poll) {
  const auto offsetIn = [&, outer = line / plan.inner, inner = line % plan.inner](
                            const SignalLines& lines, int64_t index) {
    return (outer * lines.outerStride + inner * lines.innerStride + index * lines.stride) *
           lines.parts;
  };
  // The inverse is the forward transform between two conjugations.
  const double sign = plan.inverse ? -1 : 1;
  const T* input = run.input<T>(0);
  const T* window = plan.windowed ? run.input<T>(2) : nullptr;
  Complex* signal = transform.signal(run, worker);
  poll.forEach(plan.length, [&](int64_t index) {
    if (plan.mirrored && 2 * index > plan.length) {
      signal[index] = signal[plan.length - index].conjugate();
    } else if (index < plan.input.count) {
      const T* value = input + offsetIn(plan.input, index);
      const double weight = window != nullptr ? window[index] : 1;
      signal[index] = {weight * value[0], plan.input.parts == 2 ? sign * weight * value[1] : 0};
    } else {
      signal[index] = {0, 0};
    }
  });
  const Complex* result = transform(run, worker, poll);
  const double scale = plan.inverse ? 1 / static_cast<double>(plan.length) : 1;
  T* output = run.output<T>(0);
  poll.forEach(plan.output.count, [&](int64_t index) {
    T* value = output + offsetIn(plan.output, index);
    value[0] = static_cast<T>(scale * result[index].real);
    if (plan.output.parts == 2) {
      value[1] = static_cast<T>(sign * scale * result[index].imaginary);
    }
  });
}

Task planSpectra(Context& context, const SpectrumPlan& plan) {
  const auto transformOne =
      context.input(0).type == kFloat32 ? transformLine<float> : transformLine<double>;
  const int64_t lines = plan.outer * plan.inner;
  return [=, transform = FourierTransform(context, plan.length)](const RunContext& run) {
    transform.prepare(run);
    forEachItem(run, {.count = lines, .flopsPerItem = transform.flops()},
                [&](int64_t line, int worker, CancelPoll& poll) {
                  transformOne(run, plan, transform, line, worker, poll);
                });
  };
}

Task planDft(Context& context) {
  const Dims& input = context.input(0).dims;
  const Dims& output = context.output(0).dims;
  const int axis = normalizeAxis(context.hasInput(2) ? context.integers(2)[0] : -2, input.size());
  const bool inverse = context.attributes().flag("inverse");
  const int64_t inner = elementCount(input, axis + 1, input.size() - 1);
  const auto linesOf = [&](const Dims& dims) {
    return SignalLines{.parts = dims.back(),
                       .count = dims[axis],
                       .stride = inner,
                       .outerStride = dims[axis] * inner};
  };
  const int64_t usualLength = inverse ? output[axis] : input[axis];
  return planSpectra(context, {.outer = elementCount(input, 0, axis),
                               .inner = inner,
                               .length = context.hasInput(1) ? context.integers(1)[0] : usualLength,
                               .input = linesOf(input),
                               .output = linesOf(output),
                               .inverse = inverse,
                               .mirrored = inverse && context.attributes().flag("onesided")});
}

Task planStft(Context& context) {
  const Dims& input = context.input(0).dims;
  const Dims& output = context.output(0).dims;
  const int64_t length = context.hasInput(3)   ? context.integers(3)[0]
                         : context.hasInput(2) ? context.input(2).dims[0]
                                               : input[1];
  return planSpectra(context, {.outer = output[0],
                               .inner = output[1],
                               .length = length,
                               .input = {.parts = input.size() == 3 ? input[2] : 1,
                                         .count = length,
                                         .outerStride = input[1],
                                         .innerStride = context.integers(1)[0]},
                               .output = {.parts = 2,
                                          .count = output[2],
                                          .outerStride = elementCount(output, 1, 3),
                                          .innerStride = output[2]},
                               .windowed = context.hasInput(2)});
}

}  // namespace

void addSpectra(CreatorRegistry& registry) {
  registry.add("DFT", {.plan = planDft, .types = {kFloat32, kFloat64}});
  registry.add("STFT", {.plan = planStft, .types = {kFloat32, kFloat64}});
}

}  // namespace linnet::cpu
