#include "passes/movement_patterns.h"

namespace linnet::passes {

void simplifyMovement(Graph& /*graph*/, const OperatorRegistry& /*registry*/) {}

}  // namespace linnet::passes
