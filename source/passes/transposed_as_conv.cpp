#include "passes/transposed_as_conv.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/conv/conv_transpose.h"
#include "ops/graph_builder.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/movement/reshape.h"

namespace linnet::passes {
namespace {

ValueId listOf(GraphBuilder& builder, const Dims& values) {
  return builder.integers(Integers(values.begin(), values.end()));
}

ValueId reshaped(GraphBuilder& builder, ValueId id, const Dims& sizes) {
  return builder.add("Reshape", {id, listOf(builder, sizes)});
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

/// A ConvTranspose whose weights are constant.
struct Transposed {
  const Node& node;
  Dims weights;
  Window window;
  Dims cutAfter;  ///< From the end of the whole result: the padding, less `output_padding`.

  int rank() const { return weights.size() - 2; }
  int64_t kernel(int axis) const { return weights[2 + axis]; }
};

/// Whether one of unit stride is known to make its map so much larger that a Conv would mostly
/// multiply padding. A generator's first layer has a single pixel.
bool isMostlyPadding(const Value& input, const Transposed& layer) {
  constexpr double kMostGrowth = 2;
  double growth = 1;
  for (int axis = 0; input.shape && axis < layer.rank(); ++axis) {
    if (const Dim side = (*input.shape)[2 + axis]; side.known() && side.value() > 0) {
      const double added = static_cast<double>(layer.kernel(axis) - 1) *
                               static_cast<double>(layer.window.dilations[axis]) -
                           static_cast<double>(layer.window.padsBefore[axis]) -
                           static_cast<double>(layer.cutAfter[axis]);
      growth *= 1 + added / static_cast<double>(side.value());
    }
  }
  return growth > kMostGrowth;
}

/// Whether a strided one can be computed by its phases, and is faster so.
bool suitsPhases(const Value& input, const Transposed& layer) {
  // Those to a few channels have kernels that suit them better.
  constexpr int64_t kFewChannels = 4;
  // Along several axes, the phases must be copied into place, and may have a border of pixels too
  // many. A shallow filter or a small map would not repay that.
  constexpr int64_t kLeastInputs = 32;
  constexpr int64_t kLeastSide = 12;
  const auto& [node, weights, window, cutAfter] = layer;
  const int rank = layer.rank();
  for (int axis = 0; axis < rank; ++axis) {
    const Dim side = input.shape ? (*input.shape)[2 + axis] : Dim(kLeastSide);
    if (layer.kernel(axis) < window.strides[axis] || window.dilations[axis] > 1 ||
        (rank > 1 && side.known() && side.value() < kLeastSide)) {
      return false;
    }
  }
  const bool overlaps = weights.slice(2, weights.size()) != window.strides;
  return weights[1] > kFewChannels && node.attributes.integer("group", 1) == 1 &&
         (rank == 1 || (rank <= 3 && overlaps && weights[0] >= kLeastInputs));
}

/// Puts the phases of a Conv's result in their places, and cuts so many pixels off each end.
ValueId joinPhases(GraphBuilder& builder, ValueId phases, const Transposed& layer,
                   const Dims& before, const Dims& after) {
  const int rank = layer.rank();
  ValueId result = interleavePhases(builder, builder.transpose(phases, toChannelsLast(rank + 2)),
                                    layer.window.strides, layer.weights[1]);
  Dims ends;
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    ends.pushBack(after[axis] > 0 ? -after[axis] : INT64_MAX);
    axes.pushBack(1 + axis);
  }
  result = builder.add(
      "Slice", {result, listOf(builder, before), listOf(builder, ends), listOf(builder, axes)});
  return builder.transpose(result, toChannelsFirst(rank + 2));
}

/// For a kernel that is a multiple of the stride, so that all phases have as many taps.
ValueId addOneConv(GraphBuilder& builder, const Transposed& layer) {
  const auto& [node, weights, window, cutAfter] = layer;
  const int rank = layer.rank();
  const int64_t phases = elementCount(window.strides);

  // A Conv without phases cuts the ends off its result by padding less.
  Integers pads(size_t{2} * rank);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t full = (layer.kernel(axis) / window.strides[axis] - 1) * window.dilations[axis];
    pads[axis] = full - (phases > 1 ? 0 : window.padsBefore[axis]);
    pads[rank + axis] = full - (phases > 1 ? 0 : cutAfter[axis]);
    // An empty result is valid here, but not in a Conv.
    if (cutAfter[axis] < 0 || pads[axis] + pads[rank + axis] < full || full > INT32_MAX) {
      return kNoValue;
    }
  }
  if (std::ranges::min(pads) < 0) {
    return kNoValue;
  }

