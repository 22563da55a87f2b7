#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void CreatorRegistry::add(std::string_view op, const Creator& creator) {
  if (!entries_.emplace(op, creator).second) {
    fail(ErrorCode::kInternal, "operator ", quote(op), " has two CPU creators");
  }
}

const Creator* CreatorRegistry::find(std::string_view op) const {
  const auto found = entries_.find(op);
  return found != entries_.end() ? &found->second : nullptr;
}

}  // namespace linnet::cpu
