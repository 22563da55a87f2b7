/// What an Interpreter tells of its graph.
#pragma once

#include <linnet/interpreter.h>

#include <string>

#include "graph/graph.h"

namespace linnet {

TensorInfo describeTensor(const std::string& name, const Value& value);

/// Counts operators and weights.
ModelSummary summarize(const Graph& graph);

/// Such as "['batch', 3, ?]".
std::string toString(const std::vector<Dimension>& shape);

}  // namespace linnet
