#include "passes/transposed_as_conv.h"

#include <algorithm>

#include "ops/conv/conv_transpose.h"
#include "ops/graph_builder.h"
#include "ops/lowering_steps.h"
#include "ops/movement/reshape.h"

namespace linnet::passes {
namespace {

ValueId reshaped(GraphBuilder& builder, ValueId id, const Dims& sizes) {
  return builder.add("Reshape", {id, builder.integers(Integers(sizes.begin(), sizes.end()))});
}

/// From [input][output][tap] to [phase and output][input][reversed tap of the phase].
ValueId convWeightsOf(GraphBuilder& builder, ValueId weights, const Dims& dims, int64_t groups,
                      const Dims& strides) {
  const Dims kernel = dims.slice(2, dims.size());
  const int64_t inputs = dims[0] / groups;
  Dims result{-1, inputs};
  for (int axis = 0; axis < kernel.size(); ++axis) {
    result.pushBack(kernel[axis] / strides[axis]);
  }
  const Dims phaseKernel = result.slice(2, result.size());
  const int64_t phaseTaps = elementCount(phaseKernel);
  Integers order(elementCount(kernel));
  for (int64_t index = 0; index < std::ssize(order); ++index) {
    const Dims phase = unflatten(index / phaseTaps, strides);
    const Dims tap = unflatten(phaseTaps - 1 - index % phaseTaps, phaseKernel);
    for (int axis = 0; axis < kernel.size(); ++axis) {
      order[index] = order[index] * kernel[axis] + tap[axis] * strides[axis] + phase[axis];
    }
  }
  weights = reshaped(builder, weights, {-1, std::ssize(order)});
  weights = builder.add("Gather", {weights, builder.integers(order)}, {{"axis", int64_t{1}}});
  weights = reshaped(builder, weights, {groups, inputs, dims[1], -1, phaseTaps});
  return reshaped(builder, builder.transpose(weights, {0, 3, 2, 1, 4}), result);
}

/// From [N, pixels..., phases and channels] to [N, pixels and their phases..., channels].
ValueId interleavePhases(GraphBuilder& builder, ValueId id, const Dims& strides, int64_t channels) {
  const int rank = strides.size();
  if (rank == 1) {
    return builder.add("Reshape", {id, builder.integers({0, -1, channels})}, cancellingCopies());
  }
  Integers factors{1};
  factors.insert(factors.end(), strides.begin(), strides.end());
  ValueId shape = builder.add("Shape", {id}, {{"end", int64_t{-1}}});
  shape = builder.add("Mul", {shape, builder.integers(factors)});
  shape = builder.add("Concat", {shape, builder.integers({channels})}, {{"axis", int64_t{0}}});

  // The phases of the last axis are where they belong already.
  Dims split(rank + 1, 0);
  Integers order{0};
  for (int axis = 0; axis < rank; ++axis) {
    split.pushBack(strides[axis] * (axis + 1 == rank ? channels : 1));
    order.insert(order.end(), {1 + axis, 1 + rank + axis});
  }
  id = builder.transpose(reshaped(builder, id, split), order);
  return builder.add("Reshape", {id, shape}, {{"allowzero", int64_t{1}}});
}

/// Whether a strided one can be a Conv of its phases, and is faster so.
bool suitsPhases(const Value& input, const Dims& weights, const Window& window) {
  // Those to a few channels have kernels that suit them better.
  constexpr int64_t kFewChannels = 4;
  // Along several axes, the phases must be copied into place, and the Conv computes a border of
  // pixels too many. A shallow filter or a small map would not repay that.
  constexpr int64_t kLeastInputs = 32;
  constexpr int64_t kLeastSide = 12;
  const int rank = window.strides.size();
  for (int axis = 0; axis < rank; ++axis) {
    const Dim side = input.shape ? (*input.shape)[2 + axis] : Dim(kLeastSide);
    if (weights[2 + axis] % window.strides[axis] != 0 || window.dilations[axis] > 1 ||
        (rank > 1 && side.known() && side.value() < kLeastSide)) {
      return false;
    }
  }
  const bool overlaps = weights.slice(2, weights.size()) != window.strides;
  return weights[1] > kFewChannels &&
         (rank == 1 || (rank <= 3 && overlaps && weights[0] >= kLeastInputs));
}

/// Returns the result, or kNoValue if the node is better left as it is.
ValueId rewriteAsConv(GraphBuilder& builder, const Node& node) {
  const Constant* weights = builder.graph().constant(node.inputs[1]);
  if (weights == nullptr || weights->type() != kFloat32 || weights->count() == 0 ||
      node.attributes.has("output_shape") || padsAutomatically(node.attributes)) {
    return kNoValue;
  }
  const Dims dims = weights->dims();
  const int rank = dims.size() - 2;
  const Window window(node.attributes, rank);
  const int64_t groups = node.attributes.integer("group", 1);
  const bool hasPhases = window.strides != Dims(rank, 1);
  // Depthwise ones have kernels of their own.
  if (dims[0] == groups ||
      (hasPhases && (groups > 1 || !suitsPhases(builder.value(node.inputs[0]), dims, window)))) {
    return kNoValue;
  }

  // A Conv without phases cuts the ends off its result by padding less.
  Dims added(node.attributes.integers("output_padding"));
  added.resize(rank, 0);
  Integers pads(size_t{2} * rank);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t full = (dims[2 + axis] / window.strides[axis] - 1) * window.dilations[axis];
    pads[axis] = full - (hasPhases ? 0 : window.padsBefore[axis]);
    pads[rank + axis] = full - (hasPhases ? 0 : window.padsAfter[axis] - added[axis]);
    // An empty result is valid here, but not in a Conv.
    if (added[axis] > window.padsAfter[axis] || pads[axis] + pads[rank + axis] < full ||
        full > INT32_MAX) {
      return kNoValue;
    }
  }
  if (std::ranges::min(pads) < 0 || !holdsOnlyFinite(*weights)) {
    return kNoValue;
  }

