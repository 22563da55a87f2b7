#include <algorithm>

#include "graph/use_index.h"
#include "ops/elementwise/arithmetic_operators.h"
#include "ops/elementwise/fused_activation.h"
#include "passes/arithmetic_patterns.h"

namespace linnet::passes {
namespace {

/// Whether the node is a plain sum of two different float32 tensors of one shape.
bool isResidualSum(const Graph& graph, const Node& add) {
  const Value& left = graph.values[add.inputs[0]];
  return left.type == kFloat32 && left.shape && left.shape == graph.values[add.inputs[1]].shape &&
         add.inputs[0] != add.inputs[1] &&
         fusedActivation(add.attributes).kind == Activation::Kind::kNone;
}

}  // namespace

void fuseResidualNorms(Graph& graph, const OperatorRegistry& /*registry*/) {
  const UseIndex uses(graph);
  const auto isFixed = [&](ValueId id) { return id == kNoValue || graph.constant(id) != nullptr; };
  for (Node& norm : graph.nodes) {
    Node* add = norm.op == kRowNorm ? uses.producer(norm.inputs[kNormInput], "Add") : nullptr;
    if (add == nullptr || !isResidualSum(graph, *add) || norm.input(kNormResidual) != kNoValue ||
        !isFixed(norm.input(kNormScale)) || !isFixed(norm.input(kNormBias))) {
      continue;
    }
    norm.inputs = {add->inputs[0], norm.input(kNormScale), norm.input(kNormBias), add->inputs[1]};
    if (uses.onlyReader(add->outputs[0]) == nullptr) {
      norm.outputs.resize(kNormSum, kNoValue);
      norm.outputs.push_back(add->outputs[0]);
    }
    // It takes the Add's place, which is before every other reader of the sum.
    *add = norm;
    norm.op.clear();
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

}  // namespace linnet::passes
