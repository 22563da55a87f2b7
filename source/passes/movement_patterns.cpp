#include "passes/movement_patterns.h"

#include "passes/movement/movement_rewrites.h"
#include "passes/passes.h"

namespace linnet::passes {

void simplifyMovement(Graph& graph, const OperatorRegistry& /*registry*/) {
  mergeReshapes(graph);
  removeIdleMovers(graph);
  removeIdentities(graph);
  turnGathersIntoSlices(graph);
  mergeSlices(graph);
  foldPads(graph);
  removeDeadNodes(graph);
  joinSlicesIntoSplits(graph);
}

}  // namespace linnet::passes
