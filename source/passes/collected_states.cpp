#include "passes/collected_states.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "graph/use_index.h"
#include "ops/control/subgraphs.h"
#include "ops/graph_builder.h"
#include "passes/cleanup.h"
#include "passes/subgraph_rewriting.h"

namespace linnet::passes {
namespace {

/// The size of an axis, which may count from the end, if it is known.
std::optional<int64_t> knownSize(const Value& value, int64_t axis) {
  const int rank = value.shape ? value.shape->size() : 0;
  if (axis < -rank || axis >= rank) {
    return std::nullopt;
  }
  const Dim& size = (*value.shape)[normalizeAxis(axis, rank)];
  return size.known() ? std::optional(size.value()) : std::nullopt;
}

/// Whether a node is a Gather of one position of `state` along that axis.
bool gathersOnePiece(std::span<const Value> facts, const Node& node, ValueId state, int axis,
                     int rank) {
  if (node.op != "Gather" || node.inputs[1] == state) {
    return false;
  }
  const int64_t along = node.attributes.integer("axis", 0);
  const std::optional<SymbolicShape>& index = facts[node.inputs[1]].shape;
  return (along == axis || along == axis - rank) &&
         (index == SymbolicShape() || index == SymbolicShape{1});
}

/// The Concat that makes the next state of `state`, if nothing else needs either of them whole.
const Node* collectingConcat(Graph& body, std::span<const Value> facts, const Value& first,
                             ValueId state, ValueId next) {
  const UseIndex uses(body);
  const Node* concat = uses.producer(next, "Concat");
  if (concat == nullptr || std::ranges::count(concat->inputs, state) != 1 ||
      uses.isGraphOutput(state) || !uses.readers(next).empty() ||
      std::ranges::count(body.outputs, next) != 1) {
    return nullptr;
  }
  // A body that does not fit the state is no fault if it never runs.
  const int64_t axis = concat->attributes.integer("axis");
  const int rank = first.shape ? first.shape->size() : 0;
  if (axis < -rank || axis >= rank) {
    return nullptr;
  }
  const auto isOneLong = [&](ValueId piece) {
    return piece == state || knownSize(facts[piece], axis) == 1;
  };
  const auto gathers = [&](const Node* reader) {
    return reader == concat ||
           gathersOnePiece(facts, *reader, state, normalizeAxis(axis, rank), rank);
  };
  // Positions along the axis are those of the sequence only if every piece is one long. Cutting a
  // long first state into such pieces would cost more than a short loop saves.
  constexpr int64_t kMostFirstPieces = 32;
  const int64_t firstPieces = knownSize(first, axis).value_or(0);
  const bool collects =
      uses.readers(state).size() == 1 || (firstPieces > 0 && firstPieces <= kMostFirstPieces &&
                                          std::ranges::all_of(concat->inputs, isOneLong) &&
                                          std::ranges::all_of(uses.readers(state), gathers));
  return collects ? concat : nullptr;
}

/// Has the Gathers of `state` read a sequence. Returns whether there were any.
bool gatherFromSequence(GraphBuilder& builder, ValueId state, int64_t axis) {
  Graph& body = builder.graph();
  bool found = false;
  for (Node& node : std::exchange(body.nodes, {})) {
    if (node.input(0) == state) {
      found = true;
      node.op = "SequenceAt";
      node.attributes = {};
      if (body.rank(node.inputs[1]) == 0) {
        const ValueId piece = body.addValue();
        body.nodes.push_back({node.op, node.inputs, {piece}, {}, node.name});
        node.op = "Squeeze";
        node.inputs = {piece, builder.integers({axis})};
      }
    }
    body.nodes.push_back(std::move(node));
  }
  return found;
}

/// Adds the other inputs of a Concat to the sequence `state`, and returns the result.
ValueId addInsertions(GraphBuilder& builder, const Node& concat, ValueId state) {
  Graph& body = builder.graph();
  const auto own = std::ranges::find(concat.inputs, state);
  const auto insert = [&](ValueId piece, ValueId position) {
    const ValueId longer = body.addValue();
    body.nodes.push_back({"SequenceInsert", {state, piece, position}, {longer}, {}, concat.name});
    state = longer;
  };
  for (auto piece = own; piece != concat.inputs.begin();) {
    insert(*--piece, builder.scalar(kInt64, 0));
  }
  for (auto piece = own + 1; piece != concat.inputs.end(); ++piece) {
    insert(*piece, kNoValue);
  }
  return state;
}

void rewriteCollectingLoop(GraphBuilder& builder, Node loop) {
  Graph& graph = builder.graph();
  const IterationLayout layout = iterationLayout(loop);
  Graph body = *loop.attributes.graph("body");
  const std::vector<Value> facts =
      inferSubgraphValues(graph, loop, "body", builder.registry()).value_or(body.values);
  removeIdentities(body);
  std::vector<Node> joins;
  for (int index = 0; index < layout.states; ++index) {
    ValueId& first = loop.inputs[layout.firstState + index];
    const ValueId state = body.inputs[layout.firstState + index];
    ValueId& next = body.outputs[layout.firstStateResult + index];
    const Node* found = collectingConcat(body, facts, graph.values[first], state, next);
    if (found == nullptr || loop.output(index) == kNoValue ||
        !kPlainTypes.contains(builder.type(first))) {
      continue;
    }
    const Node concat = *found;
    const int64_t axis = concat.attributes.integer("axis");
    body.nodes.erase(body.nodes.begin() + (found - body.nodes.data()));
    GraphBuilder bodyBuilder(body, builder.registry());
    const bool isRead = gatherFromSequence(bodyBuilder, state, axis);
    next = addInsertions(bodyBuilder, concat, state);
    builder.nameNodes(concat.name);
    first = isRead ? builder.add("SplitToSequence", {first}, {{"axis", axis}})
                   : builder.add("SequenceConstruct", {first});
    const ValueId pieces = graph.addValue();
    joins.push_back({"ConcatFromSequence",
                     {pieces},
                     {std::exchange(loop.outputs[index], pieces)},
                     {{"axis", axis}},
                     concat.name});
  }
  if (joins.empty()) {
    graph.nodes.push_back(std::move(loop));
    return;
  }
  loop.attributes.set("body", std::make_shared<const Graph>(std::move(body)));
  builder.keep(std::move(loop));
  for (Node& join : joins) {
    builder.keep(std::move(join));
  }
}

}  // namespace

void collectStatesInSequences(Graph& graph, const OperatorRegistry& registry) {
  GraphBuilder builder(graph, registry);
  for (Node& node : builder.takeNodes()) {
    if (node.op == "Loop") {
      rewriteCollectingLoop(builder, std::move(node));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace linnet::passes
