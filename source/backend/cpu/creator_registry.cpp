#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

// Each family lists its creators in its own folder.
void addArithmeticCreators(CreatorRegistry& registry);
void addLinearCreators(CreatorRegistry& registry);
void addMovementCreators(CreatorRegistry& registry);
void addNeuralCreators(CreatorRegistry& registry);
void addQuantizedCreators(CreatorRegistry& registry);

void CreatorRegistry::add(std::string_view op, const Creator& creator) {
  if (!entries_.emplace(op, creator).second) {
    fail(ErrorCode::kInternal, "operator ", quote(op), " has two CPU creators");
  }
}

const Creator* CreatorRegistry::find(std::string_view op) const {
  const auto found = entries_.find(op);
  return found != entries_.end() ? &found->second : nullptr;
}

const CreatorRegistry& builtinCreators() {
  static const CreatorRegistry registry = [] {
    CreatorRegistry creators;
    addArithmeticCreators(creators);
    addLinearCreators(creators);
    addMovementCreators(creators);
    addNeuralCreators(creators);
    addQuantizedCreators(creators);
    return creators;
  }();
  return registry;
}

}  // namespace linnet::cpu