  const int64_t groups = node.attributes.integer("group", 1);
  std::vector inputs{node.inputs[0],
                     convWeightsOf(builder, node.inputs[1], weights, groups, window.strides)};
  if (node.input(2) != kNoValue) {
    inputs.push_back(builder.add("Tile", {node.inputs[2], builder.integers({phases})}));
  }
  Attributes attributes = chosenAttributes(node, {"dilations", "group"});
  attributes.set("pads", pads);
  const ValueId result = builder.add("Conv", inputs, attributes);
  return phases > 1 ? joinPhases(builder, result, layer, window.padsBefore, cutAfter) : result;
}

/// For any other kernel. Filling the shorter phases up with zeros would add work, and would turn
/// an infinite input into NaNs. Phases are counted from the first pixel that is not cut off.
ValueId addConvForEachPhase(GraphBuilder& builder, const Transposed& layer) {
  constexpr int64_t kMostPhases = 9;
  const auto& [node, weights, window, cutAfter] = layer;
  const int rank = layer.rank();
  Dims growth;  // How many more pixels a phase has than the input.
  Dims surplus;
  Dims steps;
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t more = layer.kernel(axis) - stride - window.padsBefore[axis] - cutAfter[axis];
    if (more <= -stride || window.padsBefore[axis] > layer.kernel(axis) - stride) {
      return kNoValue;
    }
    growth.pushBack(ceilDivide(more, stride));
    surplus.pushBack(growth.back() * stride - more);
    steps.pushBack(-stride);
    axes.pushBack(2 + axis);
  }
  if (rank == 1 || elementCount(window.strides) > kMostPhases) {
    return kNoValue;
  }

  Integers swap = firstAxes(rank + 2);
  std::swap(swap[0], swap[1]);
  std::vector<ValueId> results;
  Dims phase(rank, 0);
  do {
    Dims lastTaps;
    Integers pads(size_t{2} * rank);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t stride = window.strides[axis];
      const int64_t reach = phase[axis] + window.padsBefore[axis];
      pads[axis] = (layer.kernel(axis) - 1 - reach) / stride;
      pads[rank + axis] = growth[axis] + reach / stride;
      lastTaps.pushBack(reach + pads[axis] * stride);
    }
    const ValueId taps = builder.add(
        "Slice", {node.inputs[1], listOf(builder, lastTaps), listOf(builder, Dims(rank, INT64_MIN)),
                  listOf(builder, axes), listOf(builder, steps)});
    results.push_back(builder.add(
        "Conv", {node.inputs[0], builder.transpose(taps, swap), node.input(2)}, {{"pads", pads}}));
  } while (advance(phase, window.strides));
  return joinPhases(builder, builder.add("Concat", results, {{"axis", int64_t{1}}}), layer,
                    Dims(rank, 0), surplus);
}

/// Returns the result, or kNoValue if the node is better left as it is.
ValueId rewriteAsConv(GraphBuilder& builder, const Node& node) {
  const Constant* weights = builder.graph().constant(node.inputs[1]);
  if (weights == nullptr || weights->type() != kFloat32 || weights->count() == 0 ||
      node.attributes.has("output_shape") || padsAutomatically(node.attributes)) {
    return kNoValue;
  }
  const int rank = weights->dims().size() - 2;
  Transposed layer{node, weights->dims(), Window(node.attributes, rank),
                   Dims(node.attributes.integers("output_padding"))};
  layer.cutAfter.resize(rank, 0);
  bool hasEqualPhases = true;
  for (int axis = 0; axis < rank; ++axis) {
    layer.cutAfter[axis] = layer.window.padsAfter[axis] - layer.cutAfter[axis];
    hasEqualPhases = hasEqualPhases && layer.kernel(axis) % layer.window.strides[axis] == 0;
  }
  // Depthwise ones have kernels of their own.
  const bool isDepthwise = layer.weights[0] == node.attributes.integer("group", 1);
  const bool isStrided = layer.window.strides != Dims(rank, 1);
  const Value& input = builder.value(node.inputs[0]);
  if (isDepthwise || (isStrided ? !suitsPhases(input, layer) : isMostlyPadding(input, layer)) ||
      !holdsOnlyFinite(*weights)) {
    return kNoValue;
  }
  return hasEqualPhases ? addOneConv(builder, layer) : addConvForEachPhase(builder, layer);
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
