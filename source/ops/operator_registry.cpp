#include "ops/operator_registry.h"

namespace linnet {

void OperatorRegistry::add(std::string_view op, OperatorDefinition definition) {
  if (!entries_.emplace(op, std::move(definition)).second) {
    fail(ErrorCode::kBadOption, "operator ", quote(op), " is defined twice");
  }
}

const OperatorDefinition* OperatorRegistry::find(std::string_view op) const {
  const auto found = entries_.find(op);
  return found != entries_.end() ? &found->second : nullptr;
}

const OperatorDefinition& OperatorRegistry::at(std::string_view op) const {
  const OperatorDefinition* definition = find(op);
  if (definition == nullptr) {
    fail(ErrorCode::kUnsupported, "operator ", quote(op), " is not supported");
  }
  return *definition;
}

void OperatorRegistry::setLowering(std::string_view op, Lowering lowering) {
  entries_.at(std::string(op)).lower = lowering;
}

}  // namespace linnet
