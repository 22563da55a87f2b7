/// Computes only the one position of an axis that is read in the end.
///
/// Such a slice is a Gather or Slice of one position, as of a classifier's first token. The pass
/// first walks the graph backwards, and notes the nodes that treat each position apart from the
/// others and whose readers all need the same one. It then walks forwards, and moves the slice
/// in front of the earliest product among those nodes, so that the other rows are never computed.
#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/fusions/row_norms.h"
#include "backend/cpu/product/product_node.h"
#include "ops/graph_builder.h"
#include "ops/movement/slice.h"
#include "passes/movement/slices.h"

namespace linnet::cpu {
namespace {

constexpr int64_t kReadsWhole = -1;

/// Matches the axes of a node's inputs to one of its output. Each step notes what it matched, and
/// returns false if it cannot.
class AxisMatcher {
 public:
  AxisMatcher(const Graph& graph, const Node& node, int axis)
      : graph_(graph),
        node_(node),
        output_(*graph.values[node.outputs[0]].shape),
        axis_(axis),
        axes_(node.inputs.size(), kReadsWhole) {}

  std::optional<Integers> match(const OperatorRegistry& registry) {
    const bool matches = output_[axis_] != 1 && matchOperator(registry) &&
                         *std::max_element(axes_.begin(), axes_.end()) != kReadsWhole;
    return matches ? std::optional(axes_) : std::nullopt;
  }

 private:
  bool matchOperator(const OperatorRegistry& registry);
  bool matchReshape();
  bool matchQueries();

  const SymbolicShape& shapeOf(int input) const {
    return *graph_.values[node_.inputs[input]].shape;
  }

  bool matchAxis(int input, int64_t axis) {
    axes_[input] = axis;
    return shapeOf(input)[axis] == output_[axis_];
  }

  /// `fromEnd` is 1 for the last axis. An unknown size might be 1, so it must be the output's own.
  bool matchBroadcast(int input, int fromEnd) {
    const int axis = node_.input(input) != kNoValue ? shapeOf(input).size() - fromEnd : -1;
    return axis < 0 || shapeOf(input)[axis] == 1 || matchAxis(input, axis);
  }

  bool matchAllBroadcast() {
    for (int input = 0; input < std::ssize(axes_); ++input) {
      if (!matchBroadcast(input, output_.size() - axis_)) {
        return false;
      }
    }
    return true;
  }

  const Graph& graph_;
  const Node& node_;
  const SymbolicShape& output_;
  int axis_;
  Integers axes_;
};

bool AxisMatcher::matchOperator(const OperatorRegistry& registry) {
  const std::string_view op = node_.op;
  if (registry.at(op).elementwise) {
    return matchAllBroadcast();
  }
  if (op == "LayerNormalization" || op == "RMSNormalization" || op == kRowNorm) {
    return axis_ < normalizeAxis(node_.attributes.integer("axis", -1), output_.size()) &&
           matchAllBroadcast();
  }
  if ((op == "MatMul" && shapeOf(1).size() == 2) || op == kBlockMatMul || op == kHalfMatMul) {
    return axis_ + 1 < output_.size() && matchAxis(0, axis_) &&
           matchBroadcast(kProductAddend, output_.size() - axis_);
  }
  if (op == "Reshape") {
    return matchReshape();
  }
  return op == kFusedAttention && matchQueries();
}

bool AxisMatcher::matchReshape() {
  const SymbolicShape& input = shapeOf(0);
  const auto isPositive = [](const Dim& size) { return size.known() && size.value() > 0; };
  return axis_ < input.size() && input.slice(0, axis_) == output_.slice(0, axis_) &&
         std::all_of(output_.begin() + axis_ + 1, output_.end(), isPositive) && matchAxis(0, axis_);
}

bool AxisMatcher::matchQueries() {
  using Input = FusedAttentionInput;
  constexpr int64_t kQueryAxis = 2;
  constexpr int kMaskQueriesFromEnd = 2;
  const Attributes& attributes = node_.attributes;
  const HeadView view = HeadView::of(attributes, Input::kQuery, shapeOf(Input::kQuery));
  for (int input = Input::kFirstOperand; input < std::ssize(node_.inputs); ++input) {
    if (!matchBroadcast(input, kMaskQueriesFromEnd)) {
      return false;
    }
  }
  return attendedOrder(attributes)[axis_] == kQueryAxis && !attributes.flag("is_causal") &&
         view.tokenAxis != HeadView::kNoAxis && matchAxis(Input::kQuery, view.tokenAxis);
}

/// A matrix product or an attention, whose time goes with its number of rows.
bool multipliesRows(const Node& node) {
  return node.op == "MatMul" || multipliesNarrowWeights(node) || node.op == kFusedAttention;
}

/// Says whether a node with one output computes each position of `axis` apart from the others. If
/// so, it gives for each input the axis that runs along with it, or kReadsWhole. It gives nothing
/// for an axis of size 1, or for a Reshape whose later sizes are unknown.
std::optional<Integers> independentAxes(const Graph& graph, const OperatorRegistry& registry,
                                        const Node& node, int axis) {
  const auto hasRank = [&](ValueId id) { return id == kNoValue || graph.rank(id).has_value(); };
  if (node.inputs.empty() || !std::all_of(node.inputs.begin(), node.inputs.end(), hasRank)) {
    return std::nullopt;
  }
  return AxisMatcher(graph, node, axis).match(registry);
}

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
  const auto slices = passes::constantSlices(graph, node);
  if (!slices || slices->size() != 1) {
    return kWhole;
  }
  // Any Slice could move, so for an unknown size it is enough to ask what a long axis would give.
  const passes::AxisSlice& slice = slices->front();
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

  void rewrite();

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

void SliceHoister::rewrite() {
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

void hoistSlices(Graph& graph, const PassContext& context) {
  SliceHoister(graph, context.operators).rewrite();
}

}  // namespace

void addSliceHoisting(CreatorRegistry& registry) {
  registry.addPass(PassStage::kPatterns, hoistSlices);
}

}  // namespace linnet::cpu
