#include "passes/attention_patterns.h"

namespace linnet::passes {

void recognizeAttention(Graph& /*graph*/, const OperatorRegistry& /*registry*/) {}

}  // namespace linnet::passes
