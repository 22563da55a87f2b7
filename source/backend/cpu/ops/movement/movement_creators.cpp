#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addMovementCreators(CreatorRegistry& /*registry*/) {}

}  // namespace linnet::cpu
