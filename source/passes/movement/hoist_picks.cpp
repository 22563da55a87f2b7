/// A pick is a Gather or Slice of one position of an axis, such as a classifier's first token.
#include <map>

#include "ops/graph_builder.h"
#include "ops/movement/slice.h"
#include "passes/movement/constant_lists.h"
#include "passes/movement/independent_axes.h"
#include "passes/movement_patterns.h"

namespace linnet::passes {
namespace {

/// What the readers of a value need: one position of `axis`, or without a pick all of it.
struct Need {
  const Node* pick = nullptr;
  int axis = 0;

  bool operator==(const Need&) const = default;
};

Need needOfPick(const Graph& graph, const Node& node) {
  const int rank = node.input(0) != kNoValue ? graph.rank(node.inputs[0]).value_or(0) : 0;
  if (rank < 2) {
    return {};
  }
  if (node.op == "Gather" && graph.rank(node.inputs[1]) == 0 &&
      graph.constant(node.inputs[1]) != nullptr) {
    return {&node, normalizeAxis(node.attributes.integer("axis", 0), rank)};
  }
  const auto slices = constantSlices(graph, node);
  if (!slices || slices->size() != 1) {
    return {};
  }
  const AxisSlice& slice = slices->front();
  const Dim size = (*graph.values[node.inputs[0]].shape)[slice.axis];
  const int64_t longest = size.known() ? size.value() : INT32_MAX;
  if (resolveSlice(longest, slice.start, slice.end, slice.step).count != 1) {
    return {};
  }
  return {&node, static_cast<int>(slice.axis)};
}

/// The axis stays, with a size of 1.
ValueId addPick(GraphBuilder& builder, ValueId whole, const Need& need) {
  const Node& pick = *need.pick;
  const ValueId axes = builder.integers({need.axis});
  builder.nameNodes(pick.name);
  if (pick.op == "Gather") {
    const Attributes attributes{{"axis", int64_t{need.axis}}};
    return builder.add("Unsqueeze",
                       {builder.add("Gather", {whole, pick.inputs[1]}, attributes), axes});
  }
  const ValueId typedAxes = builder.cast(axes, builder.type(pick.inputs[1]));
  return builder.add("Slice", {whole, pick.inputs[1], pick.inputs[2], typedAxes, pick.input(4)});
}

/// For each node that can compute just one position, what it then needs of each input.
using Narrowing = std::map<const Node*, std::vector<Need>>;

Narrowing findNarrowing(const Graph& graph, const OperatorRegistry& registry) {
  std::vector<std::optional<Need>> needs(graph.values.size());
  for (const ValueId output : graph.outputs) {
    needs[output] = Need();
  }
  Narrowing narrowing;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::vector<Need> ofInputs(node->inputs.size());
    const bool hasOneOutput = node->outputs.size() == 1 && node->outputs[0] != kNoValue;
    const Need need = hasOneOutput ? needs[node->outputs[0]].value_or(Need()) : Need();
    const std::optional<Integers> axes =
        need.pick != nullptr ? independentAxes(graph, registry, *node, need.axis) : std::nullopt;
    if (axes) {
      for (size_t input = 0; input < axes->size(); ++input) {
        if ((*axes)[input] != kReadsWhole) {
          ofInputs[input] = {need.pick, static_cast<int>((*axes)[input])};
        }
      }
      narrowing[&*node] = ofInputs;
    } else if (const Need picked = needOfPick(graph, *node); picked.pick != nullptr) {
      ofInputs[0] = picked;
    }
    for (size_t input = 0; input < ofInputs.size(); ++input) {
      if (const ValueId id = node->inputs[input]; id != kNoValue) {
        needs[id] =
            needs[id].value_or(ofInputs[input]) == ofInputs[input] ? ofInputs[input] : Need();
      }
    }
  }
  return narrowing;
}

/// A target for a Reshape that keeps the sizes up to `axis`, whatever they have become.
Integers targetKeeping(const SymbolicShape& output, int axis) {
  Integers target(output.size());
  for (int later = axis + 1; later < output.size(); ++later) {
    target[later] = output[later].value();
  }
  return target;
}

}  // namespace

void hoistPicks(Graph& graph, const OperatorRegistry& registry) {
  const Narrowing narrowing = findNarrowing(graph, registry);
  if (narrowing.empty()) {
    return;
  }
  GraphBuilder builder(graph, registry);
  std::map<ValueId, ValueId> narrowed;
  for (const Node& original : builder.takeNodes()) {
    Node node = original;
    if (const auto found = narrowing.find(&original); found != narrowing.end()) {
      const std::vector<Need>& needs = found->second;
      for (size_t input = 0; input < needs.size(); ++input) {
        ValueId& id = node.inputs[input];
        if (needs[input].pick != nullptr) {
          id = narrowed.contains(id) ? narrowed[id] : addPick(builder, id, needs[input]);
        }
      }
      if (node.op == "Reshape") {
        const SymbolicShape& output = *builder.value(node.outputs[0]).shape;
        node.inputs[1] = builder.integers(targetKeeping(output, needs[0].axis));
        node.attributes = {};
      }
      builder.nameNodes(node.name);
      narrowed[node.outputs[0]] = builder.add(node.op, node.inputs, node.attributes);
    } else if (narrowed.contains(node.input(0))) {
      // Only the pick itself reads a narrowed value without being narrowed.
      builder.nameNodes(node.name);
      ValueId picked = narrowed[node.inputs[0]];
      if (node.op == "Gather") {
        picked = builder.add("Squeeze", {picked, builder.integers({needOfPick(graph, node).axis})});
      }
      builder.replace(node.outputs[0], picked);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace linnet::passes
