#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/model_limits.h"
#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet::onnx {

/// A graph while it is being read. It may still use the values of the graphs that enclose it.
///
/// Unlike GraphBuilder it infers facts only when asked, and a rule that fails merely leaves them
/// unknown: most models never need them here, and judging a node is not the reader's job.
class OpenGraph {
 public:
  /// `values` is shared by all the graphs of a model.
  OpenGraph(const OperatorRegistry& registry, Budget& values)
      : registry_(registry), values_(values) {}

  /// A graph for an attribute of the node that is to be appended next.
  OpenGraph makeSubgraph();

  Graph& graph() { return graph_; }

  /// These invalidate references to values.
  ValueId addValue(Value value = {});
  ValueId addConstant(Constant constant, std::string name = {});
  ValueId integers(const Integers& values) { return addConstant(Constant::ofIntegers(values)); }

  void append(Node node) { graph_.nodes.push_back(std::move(node)); }

  /// Appends a node with one new output, as a step towards the model's own node `source`.
  ValueId add(const Node& source, std::string_view op, std::vector<ValueId> inputs,
              Attributes attributes = {});

  /// What can be inferred of a value from the nodes so far.
  const ValueFacts& facts(ValueId id);

  /// This graph's stand-in for a value of `owner`, which is this graph or one that encloses it.
  ValueId import(const OpenGraph& owner, ValueId id);

  /// The values of the enclosing graph that this one reads, constants aside.
  const std::vector<ValueId>& outerValues() const { return outerValues_; }

  /// Ends the inputs with a stand-in for each of `outerValues`, which include this graph's own.
  Graph close(std::span<const ValueId> outerValues) &&;

 private:
  void inferPendingNodes();

  const OperatorRegistry& registry_;
  Budget& values_;
  OpenGraph* parent_ = nullptr;
  int depth_ = 0;
  Graph graph_;
  std::vector<ValueId> outerValues_;
  std::unordered_map<ValueId, ValueId> standIns_;
  size_t inferredOuterValues_ = 0;
  size_t inferredNodes_ = 0;
};

}  // namespace linnet::onnx
