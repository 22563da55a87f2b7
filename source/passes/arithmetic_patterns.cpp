#include "passes/arithmetic_patterns.h"

namespace linnet::passes {

void recognizeArithmeticPatterns(Graph& /*graph*/, const OperatorRegistry& /*registry*/) {}

void fuseResidualNorms(Graph& /*graph*/, const OperatorRegistry& /*registry*/) {}

}  // namespace linnet::passes
