#include "graph/use_index.h"
#include "ops/movement/concat_split.h"
#include "passes/fusion/fusion_passes.h"
#include "passes/fusion/transpose_facts.h"

namespace linnet::passes {
namespace {

/// Whether a Concat joins two float32 values with `channels` each on their last axis.
bool joinsHalves(const Graph& graph, const Node& concat, const Dim& channels) {
  const auto isHalf = [&](ValueId id) {
    const Value& value = graph.values[id];
    return value.type == kFloat32 && value.shape && value.shape->back() == channels;
  };
  const int rank = graph.rank(concat.outputs[0]).value_or(0);
  return rank > 0 && normalizeAxis(concat.attributes.integer("axis"), rank) == rank - 1 &&
         concat.inputs.size() == 2 && isHalf(concat.inputs[0]) && isHalf(concat.inputs[1]);
}

}  // namespace

void fuseChannelShuffles(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& merge : graph.nodes) {
    const Node* swap =
        merge.op == "Reshape" ? uses.privateProducer(merge.inputs[0], "Transpose") : nullptr;
    const Node* group = swap ? uses.privateProducer(swap->inputs[0], "Reshape") : nullptr;
    const Node* concat = group ? uses.privateProducer(group->inputs[0], "Concat") : nullptr;
    if (concat == nullptr) {
      continue;
    }
    const SymbolicShape grouped = graph.values[swap->inputs[0]].shape.value_or(SymbolicShape());
    const int rank = grouped.size();
    if (swapsLastAxes(swap, rank) && grouped[rank - 2] == 2 && grouped.back().known() &&
        joinsHalves(graph, *concat, grouped.back()) &&
        graph.values[merge.outputs[0]].shape == graph.values[concat->outputs[0]].shape) {
      merge = {.op = std::string(kInterleave),
               .inputs = concat->inputs,
               .outputs = merge.outputs,
               .name = concat->name};
    }
  }
}

}  // namespace linnet::passes
