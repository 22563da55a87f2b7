#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet {

/// Refuses a graph that is not well formed as ModelFile defines it, that passes a limit, or that
/// gives a built-in operator an attribute, input or output which it does not declare. Every
/// reader's graph comes through here, in time linear in its size. Types and shapes are left to the
/// operators' own rules.
void validateGraph(const Graph& graph, const OperatorRegistry& registry);

/// Collects the operators that a model uses and Linnet lacks, so that one message names them all.
class UnknownOperators {
 public:
  explicit UnknownOperators(const OperatorRegistry& registry) : registry_(registry) {}

  void check(std::string_view op);

  /// For an operator that a reader cannot translate.
  void add(std::string_view op) { names_.emplace(op); }

  void refuseIfAny() const;

 private:
  const OperatorRegistry& registry_;
  std::set<std::string, std::less<>> names_;
};

}  // namespace linnet
