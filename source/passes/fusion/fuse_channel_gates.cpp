#include <optional>

#include "graph/use_index.h"
#include "ops/conv/linear_operators.h"
#include "passes/fusion/fusion_passes.h"
#include "passes/fusion/product_facts.h"

namespace linnet::passes {
namespace {

/// Whether `gate` has one value for each image and channel of `image`, which is all of `product`.
bool isChannelGate(const Graph& graph, ValueId gate, ValueId image, ValueId product) {
  const std::optional<SymbolicShape>& shape = graph.values[image].shape;
  return shape && graph.values[product].shape == shape &&
         graph.values[gate].shape == withOnePixel(*shape);
}

}  // namespace

void fuseChannelGates(Graph& graph) {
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

}  // namespace linnet::passes
