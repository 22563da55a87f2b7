#include "passes/collected_states.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "graph/use_index.h"
#include "ops/control/subgraphs.h"
#include "ops/graph_builder.h"
#include "passes/cleanup.h"

namespace linnet::passes {
namespace {

/// The Concat that alone reads a state, if its result is the next state and nothing else.
const Node* collectingConcat(Graph& body, ValueId state, ValueId next) {
  const UseIndex uses(body);
  const Node* concat = uses.onlyReader(state, "Concat");
  const bool collects = concat != nullptr && concat->output(0) == next &&
                        uses.readers(next).empty() && std::ranges::count(body.outputs, next) == 1;
  return collects ? concat : nullptr;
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
  removeIdentities(body);
  std::vector<Node> joins;
  for (int index = 0; index < layout.states; ++index) {
    ValueId& first = loop.inputs[layout.firstState + index];
    const ValueId state = body.inputs[layout.firstState + index];
    ValueId& next = body.outputs[layout.firstStateResult + index];
    const Node* found = collectingConcat(body, state, next);
    if (found == nullptr || loop.output(index) == kNoValue ||
        !kPlainTypes.contains(builder.type(first))) {
      continue;
    }
    const Node concat = *found;
    const int64_t axis = concat.attributes.integer("axis");
    // A body that does not fit the state is no fault if it never runs.
    if (const int rank = graph.rank(first).value_or(0); axis < -rank || axis >= rank) {
      continue;
    }
    body.nodes.erase(body.nodes.begin() + (found - body.nodes.data()));
    GraphBuilder bodyBuilder(body, builder.registry());
    next = addInsertions(bodyBuilder, concat, state);
    builder.nameNodes(concat.name);
    first = builder.add("SequenceConstruct", {first});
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
