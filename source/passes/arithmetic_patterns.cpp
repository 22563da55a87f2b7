#include "passes/arithmetic_patterns.h"

#include "passes/arithmetic/arithmetic_rewrites.h"

namespace linnet::passes {

void recognizeArithmeticPatterns(Graph& graph, const OperatorRegistry& /*registry*/) {
  const UseIndex uses(graph);
  for (const auto rewrite : {recognizeClamp, recognizeGate, simplifyPower}) {
    for (Node& node : graph.nodes) {
      if (node.output(0) != kNoValue && graph.values[node.outputs[0]].type == kFloat32) {
        rewrite(graph, uses, node);
      }
    }
  }
}

}  // namespace linnet::passes
