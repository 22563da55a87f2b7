#include "passes/subgraph_rewriting.h"

#include <memory>
#include <utility>

#include "graph/renumbering.h"
#include "ops/control/subgraphs.h"
#include "ops/inference.h"

namespace linnet::passes {
namespace {

Graph inferredCopy(const Graph& graph, const Node& node, std::string_view name,
                   const OperatorRegistry& registry) {
  std::vector<RuleInput> inputs(node.inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (node.inputs[index] != kNoValue) {
      inputs[index].facts = &graph.values[node.inputs[index]];
    }
  }
  return inferSubgraph(ShapeContext(node, inputs, {}, registry), name);
}

/// Repeats in the subgraph the outer values that have become constants. Their inputs go unread.
void adoptOuterConstants(Graph& subgraph, const Graph& graph, const Node& node,
                         const OperatorRegistry& registry) {
  bool adopted = false;
  for (int fromEnd = 1; fromEnd <= outerInputCount(node); ++fromEnd) {
    if (const Constant* constant = graph.constant(node.inputs.end()[-fromEnd])) {
      ValueId& input = subgraph.inputs.end()[-fromEnd];
      makeConstant(subgraph.values[input], *constant);
      input = subgraph.addValue({{constant->type(), toSymbolic(constant->dims())}});
      adopted = true;
    }
  }
  if (adopted) {
    inferGraph(subgraph, registry);
  }
}

/// Marks a failure that has had its second try, so that enclosing graphs do not each double them.
struct FinalFailure : Failure {
  using Failure::Failure;
};

/// A subgraph is first rewritten with all that is known of its inputs. It may refuse those shapes
/// and yet be valid, as a branch that is never taken with them. So there is a second try from types
/// alone.
Graph rewrittenCopy(const Graph& graph, const Node& node, std::string_view name,
                    const OperatorRegistry& registry, FunctionRef<void(Graph&)> rewrite) {
  try {
    Graph subgraph = inferredCopy(graph, node, name, registry);
    adoptOuterConstants(subgraph, graph, node, registry);
    rewrite(subgraph);
    return subgraph;
  } catch (const FinalFailure&) {
    throw;
  } catch (const Failure& failure) {
    if (failure.error().code() != ErrorCode::kInvalidModel) {
      throw;
    }
  }
  try {
    Graph subgraph = inferredCopy(graph, node, name, registry);
    forgetInputShapes(subgraph, node);
    inferGraph(subgraph, registry);
    rewrite(subgraph);
    return subgraph;
  } catch (const Failure& failure) {
    throw FinalFailure(failure.error());
  }
}

}  // namespace

std::optional<std::vector<Value>> inferSubgraphValues(const Graph& graph, const Node& node,
                                                      std::string_view name,
                                                      const OperatorRegistry& registry) {
  try {
    Graph subgraph = inferredCopy(graph, node, name, registry);
    adoptOuterConstants(subgraph, graph, node, registry);
    return std::move(subgraph.values);
  } catch (const Failure& failure) {
    if (failure.error().code() != ErrorCode::kInvalidModel) {
      throw;
    }
    return std::nullopt;
  }
}

std::vector<Node> inlineBranch(Graph& graph, const Node& node, std::string_view name) {
  const Graph& branch = *node.attributes.graph(name);
  require(branch.inputs.size() + 1 == node.inputs.size() &&
              branch.outputs.size() >= node.outputs.size(),
          describe(node), ": its ", name, " does not match its inputs and outputs");
  std::vector<ValueId> table(branch.values.size(), kNoValue);
  for (size_t index = 0; index < branch.inputs.size(); ++index) {
    table[branch.inputs[index]] = node.inputs[index + 1];
  }
  for (size_t id = 0; id < table.size(); ++id) {
    if (table[id] == kNoValue) {
      table[id] = graph.addValue(branch.values[id]);
    }
  }
  std::vector<Node> nodes = branch.nodes;
  for (Node& inlined : nodes) {
    renumber(inlined.inputs, table);
    renumber(inlined.outputs, table);
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index] != kNoValue) {
      nodes.push_back({.op = "Identity",
                       .inputs = {table[branch.outputs[index]]},
                       .outputs = {node.outputs[index]},
                       .name = node.name});
    }
  }
  return nodes;
}

void rewriteSubgraphs(Graph& graph, const OperatorRegistry& registry,
                      FunctionRef<void(Graph&)> rewrite) {
  for (Node& node : graph.nodes) {
    for (const std::string_view name : subgraphNames(node)) {
      Graph subgraph = rewrittenCopy(graph, node, name, registry, rewrite);
      compactValues(subgraph);
      node.attributes.set(name, std::make_shared<const Graph>(std::move(subgraph)));
    }
  }
}

}  // namespace linnet::passes
