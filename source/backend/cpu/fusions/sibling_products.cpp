/// Merges the products of one input with several constant matrices, such as attention's queries,
/// keys and values. The input is then read and prepared once, and the threads meet once and have
/// more panels to share. Each product keeps its own weights, epilogue and output, so their widths
/// may differ.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/matmul/matmul.h"

namespace linnet::cpu {
namespace {

void siblingTypes(ShapeContext& context) {
  for (int layer = 0; layer < context.outputCount(); ++layer) {
    context.setType(layer, storedTypeOf(context.type(layerInput(layer, kProductWeights)),
                                        layerAttributes(context.attributes(), layer)));
  }
}

void siblingShapes(ShapeContext& context) {
  for (int layer = 0; layer < context.outputCount(); ++layer) {
    context.setShape(
        layer, matMulLayerShape(context, layer, layerAttributes(context.attributes(), layer)));
  }
}

bool isMatMul(const Node& node) {
  return matMulLayerCount(node) == 1;
}

/// What siblings have in common: their input, and all that `packLayer` chooses a kernel by.
using Family = std::tuple<std::string, std::vector<ValueId>, Integers>;

/// Empty unless all but the node's input is constant, so that it can run as early as a sibling.
std::optional<Family> familyOf(const Graph& graph, const Node& node) {
  const DataType inputType = node.op == kQuantizedMatMul ? kUInt8 : kFloat32;
  if (!isMatMul(node) || graph.values[node.inputs[0]].type != inputType ||
      node.input(kProductAddend) != kNoValue) {
    return std::nullopt;
  }
  const Constant* weights = graph.constant(node.inputs[kProductWeights]);
  const ValueId bias = node.input(kProductBias);
  if (weights == nullptr || weights->count() == 0 ||
      (node.op != kBlockMatMul && weights->dims().size() != 2) ||
      (bias != kNoValue && graph.constant(bias) == nullptr)) {
    return std::nullopt;
  }
  const Attributes& attributes = node.attributes;
  return Family{
      node.op,
      {node.inputs[0], node.input(kInputZeroPoint), node.input(kInputScale)},
      {node.input(kWeightZeroPoints) != kNoValue ? 1 : 0,
       node.op == kHalfMatMul ? static_cast<int64_t>(weights->type()) : 0,
       (node.op == kFusedMatMul || node.op == kHalfMatMul) && holdsOnlyIntegers(*weights) ? 1 : 0,
       attributes.integer("bits", 0), attributes.integer("block_size", 0),
       attributes.integer("quantize_input", 0)}};
}

/// Merged siblings hold all their results at once. That costs nothing if the results were to meet
/// anyway, as queries and keys do. But in parallel branches, such as a mixture's experts, each
/// result would have been freed before the next was made. So a group takes no more siblings once
/// one of its results has reached a further layer. A limit on its size bounds the memory in the
/// other cases.
std::vector<std::vector<Node*>> groupSiblings(Graph& graph) {
  constexpr size_t kMostSiblings = 8;
  std::vector<std::vector<Node*>> groups;
  std::map<Family, int> latestGroups;
  std::set<int> closedGroups;

  // For each value, the latest group that it comes from with no other layer between, or -1.
  std::vector<int> origins(graph.values.size(), -1);
  for (Node& node : graph.nodes) {
    int origin = -1;
    if (isMatMul(node) && graph.constant(node.inputs[kProductWeights]) != nullptr) {
      closedGroups.insert(origins[node.inputs[kProductInput]]);
    } else {
      for (const ValueId input : node.inputs) {
        origin = std::max(origin, input != kNoValue ? origins[input] : -1);
      }
    }
    if (const std::optional<Family> family = familyOf(graph, node)) {
      int& group = latestGroups.try_emplace(*family, -1).first->second;
      if (group < 0 || closedGroups.contains(group) || groups[group].size() == kMostSiblings) {
        group = static_cast<int>(groups.size());
        groups.emplace_back();
      }
      groups[group].push_back(&node);
      origin = group;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) {
        origins[output] = origin;
      }
    }
  }
  return groups;
}

void mergeSiblingProducts(Graph& graph, const PassContext& /*context*/) {
  for (const std::vector<Node*>& siblings : groupSiblings(graph)) {
    if (siblings.size() == 1) {
      continue;
    }
    Node merged{.op = std::string(kSiblingMatMuls),
                .inputs = {siblings[0]->inputs[0]},
                .name = siblings[0]->name};
    for (Node* sibling : siblings) {
      addLayer(merged, static_cast<int>(merged.outputs.size()), *sibling);
      merged.outputs.push_back(sibling->outputs[0]);
      sibling->outputs.clear();
    }
    *siblings[0] = std::move(merged);
  }
  std::erase_if(graph.nodes,
                [](const Node& node) { return node.outputs.empty() && isMatMul(node); });
}

Task planSiblings(Context& context) {
  std::vector<Attributes> attributes(context.outputCount());
  std::vector<NodeLayer> layers;
  for (int layer = 0; layer < context.outputCount(); ++layer) {
    attributes[layer] = layerAttributes(context.attributes(), layer);
    layers.push_back({attributes[layer], layer, layer});
  }
  return planMatMulLayers(context, layers);
}

}  // namespace

void addSiblingProducts(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, mergeSiblingProducts);
  registry.define(kSiblingMatMuls, {.inputs = {2, kVariadic},
                                    .outputs = {2, kVariadic},
                                    .types = siblingTypes,
                                    .shapes = siblingShapes});
  registry.add(kSiblingMatMuls,
               {.plan = planSiblings, .stridedRows = true, .flushesDenormals = true});
}

}  // namespace linnet::cpu
