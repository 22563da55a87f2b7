#include "graph/renumbering.h"

#include <numeric>
#include <utility>

namespace linnet {

void renumber(std::vector<ValueId>& ids, std::span<const ValueId> table) {
  for (ValueId& id : ids) {
    if (id != kNoValue) {
      id = table[id];
    }
  }
}

std::vector<ValueId> identityTable(const Graph& graph) {
  std::vector<ValueId> table(graph.values.size());
  std::iota(table.begin(), table.end(), 0);
  return table;
}

void compactValues(Graph& graph) {
  std::vector<ValueId> table(graph.values.size(), kNoValue);
  std::vector<ValueId> kept;
  const auto keep = [&](std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue && table[id] == kNoValue) {
        table[id] = static_cast<ValueId>(kept.size());
        kept.push_back(id);
      }
    }
    renumber(ids, table);
  };
  keep(graph.inputs);
  for (Node& node : graph.nodes) {
    keep(node.inputs);
    keep(node.outputs);
  }
  keep(graph.outputs);

  std::vector<Value> values;
  values.reserve(kept.size());
  for (const ValueId id : kept) {
    Value& value = values.emplace_back(std::move(graph.values[id]));
    value.parent = value.parent != kNoValue ? table[value.parent] : kNoValue;
  }
  graph.values = std::move(values);
}

}  // namespace linnet
