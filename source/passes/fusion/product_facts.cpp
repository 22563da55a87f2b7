#include "passes/fusion/product_facts.h"

#include <algorithm>

#include "ops/conv/linear_operators.h"
#include "ops/elementwise/fused_activation.h"

namespace linnet::passes {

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

}  // namespace linnet::passes
