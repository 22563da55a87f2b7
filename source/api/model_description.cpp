#include "api/model_description.h"

#include <map>
#include <unordered_set>

#include "ops/control/shape_check.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

struct Census {
  std::map<std::string, size_t> operators;
  ModelSummary summary;

  /// Subgraphs repeat outer constants, which count once.
  std::unordered_set<const std::byte*> weights;

  void add(const Graph& graph) {
    for (const Value& value : graph.values) {
      if (value.constant && weights.insert(value.constant->blob()->address()).second) {
        summary.weightCount += value.constant->count();
        summary.weightBytes += value.constant->blob()->size();
      }
    }
    for (const Node& node : graph.nodes) {
      if (node.op != kShapeCheck) {
        ++operators[node.op];
      }
      for (const std::string_view name : subgraphNames(node)) {
        add(*node.attributes.graph(name));
      }
    }
  }
};

}  // namespace

TensorInfo describeTensor(const std::string& name, const Value& value) {
  TensorInfo info = {name, value.type, std::nullopt};
  if (!value.shape) {
    return info;
  }
  std::vector<Dimension>& shape = info.shape.emplace(value.shape->size());
  for (int axis = 0; axis < value.shape->size(); ++axis) {
    if (const Dim& size = (*value.shape)[axis]; size.known()) {
      shape[axis].size = size.value();
    }
    if (value.dimensionNames.size() == shape.size()) {
      shape[axis].name = value.dimensionNames[axis];
    }
  }
  return info;
}

ModelSummary summarize(const Graph& graph) {
  Census census;
  census.add(graph);
  for (const auto& [op, count] : census.operators) {
    census.summary.operators.push_back({op, count});
  }
  return census.summary;
}

std::string toString(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& dimension : shape) {
    text += text.empty() ? "" : ", ";
    if (dimension.size) {
      text += concat(*dimension.size);
    } else {
      text += dimension.name.empty() ? "?" : quote(dimension.name);
    }
  }
  return concat("[", text, "]");
}

}  // namespace linnet
