#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ops/operator_definition.h"

namespace linnet {

/// The definitions of operators, by name. One registry serves every format.
class OperatorRegistry {
 public:
  using Entries = std::map<std::string, OperatorDefinition, std::less<>>;

  /// Refuses a duplicate.
  void add(std::string_view op, OperatorDefinition definition);

  /// Gives an operator that is defined already a lowering, such as one to a backend's own form.
  void setLowering(std::string_view op, Lowering lowering);

  /// Null for an unknown operator.
  const OperatorDefinition* find(std::string_view op) const;

  /// Refuses an unknown operator.
  const OperatorDefinition& at(std::string_view op) const;

  const Entries& entries() const { return entries_; }

 private:
  Entries entries_;
};

/// Declares another file's `void function(Registry&)` and calls it on the local `registry`, so that
/// a list of such files needs one line for each and no header.
#define LINNET_REGISTER(function)     \
  void function(decltype(registry)&); \
  function(registry)

/// Every built-in operator that a file may name.
const OperatorRegistry& builtinOperators();

}  // namespace linnet
