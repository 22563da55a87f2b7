/// Replaces a Conv, Gemm or MatMul whose operands are both dequantised by a product on their bytes.
/// It gives bytes if its result is quantised at once and its bias is a whole number of steps of the
/// sums, and otherwise floats.
#include <algorithm>
#include <cmath>

#include "backend/cpu/fusions/quantization/product_draft.h"
#include "passes/operands.h"

namespace linnet::cpu {
namespace {

using Numbers = std::vector<double>;

struct ScaledDraft {
  ProductDraft draft;
  Numbers scales;  ///< Of the weights, for each channel.
};

std::optional<ScaledDraft> draftWithWeights(NodeRewriter& rewriter, const Node& node) {
  const bool transposed = node.op == "Gemm" && node.attributes.flag("transB");
  if (const auto weights = QuantizedConstant::of(rewriter, node.inputs[1])) {
    auto draft = ProductDraft::of(rewriter, node, weights->data, weights->zeroPointValue,
                                  transposed != weights->transposed);
    if (!draft || !weights->variesOnlyAlong(draft->channelAxis())) {
      return std::nullopt;
    }
    return ScaledDraft{*draft,
                       *constantNumbers(rewriter.graph(), weights->scaleValue, draft->channels())};
  }
  if (const auto source = ByteSource::of(rewriter, node.inputs[1])) {
    const ValueId zeroPoint = rewriter.scalar(kUInt8, static_cast<double>(source->scale.zeroPoint));
    if (auto draft = ProductDraft::of(rewriter, node, source->bytes, zeroPoint, transposed)) {
      return ScaledDraft{*draft, Numbers(draft->channels(), source->scale.scale)};
    }
  }
  return std::nullopt;
}

/// A constant along the last axis, which may be quantised, as a real number for each channel.
std::optional<Numbers> realBias(const NodeRewriter& rewriter, ValueId id, int64_t channels) {
  const Graph& graph = rewriter.graph();
  if (id == kNoValue) {
    return Numbers(channels);
  }
  const std::optional<SymbolicShape>& shape = rewriter.value(id).shape;
  if (!shape || (!shape->empty() && elementCount(*shape) != shape->back())) {
    return std::nullopt;
  }
  const auto quantized = QuantizedConstant::of(rewriter, id);
  if (!quantized) {
    return constantNumbers(graph, id, channels);
  }
  auto values = constantNumbers(graph, quantized->data, channels);
  const auto scales = constantNumbers(graph, quantized->scaleValue, channels);
  const auto zeroPoints = constantNumbers(graph, quantized->zeroPointValue, channels);
  if (!values || !scales || !zeroPoints) {
    return std::nullopt;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    (*values)[channel] = ((*values)[channel] - (*zeroPoints)[channel]) * (*scales)[channel];
  }
  return values;
}

/// Moves `result` past an Add of a bias that follows a MatMul.
void absorbBiasAdd(const NodeRewriter& rewriter, ValueId& result, Numbers& bias) {
  const Node* add = rewriter.onlyReader(result, "Add");
  if (add == nullptr || rewriter.value(add->outputs[0]).shape != rewriter.value(result).shape) {
    return;
  }
  if (const auto found = realBias(rewriter, passes::otherOperand(*add, result), std::ssize(bias))) {
    bias = *found;
    result = add->outputs[0];
  }
}

/// The bias in steps of the sums. Empty if it is too large for them, or if it would have to be
/// rounded by enough to matter in the output.
std::optional<Numbers> integerBias(Numbers bias, const Numbers& steps, float outputScale) {
  constexpr double kLargestBias = 1 << 30;
  constexpr double kMostOutputError = 0.01;
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    const double whole = bias[channel] == 0 ? 0 : std::nearbyint(bias[channel] / steps[channel]);
    if (!(std::abs(whole) < kLargestBias) ||
        !(std::abs(whole * steps[channel] - bias[channel]) <= kMostOutputError * outputScale)) {
      return std::nullopt;
    }
    bias[channel] = whole;
  }
  return bias;
}

}  // namespace

void fuseQdqProduct(NodeRewriter& rewriter, const Node& node) {
  const auto input = ByteSource::of(rewriter, node.inputs[0]);
  if (!input || (node.op == "Gemm" && node.attributes.flag("transA"))) {
    return;
  }
  std::optional<ScaledDraft> found = draftWithWeights(rewriter, node);
  std::optional<Numbers> bias =
      found ? realBias(rewriter, node.input(2), found->draft.channels()) : std::nullopt;
  if (!found || !bias) {
    return;
  }
  ProductDraft& draft = found->draft;
  Numbers& steps = found->scales;
  const bool isGemm = node.op == "Gemm";
  for (size_t channel = 0; channel < steps.size(); ++channel) {
    steps[channel] = static_cast<float>(steps[channel] * input->scale.scale *
                                        (isGemm ? node.attributes.real("alpha", 1) : 1));
    (*bias)[channel] *= isGemm ? node.attributes.real("beta", 1) : 1;
  }
  ValueId result = node.outputs[0];
  if (node.op == "MatMul") {
    absorbBiasAdd(rewriter, result, *bias);
  }

  const auto sink = ByteSink::of(rewriter, result);
  const auto wholeBias = sink ? integerBias(*bias, steps, sink->scale.scale) : std::nullopt;
  if (draft.readsSingleChannels() &&
      (!wholeBias || node.attributes.integer("group") != draft.channels())) {
    return;
  }
  if (sink && wholeBias) {
    for (double& step : steps) {
      step /= sink->scale.scale;
    }
    draft.attributes().set("range", sink->range);
    result = sink->output;
  }
  const DataType type = wholeBias ? kUInt8 : kFloat32;
  draft.setList(kProductBias, wholeBias ? kInt32 : kFloat32, wholeBias.value_or(*bias));
  draft.setList(kProductScale, kFloat32, steps);
  draft.setInput(kInputZeroPoint,
                 rewriter.scalar(kUInt8, static_cast<double>(input->scale.zeroPoint)));
  rewriter.substitute(result, draft.add(unsignedBytes(rewriter, input->bytes), type));
}

}  // namespace linnet::cpu
