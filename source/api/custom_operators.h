#pragma once

#include <linnet/extension.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/execution.h"
#include "ops/operator_registry.h"

namespace linnet {

/// The operators that one model may use: those built in, and the caller's.
class CustomOperators {
 public:
  /// Refuses a null operator, and a name that is malformed or taken.
  explicit CustomOperators(std::span<const std::shared_ptr<const ext::CustomOperator>> operators);

  const OperatorRegistry& registry() const { return extended_ ? *extended_ : builtinOperators(); }

  std::unique_ptr<Execution> createExecution(const Graph& graph, const Node& node) const;

 private:
  std::map<std::string, std::shared_ptr<const ext::CustomOperator>> operators_;
  std::optional<OperatorRegistry> extended_;
};

}  // namespace linnet
