/// Makes products of one input with several constant matrices, such as attention's queries, keys
/// and values, into one product and a Split.
#include <map>
#include <tuple>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/product/product_node.h"

namespace linnet::cpu {
namespace {

/// Whether everything but its first input is constant, so that it can run as early as a sibling.
bool canMerge(const Graph& graph, const Node& node) {
  if (node.op != kFusedMatMul || node.input(kProductAddend) != kNoValue ||
      node.inputs.size() > kFurtherWeights || hasActivation(node)) {
    return false;
  }
  const Constant* weights = graph.constant(node.inputs[kProductWeights]);
  const Value& output = graph.values[node.outputs[0]];
  return weights != nullptr && weights->type() == kFloat32 && weights->dims().size() == 2 &&
         weights->count() > 0 && output.shape &&
         output.shape->back().value() % kMergedColumns == 0 &&
         (node.input(kProductBias) == kNoValue ||
          graph.constant(node.input(kProductBias)) != nullptr);
}

/// The siblings' biases or scales, one after another. Absent if none has any.
ValueId joinColumnValues(Graph& graph, const std::vector<Node*>& siblings, ProductInput input,
                         int64_t columns, float fallback) {
  Reals joined;
  bool any = false;
  for (const Node* sibling : siblings) {
    const Constant* values = graph.constant(sibling->input(input));
    any = any || values != nullptr;
    for (int64_t column = 0; column < columns; ++column) {
      joined.push_back(values != nullptr ? static_cast<float>(values->real(column)) : fallback);
    }
  }
  return any ? graph.addConstant(Constant::of({std::ssize(joined)}, joined)) : kNoValue;
}

/// The product and the Split that do the work of the siblings.
std::pair<Node, Node> mergeProducts(Graph& graph, const std::vector<Node*>& siblings) {
  Node product = *siblings[0];
  Value whole;
  whole.type = kFloat32;
  whole.shape = graph.values[product.outputs[0]].shape;
  const int64_t columns = whole.shape->back().value();
  whole.shape->back() = columns * std::ssize(siblings);
  product.outputs = {graph.addValue(std::move(whole))};
  setInput(product, kProductBias, joinColumnValues(graph, siblings, kProductBias, columns, 0));
  setInput(product, kProductScale, joinColumnValues(graph, siblings, kProductScale, columns, 1));
  setInput(product, kProductAddend, kNoValue);

  const ValueId sizes = graph.addConstant(Constant::ofIntegers(Integers(siblings.size(), columns)));
  Node split{.op = "Split",
             .inputs = {product.outputs[0], sizes},
             .attributes = {{"axis", int64_t{-1}}},
             .name = product.name};
  for (const Node* sibling : siblings) {
    if (sibling != siblings[0]) {
      product.inputs.push_back(sibling->inputs[kProductWeights]);
    }
    split.outputs.push_back(sibling->outputs[0]);
  }
  return {product, split};
}

/// Where a sibling's result lies in the merged one.
struct MergedColumns {
  ValueId whole;
  int64_t first;
};

/// Attention reads its heads where they lie, so it needs no Split.
void readMergedHeads(const Graph& graph, const std::map<ValueId, MergedColumns>& merged,
                     Node& attention) {
  for (int index = 0; index <= FusedAttentionInput::kValue; ++index) {
    ValueId& input = attention.inputs[index];
    const auto found = merged.find(input);
    if (found != merged.end() && HeadView::isStored(attention.attributes, index)) {
      HeadView view = HeadView::of(attention.attributes, index, *graph.values[input].shape);
      view.firstColumn += found->second.first;
      view.store(attention.attributes, index);
      input = found->second.whole;
    }
  }
}

void mergeSiblingProducts(Graph& graph, const PassContext& /*context*/) {
  using Kind = std::tuple<ValueId, int64_t, bool>;
  const auto kindOf = [&](const Node& node) {
    return Kind(node.inputs[0], graph.values[node.outputs[0]].shape->back().value(),
                node.attributes.flag("transposed"));
  };
  std::map<Kind, std::vector<Node*>> families;
  for (Node& node : graph.nodes) {
    if (canMerge(graph, node)) {
      families[kindOf(node)].push_back(&node);
    }
  }
  std::vector<Node> nodes;
  std::map<ValueId, MergedColumns> merged;
  for (Node& node : graph.nodes) {
    if (node.op == kFusedAttention) {
      readMergedHeads(graph, merged, node);
    }
    if (!canMerge(graph, node) || families[kindOf(node)].size() == 1) {
      nodes.push_back(std::move(node));
    } else if (const std::vector<Node*>& siblings = families[kindOf(node)]; siblings[0] == &node) {
      auto [product, split] = mergeProducts(graph, siblings);
      int64_t first = 0;
      for (const ValueId piece : split.outputs) {
        merged[piece] = {product.outputs[0], first};
        first += graph.values[piece].shape->back().value();
      }
      nodes.push_back(std::move(product));
      nodes.push_back(std::move(split));
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void addSiblingProducts(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, mergeSiblingProducts);
}

}  // namespace linnet::cpu
