/// A classifier often reads one token of the last layer's output, by a Gather or a Slice of one
/// position. Both are called a slice here. Wherever the nodes before it treat each token apart from
/// the others, the slice can move ahead of them, and the other tokens are never computed.
///
/// The pass walks the graph twice. Going backwards, it works out what is needed of each value: one
/// position if all its readers want that same one, and otherwise the whole. Going forwards, it
/// narrows each matrix product that need compute only one position, by slicing its inputs, and then
/// every node after it, up to the original slice, which goes. Keys and values of an attention stay
/// whole, since the one query reads them all.
#include <algorithm>
#include <map>
#include <utility>

#include "ops/graph_builder.h"
#include "ops/movement/slice.h"
#include "passes/movement/independent_axes.h"
#include "passes/movement/simplify_movement.h"
#include "passes/movement/slices.h"

namespace linnet::passes {
namespace {

/// What the readers of a value need: one position of `axis`, or without a slice all of it.
struct Need {
  const Node* slice = nullptr;
  int axis = 0;

  bool isWhole() const { return slice == nullptr; }
  bool operator==(const Need&) const = default;
};

constexpr Need kWhole;

Need needOfSlice(const Graph& graph, const Node& node) {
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
        ofInputs[input] = axis == kReadsWhole ? kWhole : Need{need.slice, axis};
      }
      ofNodes[index] = ofInputs;
    } else if (!ofInputs.empty()) {
      ofInputs[0] = needOfSlice(graph, node);
    }
    for (size_t input = 0; input < ofInputs.size(); ++input) {
      if (node.inputs[input] != kNoValue) {
        addNeed(ofValues[node.inputs[input]], ofInputs[input]);
      }
    }
  }
  return ofNodes;
}

/// A narrowed value keeps its sliced axis, with a size of 1.
class SliceHoister {
 public:
  SliceHoister(Graph& graph, const OperatorRegistry& registry) : builder_(graph, registry) {}

  void run();

 private:
  bool readsNarrowed(const Node& node) const;
  void narrow(Node node, const std::vector<Need>& needs);
  ValueId sliceFrom(ValueId whole, const Need& need);
  void removeSlice(const Node& slice);

  GraphBuilder builder_;

  /// For each value that is no longer computed whole, what takes its place.
  std::map<ValueId, ValueId> narrowed_;

  /// The latest slice from each whole value, so that its readers do not each fold a copy.
  std::map<ValueId, std::pair<Need, ValueId>> sliced_;
};

void SliceHoister::run() {
  const std::vector<Node> nodes = builder_.takeNodes();
  const auto needs = findNarrowNeeds(builder_.graph(), nodes, builder_.registry());
  for (size_t index = 0; index < nodes.size(); ++index) {
    // Narrowing starts at a product. Before one it would save little, and could part a fusion.
    const Node& node = nodes[index];
    if (!needs[index].empty() && (multipliesRows(node) || readsNarrowed(node))) {
      narrow(node, needs[index]);
    } else if (readsNarrowed(node)) {
      removeSlice(node);
    } else {
      builder_.graph().nodes.push_back(node);
    }
  }
}

bool SliceHoister::readsNarrowed(const Node& node) const {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return narrowed_.contains(id); });
}

void SliceHoister::narrow(Node node, const std::vector<Need>& needs) {
  for (size_t input = 0; input < needs.size(); ++input) {
    ValueId& id = node.inputs[input];
    if (!needs[input].isWhole()) {
      id = narrowed_.contains(id) ? narrowed_[id] : sliceFrom(id, needs[input]);
    }
  }
  if (node.op == "Reshape") {
    // Without allowzero, zeros copy the sizes up to the sliced axis, whatever they have become.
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

ValueId SliceHoister::sliceFrom(ValueId whole, const Need& need) {
  auto& [latest, result] = sliced_[whole];
  if (std::exchange(latest, need) == need) {
    return result;
  }
  const Node& slice = *need.slice;
  const ValueId axes = builder_.integers({need.axis});
  builder_.nameNodes(slice.name);
  if (slice.op == "Gather") {
    const ValueId row =
        builder_.add("Gather", {whole, slice.inputs[1]}, {{"axis", int64_t{need.axis}}});
    result = builder_.add("Unsqueeze", {row, axes});
  } else {
    const ValueId typed = builder_.cast(axes, builder_.type(slice.inputs[1]));
    result =
        builder_.add("Slice", {whole, slice.inputs[1], slice.inputs[2], typed, slice.input(4)});
  }
  return result;
}

void SliceHoister::removeSlice(const Node& slice) {
  builder_.nameNodes(slice.name);
  ValueId result = narrowed_[slice.inputs[0]];
  if (slice.op == "Gather") {
    const int axis = needOfSlice(builder_.graph(), slice).axis;
    result = builder_.add("Squeeze", {result, builder_.integers({axis})});
  }
  builder_.replace(slice.outputs[0], result);
}

}  // namespace

void hoistSlices(Graph& graph, const OperatorRegistry& registry) {
  SliceHoister(graph, registry).run();
}

}  // namespace linnet::passes
