/// ShuffleNet joins two halves of its channels and then shuffles them, which exporters write as
///
///     Concat -> Reshape to [..., 2, C] -> Transpose to [..., C, 2] -> Reshape to [..., 2 * C]
///
/// With the channels last, that is one copy that takes an element from each half in turn.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/copy.h"
#include "graph/use_index.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

/// Two float32 inputs of one shape, alternating along the last axis.
constexpr std::string_view kInterleave = "Interleave";

void interleaveShapes(ShapeContext& context) {
  SymbolicShape output = context.shape(0);
  const SymbolicShape& second = context.shape(1, output.size());
  for (int axis = 0; axis < output.size(); ++axis) {
    output[axis] = unify(output[axis], second[axis], "sizes on an axis that is not joined");
  }
  output.back() = output.back() * 2;
  context.setShape(0, output);
}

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

void fuseChannelShuffles(Graph& graph, const PassContext& /*context*/) {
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

Task planInterleave(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const Operand& first = context.input(0);
  const kernels::InterleavedRows layout{.columns = first.dims.back(),
                                        .evenStride = first.rowStride,
                                        .oddStride = context.input(1).rowStride,
                                        .targetStride = context.output(0).rowStride};
  const Loop loop{.count = first.count() / layout.columns,
                  .bytesPerItem = 4 * sizeof(float) * static_cast<double>(layout.columns)};
  context.describe("copy");
  return [layout, loop, interleave = context.kernels().copy.interleave](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      interleave(layout, end - begin, run.input<float>(0) + begin * layout.evenStride,
                 run.input<float>(1) + begin * layout.oddStride,
                 run.output<float>(0) + begin * layout.targetStride);
    });
  };
}

}  // namespace

void addChannelShuffles(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseChannelShuffles);
  registry.define(kInterleave, {.inputs = {2}, .shapes = interleaveShapes});
  registry.add(kInterleave, {.plan = planInterleave, .types = {kFloat32}, .stridedRows = true});
}

}  // namespace linnet::cpu
