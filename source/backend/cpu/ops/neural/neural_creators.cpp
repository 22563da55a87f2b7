#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addNeuralCreators(CreatorRegistry& /*registry*/) {}

}  // namespace linnet::cpu
