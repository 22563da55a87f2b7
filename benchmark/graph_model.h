#pragma once

#include <linnet/linnet.h>

#include <string>
#include <vector>

#include "api/model.h"
#include "ops/graph_builder.h"

namespace linnet {

inline ValueId addInput(Graph& graph, DataType type, const Dims& dims) {
  const ValueId id =
      graph.addValue({{type, toSymbolic(dims)}, concat("input_", graph.inputs.size())});
  graph.inputs.push_back(id);
  return id;
}

/// Loads a graph with these outputs as if it had been read from a file.
inline Interpreter loadGraph(Graph graph, const std::vector<ValueId>& outputs) {
  graph.outputs = outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    graph.outputNames.push_back(concat("output_", index));
  }
  return makeInterpreter(
      [&](const OperatorRegistry&) {
        return ModelFile{graph, "lnn", "benchmark"};
      },
      {});
}

}  // namespace linnet
