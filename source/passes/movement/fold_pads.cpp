#include "passes/movement/fold_pads.h"

#include <limits>
#include <optional>

#include "graph/use_index.h"
#include "ops/conv/window.h"
#include "ops/integer_lists.h"
#include "ops/movement/pad.h"

namespace linnet::passes {
namespace {

std::optional<WindowUse> windowUseOf(const Node& node) {
  if (node.op == "Conv") {
    return WindowUse::kWeightedSum;
  }
  if (node.op == "LpPool") {
    return WindowUse::kSum;
  }
  if (node.op == "AveragePool") {
    return WindowUse::kAverage;
  }
  if (node.op == "MaxPool" && node.output(1) == kNoValue) {
    return WindowUse::kMax;
  }
  return std::nullopt;
}

/// Whether the value that a Pad adds acts as the operator's own padding does.
bool padsNeutrally(const Graph& graph, const UseIndex& uses, const Node& pad, WindowUse use) {
  const Constant* given = graph.constant(pad.input(2));
  if (padModeOf(pad.attributes) != PadMode::kConstant ||
      (pad.input(2) != kNoValue && given == nullptr)) {
    return false;
  }
  const double value = given != nullptr && given->count() > 0 ? given->real(0) : 0;
  if (use != WindowUse::kMax) {
    return value == 0;
  }
  return value == -std::numeric_limits<double>::infinity() ||
         (value <= 0 && uses.producer(pad.inputs[0], "Relu") != nullptr);
}

/// The node's `pads` with the amounts added, unless that would change its result.
std::optional<Integers> widenedPads(const Node& node, WindowUse use, PadAmounts amounts,
                                    bool channelsLast) {
  for (const int axis : {channelsLast ? amounts.before.size() - 1 : 1, 0}) {
    if (amounts.before[axis] != 0 || amounts.after[axis] != 0) {
      return std::nullopt;
    }
    amounts.before.erase(axis);
    amounts.after.erase(axis);
  }
  const int rank = amounts.before.size();
  const Window window(node.attributes, rank);
  const bool hasPadding = window.padsBefore != Dims(rank, 0) || window.padsAfter != Dims(rank, 0);
  if (window.ceilMode || window.padding == Window::Padding::kSameUpper ||
      window.padding == Window::Padding::kSameLower ||
      (use == WindowUse::kAverage && hasPadding && !node.attributes.flag("count_include_pad"))) {
    return std::nullopt;
  }
  Integers pads(size_t{2} * rank);
  for (int entry = 0; entry < 2 * rank; ++entry) {
    const int axis = entry % rank;
    const int64_t added = (entry < rank ? amounts.before : amounts.after)[axis];
    if (added < 0 || added > std::numeric_limits<int16_t>::max()) {
      return std::nullopt;
    }
    pads[entry] = added + (entry < rank ? window.padsBefore : window.padsAfter)[axis];
    // A pool's window must never hold padding alone.
    if (use != WindowUse::kWeightedSum &&
        (window.dilations[axis] != 1 ||
         pads[entry] >= node.attributes.integers("kernel_shape")[axis])) {
      return std::nullopt;
    }
    // Nor may it if the input turns out to be empty, where the padding's value would be the
    // maximum.
    if (use == WindowUse::kMax && entry >= rank &&
        pads[axis] + pads[entry] >= node.attributes.integers("kernel_shape")[axis]) {
      return std::nullopt;
    }
  }
  return pads;
}

}  // namespace

std::optional<PadAmounts> constantPadAmounts(const Graph& graph, const Node& pad) {
  if (!graph.rank(pad.inputs[0]) || !graph.rank(pad.outputs[0])) {
    return std::nullopt;
  }
  const int rank = graph.values[pad.inputs[0]].shape->size();
  const std::optional<Integers> listed = constantList(graph, pad.inputs[1]);
  const std::optional<Integers> axes = constantList(graph, pad.input(3), firstAxes(rank));
  if (!listed || !axes) {
    return std::nullopt;
  }
  PadAmounts amounts{Dims(rank, 0), Dims(rank, 0)};
  for (size_t entry = 0; entry < axes->size(); ++entry) {
    const int axis = normalizeAxis((*axes)[entry], rank);
    amounts.before[axis] = (*listed)[entry];
    amounts.after[axis] = (*listed)[axes->size() + entry];
  }
  return amounts;
}

void foldPad(const Graph& graph, const UseIndex& uses, Node& node, WindowUse use,
             bool channelsLast) {
  const Node* pad = uses.producer(node.inputs[0], "Pad");
  if (pad == nullptr || !graph.rank(node.outputs[0]) || !padsNeutrally(graph, uses, *pad, use)) {
    return;
  }
  const std::optional<PadAmounts> amounts = constantPadAmounts(graph, *pad);
  if (!amounts || elementCount(*graph.values[pad->inputs[0]].shape) == 0) {
    return;
  }
  if (const std::optional<Integers> pads = widenedPads(node, use, *amounts, channelsLast)) {
    node.inputs[0] = pad->inputs[0];
    node.attributes.erase("auto_pad");
    node.attributes.set("pads", *pads);
    if (use == WindowUse::kAverage) {
      node.attributes.set("count_include_pad", int64_t{1});
    }
  }
}

void foldPads(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (const std::optional<WindowUse> use = windowUseOf(node)) {
      foldPad(graph, uses, node, *use, /*channelsLast=*/false);
    }
  }
}

}  // namespace linnet::passes
