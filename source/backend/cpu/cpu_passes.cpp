#include "backend/cpu/cpu_passes.h"

#include "passes/arithmetic_patterns.h"
#include "passes/attention_patterns.h"
#include "passes/movement_patterns.h"

namespace linnet::cpu {

void recognizePatterns(Graph& graph, const OperatorRegistry& registry, Tidy tidy) {
  for (const auto pass : {passes::simplifyMovement, passes::recognizeArithmeticPatterns,
                          passes::recognizeAttention}) {
    pass(graph, registry);
    tidy(graph);
  }
}

void fuseAndArrange(Graph& graph, const OperatorRegistry& registry, Tidy tidy) {
  passes::fuseResidualNorms(graph, registry);
  tidy(graph);
}

}  // namespace linnet::cpu
