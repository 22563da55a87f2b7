#include "core/evaluation.h"

#include <utility>

#include "core/executor.h"

namespace linnet {

Graph isolateNode(const Graph& graph, const Node& node) {
  Graph single;
  Node& copy = single.nodes.emplace_back(node);
  for (ValueId& id : copy.inputs) {
    if (id != kNoValue) {
      id = single.addConstant(*graph.constant(id));
    }
  }
  for (ValueId& id : copy.outputs) {
    if (id != kNoValue) {
      id = single.addValue({ValueFacts(graph.values[id])});
      single.outputs.push_back(id);
    }
  }
  return single;
}

std::vector<Constant> evaluateGraph(Graph graph, const OperatorRegistry& registry,
                                    HostBackend& backend, int64_t memoryLimit) {
  const Program program(std::move(graph), registry);
  Environment environment = {.host = backend, .budget = MemoryBudget(backend, memoryLimit)};
  Executor executor(program, environment);

  // Where its size is known, a result is written straight into its constant.
  std::vector<AlignedBytes> targets(program.graph().outputs.size());
  for (size_t index = 0; index < targets.size(); ++index) {
    const Value& value = program.graph().values[program.graph().outputs[index]];
    if (const std::optional<Dims> dims = value.shape ? toConcrete(*value.shape) : std::nullopt) {
      const size_t bytes = byteSize(value.type, elementCount(*dims));
      targets[index] = allocateAligned(bytes);
      executor.output(index).bind({targets[index].get(), bytes}, value.name);
    }
  }
  executor.run();

  std::vector<Constant> results;
  results.reserve(targets.size());
  for (size_t index = 0; index < targets.size(); ++index) {
    const Slot& output = executor.output(index);
    const size_t bytes = output.bytes();
    results.emplace_back(output.type(), output.dims(),
                         targets[index]
                             ? Blob::adopt(std::move(targets[index]), bytes, Blob::Backing::kFolded)
                             : Blob::copyOf({output.data(), bytes}));
  }
  return results;
}

}  // namespace linnet
