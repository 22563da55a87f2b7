#include "passes/lowering.h"

#include <algorithm>
#include <utility>

#include "ops/graph_builder.h"

namespace linnet::passes {
namespace {

/// Lowerings lead to more general operators, so only a cycle among them gets this far.
constexpr int kMostRounds = 16;

void lowerNode(const Node& node, GraphBuilder& builder) {
  try {
    const OperatorDefinition& definition = builder.registry().at(node.op);
    requireSupported(definition.lower != nullptr, "no backend runs this operator");
    builder.nameNodes(node.name);
    const std::vector<ValueId> results = definition.lower(node, builder);
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] != kNoValue) {
        requireSupported(index < results.size() && results[index] != kNoValue, "output ", index,
                         " is not supported");
        builder.replace(node.outputs[index], results[index]);
      }
    }
  } catch (const Failure& failure) {
    fail(failure.error().code(), describe(node), ": ", failure.error().message());
  }
}

}  // namespace

void lowerOperators(Graph& graph, const OperatorRegistry& registry,
                    FunctionRef<bool(const Node&)> runs, FunctionRef<void(Graph&)> cleanUp) {
  GraphBuilder builder(graph, registry);
  for (int round = 0; !std::all_of(graph.nodes.begin(), graph.nodes.end(), runs); ++round) {
    if (round == kMostRounds) {
      fail(ErrorCode::kInternal, "operators are lowered to one another without end");
    }
    for (Node& node : builder.takeNodes()) {
      if (runs(node)) {
        graph.nodes.push_back(std::move(node));
      } else {
        lowerNode(node, builder);
      }
    }
    cleanUp(graph);
  }
}

}  // namespace linnet::passes
