#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addLinearCreators(CreatorRegistry& /*registry*/) {}

}  // namespace linnet::cpu
