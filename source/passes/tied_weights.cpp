#include "passes/tied_weights.h"

#include <optional>

#include "ops/control/subgraphs.h"

namespace linnet::passes {
namespace {

/// How many of a weight's elements a reader needs stored. Slices that divide it do not tie it.
int64_t elementsNeeded(const Graph& graph, const Node& reader, const Constant& weights) {
  if (isControlFlow(reader)) {
    return weights.count() * std::ssize(subgraphNames(reader));
  }
  const ValueId output = reader.op == "Slice" ? reader.output(0) : kNoValue;
  if (output != kNoValue && graph.values[output].shape) {
    if (const std::optional<Dims> dims = toConcrete(*graph.values[output].shape)) {
      return elementCount(*dims);
    }
  }
  return weights.count();
}

}  // namespace

void TiedWeights::findIn(const Graph& graph, const OperatorRegistry& registry) {
  std::map<WeightId, int64_t> needed;
  forEachGraph(graph, [&](const Graph& each) {
    const auto count = [&](ValueId id, const Node* reader) {
      const Constant* weights = each.constant(id);
      if (weights == nullptr || !isWeight(*weights) ||
          (reader != nullptr && registry.at(reader->op).readsOnlyShapes)) {
        return;
      }
      int64_t& total = needed[weightIdOf(*weights)];
      total += reader != nullptr ? elementsNeeded(each, *reader, *weights) : weights->count();
      if (total > weights->count()) {
        add(*weights);
      }
    };
    for (const Node& node : each.nodes) {
      for (const ValueId id : node.inputs) {
        count(id, &node);
      }
    }
    for (const ValueId id : each.outputs) {
      count(id, nullptr);
    }
  });
}

}  // namespace linnet::passes
