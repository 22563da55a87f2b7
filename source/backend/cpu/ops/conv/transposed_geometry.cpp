#include "backend/cpu/ops/conv/transposed_geometry.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/product/product_node.h"
#include "ops/conv/conv_transpose.h"

namespace linnet::cpu {

TransposedGeometry::TransposedGeometry(Context& context)
    : groups(context.attributes().integer("group", 1)),
      images(context.input(0).dims[0]),
      inputChannels(context.input(0).dims.back()),
      outputChannels(context.output(0).dims.back()) {
  const Dims& input = context.input(0).dims;
  const int last = input.size() - 1;
  axes = transposedAxes(context.attributes(), input.slice(1, last),
                        context.input(kProductWeights).dims.slice(1, last));
  WindowAxis& width = axes.back();
  if (groups > 1 || width.dilation > 1) {
    return;
  }
  joined_ = std::gcd(std::gcd(width.stride, width.kernel), std::gcd(width.padBefore, width.input));
  for (int64_t* size : {&width.stride, &width.kernel, &width.padBefore, &width.input}) {
    *size /= joined_;
  }
  outputChannels *= joined_;
  if (joined_ > 1 && context.hasInput(kProductBias)) {
    bias_ = context.scratch<float>(outputChannels);
  }
}

const float* TransposedGeometry::prepareBias(const RunContext& run) const {
  const auto* bias = run.input<float>(kProductBias);
  if (joined_ == 1 || bias == nullptr) {
    return bias;
  }
  const int64_t channels = outputChannels / joined_;
  for (int64_t pixel = 0; pixel < joined_; ++pixel) {
    std::copy_n(bias, channels, run.scratch(bias_) + pixel * channels);
  }
  return run.scratch(bias_);
}

}  // namespace linnet::cpu
