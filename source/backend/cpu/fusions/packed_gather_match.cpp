/// Makes a PackedGather of each lookup in an embedding table that is also an output layer, here or
/// in a subgraph, so that only the packed table is resident.
#include <set>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/product/product_node.h"
#include "graph/weights.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

void packedGatherShapes(ShapeContext& context) {
  SymbolicShape output = context.shape(1);
  output.pushBack(context.shape(0, 2).back());
  context.setShape(0, output);
}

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

void gatherFromPackedTables(Graph& graph, const PassContext& /*context*/) {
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

}  // namespace

void addPackedGathers(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFinal, gatherFromPackedTables);
  registry.define(kPackedGather,
                  {.inputs = {2}, .types = indexedTypes, .shapes = packedGatherShapes});
  registry.add(kPackedGather, {.plan = planPackedGather, .types = {kFloat32}});
}

}  // namespace linnet::cpu
