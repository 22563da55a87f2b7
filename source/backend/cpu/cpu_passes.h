#pragma once

#include "backend/cpu/creator_registry.h"
#include "base/function_ref.h"

namespace linnet::cpu {

/// Registers every pass, with the operators that it makes.
void addPasses(CreatorRegistry& registry);

/// Runs the passes of one stage. `cleanUp` folds constants and removes what a pass has left unused.
void runPasses(Graph& graph, PassStage stage, const PassContext& context,
               FunctionRef<void(Graph&)> cleanUp);

}  // namespace linnet::cpu
