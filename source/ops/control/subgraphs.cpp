#include "ops/control/subgraphs.h"

#include <array>

#include "ops/inference.h"

namespace linnet {
namespace {

constexpr std::array<std::string_view, 2> kBranchNames = {"then_branch", "else_branch"};
constexpr std::array<std::string_view, 1> kBodyNames = {"body"};

/// A Loop's body begins with the iteration number and the condition.
constexpr int kLoopCounters = 2;

/// What a body is taken to preserve of its states, from most to least.
enum class Invariant { kShape, kRank, kType };

/// Each guess infers the whole subgraph, so guessing at every depth would take exponential time.
class NestingLevel {
 public:
  NestingLevel() { ++depth(); }
  NestingLevel(const NestingLevel&) = delete;
  ~NestingLevel() { --depth(); }

  static bool mayGuess() { return depth() <= kDeepestGuess; }

 private:
  static constexpr int kDeepestGuess = 4;

  static int& depth() {
    thread_local int value = 0;
    return value;
  }
};

ValueFacts& inputFacts(Graph& graph, int index) {
  return graph.values[graph.inputs[index]];
}

ScanAxis scanAxis(const Node& node, const char* axesName, const char* directionsName,
                  size_t index) {
  const std::span<const int64_t> axes = node.attributes.integers(axesName);
  const std::span<const int64_t> directions = node.attributes.integers(directionsName);
  require(axes.empty() || index < axes.size(), axesName, " is too short");
  require(directions.empty() || index < directions.size(), directionsName, " is too short");
  const int64_t direction = directions.empty() ? 0 : directions[index];
  require(direction == 0 || direction == 1, directionsName, " has the entry ", direction,
          "; expected 0 or 1");
  return {axes.empty() ? 0 : axes[index], direction == 1};
}

/// Old exporters declare the counters as lists of one.
void setCounterFacts(ValueFacts& facts, DataType type) {
  const bool isList = facts.shape && facts.shape->size() == 1;
  facts = {type, isList ? SymbolicShape{1} : SymbolicShape()};
}

void bindIterationInputs(Graph& body, const ShapeContext& context, Invariant invariant) {
  const IterationLayout layout = iterationLayout(context.node());
  if (layout.firstState == kLoopCounters) {
    setCounterFacts(inputFacts(body, 0), kInt64);
    setCounterFacts(inputFacts(body, 1), kBool);
  }
  for (int index = layout.firstState; index < layout.firstState + layout.states; ++index) {
    ValueFacts& state = inputFacts(body, index);
    state = {context.type(index), context.facts(index).shape};
    if (invariant == Invariant::kType) {
      state.shape.reset();
    } else if (invariant == Invariant::kRank && state.shape) {
      state.shape = unknownShape(state.shape->size());
    }
  }
  for (int scanned = 0; scanned < layout.scanInputs; ++scanned) {
    const int index = layout.states + scanned;
    ValueFacts& slice = inputFacts(body, index);
    slice = {context.type(index), context.facts(index).shape};
    if (slice.shape) {
      const int64_t axis = scanInputAxis(context.node(), scanned).axis;
      slice.shape->erase(normalizeAxis(axis, slice.shape->size()));
    }
  }
}

void bindInputs(Graph& subgraph, const ShapeContext& context, Invariant invariant) {
  const int outerCount = outerInputCount(context.node());
  const int ownCount = static_cast<int>(subgraph.inputs.size()) - outerCount;
  if (context.node().op == "If") {
    require(ownCount == 0, "a branch has ", ownCount, " inputs of its own; expected none");
  } else {
    bindIterationInputs(subgraph, context, invariant);
  }
  for (int outer = 0; outer < outerCount; ++outer) {
    inputFacts(subgraph, ownCount + outer) =
        context.facts(context.inputCount() - outerCount + outer);
  }
}

bool statesHold(Graph& body, const Node& node, Invariant invariant) {
  if (node.op == "If") {
    return true;
  }
  const IterationLayout layout = iterationLayout(node);
  for (int state = 0; state < layout.states; ++state) {
    const ValueFacts& before = inputFacts(body, layout.firstState + state);
    const ValueFacts& after = body.values[body.outputs[layout.firstStateResult + state]];
    require(before.type == after.type, "the body turns state ", state, " from ", before.type,
            " into ", after.type);
    if (before.shape && (!after.shape || after.shape->size() != before.shape->size() ||
                         (invariant == Invariant::kShape && *after.shape != *before.shape))) {
      return false;
    }
  }
  return true;
}

/// False if the subgraph does not keep the invariant, or cannot take the shapes that it implies.
bool inferAssuming(Graph& subgraph, const ShapeContext& context, Invariant invariant) {
  bindInputs(subgraph, context, invariant);
  try {
    inferGraph(subgraph, context.registry());
  } catch (const Failure&) {
    return false;
  }
  return statesHold(subgraph, context.node(), invariant);
}

}  // namespace

bool isControlFlow(const Node& node) {
  const std::string_view op = node.op;
  return op == "If" || op == "Loop" || op == "Scan";
}

std::span<const std::string_view> subgraphNames(const Node& node) {
  if (!isControlFlow(node)) {
    return {};
  }
  if (node.op == "If") {
    return kBranchNames;
  }
  return kBodyNames;
}

int outerInputCount(const Node& node) {
  if (node.op == "If") {
    return static_cast<int>(node.inputs.size()) - 1;
  }
  const int64_t count = node.attributes.integer(kOuterInputs, 0);
  require(count >= 0 && count <= std::ssize(node.inputs), "it has ", node.inputs.size(),
          " inputs, which cannot include ", count, " outer values");
  return static_cast<int>(count);
}

std::optional<std::string_view> takenBranch(const ShapeContext& context) {
  const std::optional<Integers> condition = context.integers(0);
  if (!condition || condition->size() != 1) {
    return std::nullopt;
  }
  return kBranchNames[condition->front() != 0 ? 0 : 1];
}

std::optional<std::string_view> takenBranch(const Graph& graph, const Node& node) {
  const Constant* condition = node.op == "If" ? graph.constant(node.input(0)) : nullptr;
  if (condition == nullptr || condition->count() != 1) {
    return std::nullopt;
  }
  return kBranchNames[condition->integer(0) != 0 ? 0 : 1];
}

IterationLayout iterationLayout(const Node& node) {
  const Graph& body = *node.attributes.graph("body");
  const bool isLoop = node.op == "Loop";
  const int64_t ownInputs = std::ssize(node.inputs) - outerInputCount(node);
  const int64_t scanInputs = isLoop ? 0 : node.attributes.integer("num_scan_inputs");
  require(isLoop || (scanInputs >= 1 && scanInputs <= ownInputs), "num_scan_inputs is ", scanInputs,
          "; expected 1 to ", ownInputs);
  require(body.inputs.size() == node.inputs.size(), "it has ", node.inputs.size(),
          " inputs but its body has ", body.inputs.size());

  IterationLayout layout;
  layout.firstState = isLoop ? kLoopCounters : 0;
  layout.firstStateResult = isLoop ? 1 : 0;
  layout.scanInputs = static_cast<int>(scanInputs);
  layout.states = static_cast<int>(ownInputs) - layout.firstState - layout.scanInputs;
  const int results = static_cast<int>(body.outputs.size()) - layout.firstStateResult;
  layout.scanOutputs = results - layout.states;
  require(layout.states >= 0, "it lacks the places of the trip count and the condition");
  require(layout.scanOutputs >= 0, "it has ", layout.states, " states but its body gives ", results,
          " results");
  require(std::ssize(node.outputs) <= results, "it has ", node.outputs.size(),
          " outputs but its body gives ", results, " results");
  return layout;
}

ScanAxis scanInputAxis(const Node& node, int index) {
  return scanAxis(node, "scan_input_axes", "scan_input_directions", index);
}

ScanAxis scanOutputAxis(const Node& node, int index) {
  return scanAxis(node, "scan_output_axes", "scan_output_directions", index);
}

// A loop's body may change the shapes of its states, so the shapes that enter the loop need not
// hold in later iterations. We guess that they do, infer the body, and keep the guess if the states
// come out as they went in: by induction it then holds throughout. Failing that we guess that only
// the ranks are kept, and then only the types. If every guess fails, the subgraph cannot take the
// shapes at hand. That is no fault until it runs, so it is inferred from types alone.
Graph inferSubgraph(const ShapeContext& context, std::string_view name) {
  const NestingLevel level;
  const Node& node = context.node();
  Graph subgraph = *node.attributes.graph(name);
  if (NestingLevel::mayGuess()) {
    for (const Invariant invariant : {Invariant::kShape, Invariant::kRank, Invariant::kType}) {
      if (inferAssuming(subgraph, context, invariant)) {
        return subgraph;
      }
      if (node.op == "If") {
        break;
      }
    }
  }
  bindInputs(subgraph, context, Invariant::kType);
  forgetInputShapes(subgraph, node);
  inferGraph(subgraph, context.registry());
  statesHold(subgraph, node, Invariant::kType);
  return subgraph;
}

void forgetInputShapes(Graph& subgraph, const Node& node) {
  const int first = node.op == "Loop" ? kLoopCounters : 0;
  for (int index = first; index < std::ssize(subgraph.inputs); ++index) {
    ValueFacts& facts = inputFacts(subgraph, index);
    facts = {facts.type};
  }
}

}  // namespace linnet
