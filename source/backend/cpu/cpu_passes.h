/// The optimisations of the CPU backend. A graph runs correctly without them.
#pragma once

#include "base/function_ref.h"
#include "ops/operator_registry.h"

namespace linnet::cpu {

/// Folds constants and removes identities, duplicates and dead nodes.
using CleanUp = FunctionRef<void(Graph&)>;

/// Comes first, while `cleanUp` leaves quantised weights as they are.
void recognizeQuantization(Graph& graph, const OperatorRegistry& registry, CleanUp cleanUp);

/// Works on the model's own operators, before they are lowered.
void recognizePatterns(Graph& graph, const OperatorRegistry& registry, CleanUp cleanUp);

/// Works on a graph whose every node has a CPU creator for its types, and keeps it so. It comes
/// last, as it sets `Value::host`. `lanes` is as in PipelineOptions.
void fuseAndArrange(Graph& graph, const OperatorRegistry& registry, int64_t lanes, CleanUp cleanUp);

}  // namespace linnet::cpu
