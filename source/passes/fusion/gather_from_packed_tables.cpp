#include <set>

#include "graph/weights.h"
#include "ops/conv/linear_operators.h"
#include "passes/fusion/fusion_passes.h"

namespace linnet::passes {
namespace {

/// Null unless the value is a float32 matrix of weights.
const Constant* tableOf(const Graph& graph, ValueId id) {
  const Constant* table = graph.constant(id);
  return table != nullptr && table->type() == kFloat32 && table->dims().size() == 2 &&
                 isWeight(*table)
             ? table
             : nullptr;
}

/// Whether a node packs each row of its weights, unchanged, as a column.
bool packsRows(const Node& node) {
  return node.op == kFusedMatMul && node.attributes.flag("transposed") &&
         node.input(kProductScale) == kNoValue && node.inputs.size() <= kFurtherWeights;
}

}  // namespace

void gatherFromPackedTables(Graph& graph) {
  std::set<std::pair<WeightId, int64_t>> packed;
  forEachGraph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      const ValueId weights = packsRows(node) ? node.inputs[kProductWeights] : kNoValue;
      if (const Constant* table = tableOf(each, weights)) {
        packed.emplace(weightIdOf(*table), table->dims()[0]);
      }
    }
  });
  for (Node& node : graph.nodes) {
    const Constant* table = node.op == "Gather" ? tableOf(graph, node.inputs[0]) : nullptr;
    if (table != nullptr && normalizeAxis(node.attributes.integer("axis", 0), 2) == 0 &&
        packed.contains({weightIdOf(*table), table->dims()[0]})) {
      node.op = kPackedGather;
      node.attributes = {};
    }
  }
}

}  // namespace linnet::passes
