#include "backend/cpu/ops/conv/depthwise_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace linnet::cpu {

void DepthwiseWeights::Layout::packVector(int64_t vector, const std::byte* weights,
                                          const float* scales, float* packed) const {
  const int64_t first = vector * lanes;
  const int64_t count = std::min(lanes, channels - first);
  packed += first * std::ssize(order);
  for (const int64_t index : order) {
    for (int64_t lane = 0; lane < count; ++lane) {
      // A file need not align its weights.
      std::memcpy(packed + lane, weights + ((first + lane) * channelSize + index) * sizeof(float),
                  sizeof(float));
    }
    for (int64_t lane = 0; scales != nullptr && lane < count; ++lane) {
      packed[lane] *= scales[first + lane];
    }
    std::fill(packed + count, packed + lanes, 0.0F);
    packed += lanes;
  }
}

DepthwiseWeights::DepthwiseWeights(Context& context, int weightsInput, int scalesInput,
                                   Integers order, const std::string& orderName)
    : input_(weightsInput) {
  const Dims& dims = context.input(weightsInput).dims;
  layout_ = {.order = std::move(order),
             .channels = dims[0],
             .channelSize = elementCount(dims, 1, dims.size()),
             .lanes = context.kernels().lanes};
  const int64_t vectors = ceilDivide(layout_.channels, layout_.lanes);
  const Constant* weights = layout_.order.empty() ? nullptr : context.takeConstant(weightsInput);
  if (weights == nullptr) {
    scratch_ = context.scratch<float>(vectors * vectorStride());
    return;
  }
  PackRequest request;
  request.sources = {weights->blob()};
  if (const Constant* scales = context.takeConstant(scalesInput)) {
    request.sources.push_back(scales->blob());
  }
  request.recipe = concat("depthwise ", dims, " ", orderName, " lanes ", layout_.lanes);
  request.bytes = byteSize(kFloat32, vectors * vectorStride());
  request.fill = [vectors, layout = layout_, sources = request.sources](std::byte* packed,
                                                                        int64_t) {
    const std::byte* scales = sources.size() > 1 ? sources[1]->aligned(sizeof(float)) : nullptr;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      layout.packVector(vector, sources[0]->address(), reinterpret_cast<const float*>(scales),
                        reinterpret_cast<float*>(packed));
    }
  };
  packed_ = context.pack(std::move(request));
}

void DepthwiseWeights::prepare(const RunContext& run) const {
  if (packed_ != nullptr) {
    return;
  }
  const Loop loop{.count = ceilDivide(layout_.channels, layout_.lanes),
                  .flopsPerItem = 16 * static_cast<double>(vectorStride())};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t vector = begin; vector < end; ++vector) {
      layout_.packVector(vector, run.input(input_), nullptr, run.scratch(scratch_));
    }
  });
}

}  // namespace linnet::cpu
