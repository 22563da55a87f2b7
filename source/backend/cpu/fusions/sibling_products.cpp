/// Merges the products of one input with several constant matrices, such as attention's queries,
/// keys and values. The input is then read and prepared once, and the threads meet once and have
/// more panels to share. Each product keeps its own weights, epilogue and output, so their widths
/// may differ.
#include <map>
#include <optional>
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

/// What siblings have in common: their input, and all that `packLayer` chooses a kernel by.
using Family = std::tuple<std::string, std::vector<ValueId>, Integers>;

/// Empty unless all but the node's input is constant, so that it can run as early as a sibling.
std::optional<Family> familyOf(const Graph& graph, const Node& node) {
  const DataType inputType = node.op == kQuantizedMatMul ? kUInt8 : kFloat32;
  if ((node.op != kFusedMatMul && node.op != kQuantizedMatMul && node.op != kBlockMatMul) ||
      graph.values[node.inputs[0]].type != inputType || node.input(kProductAddend) != kNoValue) {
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
  return Family{node.op,
                {node.inputs[0], node.input(kInputZeroPoint), node.input(kInputScale)},
                {node.input(kWeightZeroPoints) != kNoValue ? 1 : 0,
                 node.op == kFusedMatMul && holdsOnlyIntegers(*weights) ? 1 : 0,
                 attributes.integer("bits", 0), attributes.integer("block_size", 0),
                 attributes.integer("quantize_input", 0)}};
}

void mergeSiblingProducts(Graph& graph, const PassContext& /*context*/) {
  std::map<Family, std::vector<Node*>> families;
  for (Node& node : graph.nodes) {
    if (const std::optional<Family> family = familyOf(graph, node)) {
      families[*family].push_back(&node);
    }
  }
  for (const auto& [family, siblings] : families) {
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
  std::erase_if(graph.nodes, [](const Node& node) {
    return node.outputs.empty() && node.op.ends_with("MatMul");
  });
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
