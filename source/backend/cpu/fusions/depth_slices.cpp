/// Multiplies one row by a large matrix that is not constant as a batch of slices of its depth, and
/// sums the results.
///
/// Each thread then reads whole rows of the matrix, in order. If an earlier node wrote the matrix,
/// those are the rows that the same thread wrote, while sharing out the columns would move half of
/// it between cores. A transposed matrix is read in order as it is.

#include <algorithm>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/matmul/matmul.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {
namespace {

/// Fixed, so that the sums have the same bits on any number of threads.
constexpr int64_t kSlices = 8;

/// The depth of each slice, or 0 for a node that is left whole.
int64_t sliceDepth(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastWeights = 256 << 10;
  constexpr int64_t kLeastDepth = 64;  // Keeps the partial sums to an eighth of the matrix.
  if (node.op != kFusedMatMul || node.inputs.size() != 2 || node.attributes.flag("transposed")) {
    return 0;
  }
  const Value& matrix = graph.values[node.inputs[kProductWeights]];
  const Dims dims = matrix.shape ? toConcrete(*matrix.shape).value_or(Dims()) : Dims();
  const bool fits = kFloatTypes.contains(matrix.type) && !matrix.constant && dims.size() == 2 &&
                    graph.values[node.inputs[0]].shape == SymbolicShape{1, dims[0]} &&
                    dims[0] % kSlices == 0 && dims[0] >= kLeastDepth &&
                    elementCount(dims) >= kLeastWeights;
  return fits ? dims[0] / kSlices : 0;
}

void sliceDepths(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.nodes,
                           [&](const Node& node) { return sliceDepth(graph, node) > 0; })) {
    return;
  }
  GraphBuilder builder(graph, context.operators);
  const auto sliced = [&](ValueId matrix, int64_t rows) {
    return builder.add("Reshape", {matrix, builder.integers({kSlices, rows, -1})});
  };
  for (Node& node : builder.takeNodes()) {
    const int64_t depth = sliceDepth(graph, node);
    if (depth == 0) {
      builder.keep(std::move(node));
      continue;
    }
    builder.nameNodes(node.name);
    const ValueId parts = builder.add(
        kFusedMatMul, {sliced(node.inputs[0], 1), sliced(node.inputs[kProductWeights], depth)});
    builder.replace(node.outputs[0], builder.add("ReduceSum", {parts, builder.integers({0})},
                                                 {{"keepdims", int64_t{0}}}));
  }
}

}  // namespace

void addDepthSlices(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, sliceDepths);
}

}  // namespace linnet::cpu
