#include "passes/movement/independent_axes.h"

#include <algorithm>

#include "ops/attention/attention.h"
#include "ops/attention/head_view.h"
#include "ops/conv/linear_operators.h"
#include "ops/elementwise/arithmetic_operators.h"
#include "ops/quantized/quantized_operators.h"

namespace linnet::passes {
namespace {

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
  if ((op == "MatMul" && shapeOf(1).size() == 2) || op == kBlockMatMul) {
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
  return attendedOrder(attributes)[axis_] == kQueryAxis && !attributes.flag("is_causal") &&
         view.tokenAxis != HeadView::kNoAxis && matchAxis(Input::kQuery, view.tokenAxis) &&
         matchBroadcast(Input::kBias, kMaskQueriesFromEnd) &&
         matchBroadcast(Input::kSelector, kMaskQueriesFromEnd);
}

}  // namespace

bool multipliesRows(const Node& node) {
  return node.op == "MatMul" || node.op == kBlockMatMul || node.op == kFusedAttention;
}

std::optional<Integers> independentAxes(const Graph& graph, const OperatorRegistry& registry,
                                        const Node& node, int axis) {
  const auto hasRank = [&](ValueId id) { return id == kNoValue || graph.rank(id).has_value(); };
  if (node.inputs.empty() || !std::all_of(node.inputs.begin(), node.inputs.end(), hasRank)) {
    return std::nullopt;
  }
  return AxisMatcher(graph, node, axis).match(registry);
}

}  // namespace linnet::passes
