/// Makes a PackedGather of each lookup in an embedding table that is also an output layer, here or
/// in a subgraph, so that only the packed table is resident.
#include <set>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/matmul/matmul.h"
#include "backend/cpu/ops/movement/selection.h"
#include "graph/weights.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

/// Gather of the rows of a constant float32 matrix, read from the form in which a transposed
/// FusedMatMul packs it.
constexpr std::string_view kPackedGather = "PackedGather";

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

/// The weights of a node's layers that have each of their rows packed, unchanged, as a column.
std::vector<ValueId> weightsPackedByRow(const Node& node) {
  std::vector<ValueId> weights;
  const bool merged = node.op == kSiblingMatMuls;
  for (int layer = 0; (merged || node.op == kFusedMatMul) && layer < std::ssize(node.outputs);
       ++layer) {
    if ((merged ? layerAttributes(node.attributes, layer) : node.attributes).flag("transposed") &&
        node.input(layerInput(layer, kProductScale)) == kNoValue) {
      weights.push_back(node.inputs[layerInput(layer, kProductWeights)]);
    }
  }
  return weights;
}

void gatherFromPackedTables(Graph& graph, const PassContext& /*context*/) {
  std::set<std::pair<WeightId, int64_t>> packed;
  forEachGraph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      for (const ValueId weights : weightsPackedByRow(node)) {
        if (const Constant* table = tableOf(each, weights)) {
          packed.emplace(weightIdOf(*table), table->dims()[0]);
        }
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

/// It makes the same request as the product does, so the two are given one copy.
Task planPackedGather(Context& context) {
  const int64_t rows = context.input(0).dims[0];
  const int64_t width = context.input(0).dims[1];
  const PanelLayout layout(context.settings(), {.depth = width}, rows);
  const PackedMatrices packed(context, layout,
                              {.values = {.input = 0, .depthStride = 1, .columnStride = width},
                               .matrixStride = rows * width});
  // Each element of a row lies in a cache line of its own.
  const Loop loop{.count = context.input(1).count(),
                  .bytesPerItem = static_cast<double>(width * kAlignment)};
  return [=, indexType = context.input(1).type](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t row = checkedPosition(indexAt(indexType, run.input(1), entry), rows);
        const int64_t panel = row / layout.panelWidth();
        const int64_t stride = layout.widthOf(panel);
        const float* source =
            reinterpret_cast<const float*>(packed.matrix(run) + layout.offsetOf(panel)) +
            (row - layout.firstColumn(panel));
        float* target = run.output<float>(0) + entry * width;
        for (int64_t step = 0; step < width; ++step) {
          target[step] = source[step * stride];
        }
      }
    });
  };
}

}  // namespace

void addPackedGathers(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFinal, gatherFromPackedTables);
  registry.define(kPackedGather,
                  {.inputs = {2}, .types = indexedTypes, .shapes = packedGatherShapes});
  registry.add(kPackedGather, {.plan = planPackedGather, .types = {kFloat32}});
}

}  // namespace linnet::cpu
