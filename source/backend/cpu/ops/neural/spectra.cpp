/// DFT and STFT, as transforms of strided lines in double precision.

#include "backend/cpu/ops/neural/fourier_transform.h"
#include "backend/cpu/ops/neural/neural_plans.h"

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
                   const FourierTransform& transform, int64_t line, Complex* signal) {
  const auto offsetIn = [&, outer = line / plan.inner, inner = line % plan.inner](
                            const SignalLines& lines, int64_t index) {
    return (outer * lines.outerStride + inner * lines.innerStride + index * lines.stride) *
           lines.parts;
  };
  // The inverse is the forward transform between two conjugations.
  const double sign = plan.inverse ? -1 : 1;
  for (int64_t index = 0; index < plan.length; ++index) {
    if (plan.mirrored && 2 * index > plan.length) {
      signal[index] = signal[plan.length - index].conjugate();
    } else if (index < plan.input.count) {
      const T* value = run.input<T>(0) + offsetIn(plan.input, index);
      const double weight = plan.windowed ? run.input<T>(2)[index] : 1;
      signal[index] = {weight * value[0], plan.input.parts == 2 ? sign * weight * value[1] : 0};
    } else {
      signal[index] = {0, 0};
    }
  }
  const Complex* result = transform(signal, signal + plan.length);
  const double scale = plan.inverse ? 1 / static_cast<double>(plan.length) : 1;
  for (int64_t index = 0; index < plan.output.count; ++index) {
    T* value = run.output<T>(0) + offsetIn(plan.output, index);
    value[0] = static_cast<T>(scale * result[index].real);
    if (plan.output.parts == 2) {
      value[1] = static_cast<T>(sign * scale * result[index].imaginary);
    }
  }
}

Task planSpectra(Context& context, const SpectrumPlan& plan) {
  // The table of roots lies outside the arena and its budget, so it must stay modest.
  constexpr int64_t kLongestTransform = int64_t{1} << 26;
  requireSupported(plan.length <= kLongestTransform, "the transform has length ", plan.length,
                   "; the limit is ", kLongestTransform);
  const Scratch<Complex> scratch = context.workerScratch<Complex>(2 * plan.length);
  const auto transformOne =
      context.input(0).type == kFloat32 ? transformLine<float> : transformLine<double>;
  return [=, transform = FourierTransform(plan.length)](const RunContext& run) {
    const Loop loop{.count = plan.outer * plan.inner,
                    .flopsPerItem = 32 * static_cast<double>(transform.steps())};
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t line = begin; line < end; ++line) {
        transformOne(run, plan, transform, line, run.scratch(scratch, worker));
      }
    });
  };
}

}  // namespace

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
  const int64_t length = context.hasInput(3) ? context.integers(3)[0] : context.input(2).dims[0];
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

}  // namespace linnet::cpu
