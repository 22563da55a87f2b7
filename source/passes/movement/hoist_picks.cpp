/// A pick is a Gather or Slice of one position of an axis, such as a classifier's first token.
#include <algorithm>
#include <map>
#include <utility>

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

  bool isWhole() const { return pick == nullptr; }
  bool operator==(const Need&) const = default;
};

constexpr Need kWhole;

Need needOfPick(const Graph& graph, const Node& node) {
  const int rank = node.input(0) != kNoValue ? graph.rank(node.inputs[0]).value_or(0) : 0;
  if (rank < 2) {
    return kWhole;
  }
  if (node.op == "Gather" && graph.rank(node.inputs[1]) == 0 &&
      graph.constant(node.inputs[1]) != nullptr) {
    return {&node, normalizeAxis(node.attributes.integer("axis", 0), rank)};
  }
  const auto slices = constantSlices(graph, node);
  if (!slices || slices->size() != 1) {
    return kWhole;
  }
  // Any Slice could move, so for an unknown size it is enough to ask what a long axis would give.
  const AxisSlice& slice = slices->front();
  const Dim size = (*graph.values[node.inputs[0]].shape)[slice.axis];
  const SliceRange range =
      resolveSlice(size.known() ? size.value() : INT32_MAX, slice.start, slice.end, slice.step);
  return range.count == 1 ? Need{&node, static_cast<int>(slice.axis)} : kWhole;
}

/// Readers that disagree need the whole value.
void addNeed(std::optional<Need>& soFar, const Need& need) {
  soFar = soFar.value_or(need) == need ? need : kWhole;
}

/// For each node that could compute just one position, what it would then need of each input.
/// The others have an empty list.
std::vector<std::vector<Need>> findNarrowNeeds(const Graph& graph, const std::vector<Node>& nodes,
                                               const OperatorRegistry& registry) {
  std::vector<std::optional<Need>> ofValues(graph.values.size());
  for (const ValueId output : graph.outputs) {
    ofValues[output] = kWhole;
  }
  std::vector<std::vector<Need>> ofNodes(nodes.size());
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    std::vector<Need> ofInputs(node.inputs.size());
    const bool hasOneOutput = node.outputs.size() == 1 && node.outputs[0] != kNoValue;
    const Need need = hasOneOutput ? ofValues[node.outputs[0]].value_or(kWhole) : kWhole;
    const std::optional<Integers> axes =
        need.isWhole() ? std::nullopt : independentAxes(graph, registry, node, need.axis);
    if (axes) {
      for (size_t input = 0; input < axes->size(); ++input) {
        const auto axis = static_cast<int>((*axes)[input]);
        ofInputs[input] = axis == kReadsWhole ? kWhole : Need{need.pick, axis};
      }
      ofNodes[index] = ofInputs;
    } else if (!ofInputs.empty()) {
      ofInputs[0] = needOfPick(graph, node);
    }
    for (size_t input = 0; input < ofInputs.size(); ++input) {
      if (node.inputs[input] != kNoValue) {
        addNeed(ofValues[node.inputs[input]], ofInputs[input]);
      }
    }
  }
  return ofNodes;
}

/// A narrowed value keeps its picked axis, with a size of 1.
class PickHoister {
 public:
  PickHoister(Graph& graph, const OperatorRegistry& registry) : builder_(graph, registry) {}

  void run();

 private:
  bool readsNarrowed(const Node& node) const;
  void narrow(Node node, const std::vector<Need>& needs);
  ValueId pickFrom(ValueId whole, const Need& need);
  void removePick(const Node& pick);

  GraphBuilder builder_;

  /// For each value that is no longer computed whole, what takes its place.
  std::map<ValueId, ValueId> narrowed_;

  /// The latest pick from each whole value, so that its readers do not each fold a copy.
  std::map<ValueId, std::pair<Need, ValueId>> picked_;
};

void PickHoister::run() {
  const std::vector<Node> nodes = builder_.takeNodes();
  const auto needs = findNarrowNeeds(builder_.graph(), nodes, builder_.registry());
  for (size_t index = 0; index < nodes.size(); ++index) {
    // Narrowing starts at a product. Before one it would save little, and could part a fusion.
    const Node& node = nodes[index];
    if (!needs[index].empty() && (multipliesRows(node) || readsNarrowed(node))) {
      narrow(node, needs[index]);
    } else if (readsNarrowed(node)) {
      removePick(node);
    } else {
      builder_.graph().nodes.push_back(node);
    }
  }
}

bool PickHoister::readsNarrowed(const Node& node) const {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return narrowed_.contains(id); });
}

void PickHoister::narrow(Node node, const std::vector<Need>& needs) {
  for (size_t input = 0; input < needs.size(); ++input) {
    ValueId& id = node.inputs[input];
    if (!needs[input].isWhole()) {
      id = narrowed_.contains(id) ? narrowed_[id] : pickFrom(id, needs[input]);
    }
  }
  if (node.op == "Reshape") {
    // Without allowzero, zeros copy the sizes up to the picked axis, whatever they have become.
    const SymbolicShape output = *builder_.value(node.outputs[0]).shape;
    Integers target(output.size(), 0);
    for (int axis = needs[0].axis + 1; axis < output.size(); ++axis) {
      target[axis] = output[axis].value();
    }
    node.inputs[1] = builder_.integers(target);
    node.attributes = {};
  }
  builder_.nameNodes(node.name);
  narrowed_[node.outputs[0]] = builder_.add(node.op, node.inputs, node.attributes);
}

ValueId PickHoister::pickFrom(ValueId whole, const Need& need) {
  auto& [latest, result] = picked_[whole];
  if (std::exchange(latest, need) == need) {
    return result;
  }
  const Node& pick = *need.pick;
  const ValueId axes = builder_.integers({need.axis});
  builder_.nameNodes(pick.name);
  if (pick.op == "Gather") {
    const ValueId row =
        builder_.add("Gather", {whole, pick.inputs[1]}, {{"axis", int64_t{need.axis}}});
    result = builder_.add("Unsqueeze", {row, axes});
  } else {
    const ValueId typed = builder_.cast(axes, builder_.type(pick.inputs[1]));
    result = builder_.add("Slice", {whole, pick.inputs[1], pick.inputs[2], typed, pick.input(4)});
  }
  return result;
}

void PickHoister::removePick(const Node& pick) {
  builder_.nameNodes(pick.name);
  ValueId result = narrowed_[pick.inputs[0]];
  if (pick.op == "Gather") {
    const int axis = needOfPick(builder_.graph(), pick).axis;
    result = builder_.add("Squeeze", {result, builder_.integers({axis})});
  }
  builder_.replace(pick.outputs[0], result);
}

}  // namespace

void hoistPicks(Graph& graph, const OperatorRegistry& registry) {
  PickHoister(graph, registry).run();
}

}  // namespace linnet::passes
