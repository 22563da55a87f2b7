#include "passes/quantized/qdq_ends.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise/fused_activation.h"
#include "ops/quantized/quantized_operators.h"

namespace linnet::passes {

std::optional<ByteSource> ByteSource::of(const NodeRewriter& rewriter, ValueId id) {
  if (const Node* node = rewriter.producer(id, kDequantizeBytes)) {
    return ByteSource{node->inputs[0], ByteScale::of(*node)};
  }
  const Node* node = rewriter.producer(id, "DequantizeLinear");
  const auto scale = node != nullptr ? ByteScale::ofLinear(rewriter.graph(), *node) : std::nullopt;
  return scale ? std::optional(ByteSource{node->inputs[0], *scale}) : std::nullopt;
}

std::optional<ByteSink> ByteSink::of(const NodeRewriter& rewriter, ValueId id) {
  const Node* reader = rewriter.onlyReader(id);
  Activation bounds{.alpha = -INFINITY, .beta = INFINITY};
  if (reader != nullptr && reader->op != kQuantizeBytes) {
    const std::optional<Activation> activation = activationOf(*reader, rewriter.graph());
    if (!activation || activation->kind != Activation::Kind::kClamp ||
        !(activation->alpha <= activation->beta)) {
      return std::nullopt;
    }
    bounds = *activation;
    reader = rewriter.onlyReader(reader->outputs[0], kQuantizeBytes);
  }
  if (reader == nullptr) {
    return std::nullopt;
  }
  const ByteScale scale = ByteScale::of(*reader);
  const auto byteOf = [&](float bound) -> int64_t {
    return saturate<uint8_t>(std::nearbyint(bound / scale.scale) +
                             static_cast<float>(scale.zeroPoint));
  };
  return ByteSink{
      reader->outputs[0], scale, {scale.zeroPoint, byteOf(bounds.alpha), byteOf(bounds.beta)}};
}

}  // namespace linnet::passes
