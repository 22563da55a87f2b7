#pragma once

#include "base/function_ref.h"
#include "ops/operator_registry.h"

namespace linnet::passes {

/// Moves the Transposes that follow channels-last operators down the graph until they cancel those
/// before the next ones, so that whole regions run channels-last.
void sinkTransposes(Graph& graph, const OperatorRegistry& registry);

/// Sets `Value::host` for the pieces of each Concat and Split on the last axis, where every node
/// that touches the piece can work on strided rows.
void storePiecesInPlace(Graph& graph, FunctionRef<bool(const Node&)> takesStridedRows);

}  // namespace linnet::passes
