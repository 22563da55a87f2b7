/// Merges the Mul that ends squeeze-and-excitation into the pointwise convolution after it.
#include <optional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"

namespace linnet::cpu {
namespace {

/// Whether `gate` has one value for each image and channel of `image`, which is all of `product`.
bool isChannelGate(const Graph& graph, ValueId gate, ValueId image, ValueId product) {
  const std::optional<SymbolicShape>& shape = graph.values[image].shape;
  return shape && graph.values[product].shape == shape &&
         graph.values[gate].shape == withOnePixel(*shape);
}

void fuseChannelGates(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& conv : graph.nodes) {
    if (!isPointwiseConv(graph, &conv) || conv.input(kConvGate) != kNoValue) {
      continue;
    }
    const Node* mul = uses.privateProducer(conv.inputs[0], "Mul");
    if (mul == nullptr || hasActivation(*mul)) {
      continue;
    }
    for (const int side : {0, 1}) {
      if (isChannelGate(graph, mul->inputs[side], mul->inputs[1 - side], mul->outputs[0])) {
        conv.inputs[0] = mul->inputs[1 - side];
        setInput(conv, kConvGate, mul->inputs[side]);
        break;
      }
    }
  }
}

}  // namespace

void addChannelGates(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseChannelGates);
}

}  // namespace linnet::cpu
