#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addArithmeticCreators(CreatorRegistry& /*registry*/) {}

}  // namespace linnet::cpu
