#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "ops/operator_registry.h"

namespace linnet {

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