  std::vector inputs{node.inputs[0],
                     convWeightsOf(builder, node.inputs[1], dims, groups, window.strides)};
  if (node.input(2) != kNoValue) {
    inputs.push_back(
        builder.add("Tile", {node.inputs[2], builder.integers({elementCount(window.strides)})}));
  }
  Attributes attributes = chosenAttributes(node, {"dilations", "group"});
  attributes.set("pads", pads);
  ValueId result = builder.add("Conv", inputs, attributes);
  if (!hasPhases) {
    return result;
  }
  result = interleavePhases(builder, builder.transpose(result, toChannelsLast(rank + 2)),
                            window.strides, dims[1]);
  Integers starts;
  Integers ends;
  Integers axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t cut = window.padsAfter[axis] - added[axis];
    starts.push_back(window.padsBefore[axis]);
    ends.push_back(cut > 0 ? -cut : INT64_MAX);
    axes.push_back(1 + axis);
  }
  result = builder.add(
      "Slice", {result, builder.integers(starts), builder.integers(ends), builder.integers(axes)});
  return builder.transpose(result, toChannelsFirst(rank + 2));
}

}  // namespace

void rewriteTransposedConvs(Graph& graph, const OperatorRegistry& registry) {
  if (std::ranges::count(graph.nodes, "ConvTranspose", &Node::op) == 0) {
    return;
  }
  GraphBuilder builder(graph, registry);
  for (Node& node : builder.takeNodes()) {
    builder.nameNodes(node.name);
    const ValueId result = node.op == "ConvTranspose" ? rewriteAsConv(builder, node) : kNoValue;
    if (result != kNoValue) {
      builder.replace(node.outputs[0], result);
    } else {
      builder.keep(std::move(node));
    }
  }
}

}  // namespace linnet::passes
