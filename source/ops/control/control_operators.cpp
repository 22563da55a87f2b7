#include "ops/operator_registry.h"

namespace linnet {

void defineControlOperators(OperatorRegistry& /*registry*/) {}

}  // namespace linnet
