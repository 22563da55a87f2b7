#include <algorithm>

#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"
#include "ops/conv/window.h"
#include "ops/lowering_steps.h"

namespace linnet::cpu {
namespace {

constexpr std::string_view kFusedKind = "fused_activation";
constexpr std::string_view kFusedAlpha = "fused_alpha";
constexpr std::string_view kFusedBeta = "fused_beta";

std::string stagePrefix(ChainStage stage) {
  return concat(static_cast<int>(stage), ".");
}

}  // namespace

bool suitsChannelWindow(const Dims& weights, const Attributes& attributes, int64_t lanes) {
  const int64_t groups = attributes.integer("group", 1);
  if (groups == 1 || weights.size() < 3 || weights.size() > 4) {
    return false;
  }
  // As a product, a narrow group leaves lanes idle. As a window it needs shuffles instead, which
  // only the tiles for a width of 3 share between outputs.
  const int64_t groupWidth = weights[1];
  const Window window(attributes, weights.size() - 2);
  const bool tiled =
      weights.back() == 3 && window.dilations.back() == 1 && window.strides.back() <= 2;
  return groupWidth > 0 && weights[0] == checkedMultiply(groups, groupWidth) &&
         lanes % groupWidth == 0 && (groupWidth == 1 || tiled || 4 * groupWidth <= lanes);
}

Attributes stageAttributes(const Attributes& chain, ChainStage stage) {
  const std::string prefix = stagePrefix(stage);
  Attributes attributes;
  for (const Attribute& attribute : chain) {
    if (attribute.name.starts_with(prefix)) {
      attributes.set(std::string_view(attribute.name).substr(prefix.size()), attribute.content);
    }
  }
  return attributes;
}

void setStageAttributes(Attributes& chain, ChainStage stage, const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    chain.set(stagePrefix(stage) + attribute.name, attribute.content);
  }
}

void checkProductInputs(const ShapeContext& context, int weights, const SymbolicShape& output,
                        bool withAddend) {
  const int base = weights - kProductWeights;
  for (const int input : {base + kProductBias, base + kProductScale}) {
    if (context.hasInput(input)) {
      require(!output.empty(), "a scalar product takes no bias");
      unify(context.shape(input, 1)[0], output.back(), "the bias and the output channels");
    }
  }
  if (withAddend && context.hasInput(base + kProductAddend)) {
    const SymbolicShape& addend = context.shape(base + kProductAddend, output.size());
    for (int axis = 0; axis < output.size(); ++axis) {
      unify(addend[axis], output[axis], "the addend and the output");
    }
  }
}

SymbolicShape withOnePixel(SymbolicShape shape) {
  std::fill(shape.begin() + 1, shape.end() - 1, Dim(1));
  return shape;
}

const Constant* constantConvWeights(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op != kChannelsLastConv) {
    return nullptr;
  }
  const Constant* weights = graph.constant(node->inputs[kProductWeights]);
  return weights != nullptr && weights->type() == kFloat32 ? weights : nullptr;
}

const Constant* denseConvWeights(const Graph& graph, const Node* node) {
  const Constant* weights = constantConvWeights(graph, node);
  const bool suits = weights != nullptr && weights->dims().size() == kImageRank &&
                     weights->count() > 0 && node->attributes.integer("group", 1) == 1;
  return suits ? weights : nullptr;
}

bool isPointwiseConv(const Graph& graph, const Node* node) {
  const Constant* weights = denseConvWeights(graph, node);
  return weights != nullptr && weights->dims()[2] == 1 && weights->dims()[3] == 1 &&
         allEqual(*node, "strides", 1) && allEqual(*node, "pads", 0);
}

bool isDepthwiseConv(const Graph& graph, const Node& node) {
  const Constant* weights = constantConvWeights(graph, &node);
  const int64_t groups = node.attributes.integer("group", 1);
  return weights != nullptr && groups > 1 && weights->dims()[0] == groups &&
         weights->dims()[1] == 1;
}

bool allEqual(const Node& node, std::string_view attribute, int64_t value) {
  const std::span<const int64_t> values = node.attributes.integers(attribute);
  return std::all_of(values.begin(), values.end(), [&](int64_t each) { return each == value; });
}

bool hasActivation(const Node& node) {
  return fusedActivation(node.attributes).kind != Activation::Kind::kNone;
}

void setInput(Node& node, int index, ValueId value) {
  node.inputs.resize(std::max<size_t>(node.inputs.size(), index + 1), kNoValue);
  node.inputs[index] = value;
}

void setFusedActivation(Attributes& attributes, const Activation& activation) {
  attributes.set(kFusedKind, static_cast<int64_t>(activation.kind));
  attributes.set(kFusedAlpha, activation.alpha);
  attributes.set(kFusedBeta, activation.beta);
}

Activation fusedActivation(const Attributes& attributes) {
  const int64_t kind = attributes.integer(kFusedKind, 0);
  require(kind >= 0 && kind <= static_cast<int64_t>(Activation::Kind::kGeluTanh), "attribute '",
          kFusedKind, "' is ", kind, ", which names no activation");
  return {static_cast<Activation::Kind>(kind), attributes.real(kFusedAlpha, 0),
          attributes.real(kFusedBeta, 0)};
}

Attributes convAttributes(const Node& conv) {
  return chosenAttributes(conv,
                          {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

}  // namespace linnet::cpu
