#include "core/segments.h"

#include <algorithm>

#include "ops/control/subgraphs.h"

namespace linnet {

std::vector<bool> findDerivedValues(const Graph& graph, const OperatorRegistry& registry) {
  std::vector<bool> derived(graph.values.size());
  for (size_t id = 0; id < derived.size(); ++id) {
    derived[id] = graph.values[id].constant.has_value();
  }
  for (const Node& node : graph.nodes) {
    const OperatorDefinition& definition = registry.at(node.op);
    const bool inputsDerived = definition.readsOnlyShapes ||
                               std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
                                 return id == kNoValue || derived[id];
                               });
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        derived[id] = inputsDerived && !definition.random && !definition.dataDependentShape;
      }
    }
  }
  return derived;
}

std::vector<NodeRange> findSegments(const Graph& graph, const OperatorRegistry& registry,
                                    const std::vector<bool>& derived) {
  std::vector<NodeRange> segments;
  std::vector<int> producer(graph.values.size(), -1);
  int first = 0;
  const auto cutBefore = [&](int index) {
    if (index > first) {
      segments.push_back({first, index});
      first = index;
    }
  };
  const int nodeCount = static_cast<int>(graph.nodes.size());
  for (int index = 0; index < nodeCount; ++index) {
    const Node& node = graph.nodes[index];
    const OperatorDefinition& definition = registry.at(node.op);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId id = node.inputs[input];
      if (id != kNoValue && definition.shapeInputs.contains(input) && !derived[id] &&
          producer[id] >= first) {
        cutBefore(index);
      }
    }
    if (isControlFlow(node)) {
      cutBefore(index);
    }
    if (definition.dataDependentShape) {
      cutBefore(index + 1);
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        producer[id] = index;
      }
    }
  }
  cutBefore(nodeCount);
  return segments;
}

}  // namespace linnet
