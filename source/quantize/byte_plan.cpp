#include "quantize/byte_plan.h"

#include <algorithm>
#include <initializer_list>

#include "graph/renumbering.h"
#include "graph/use_index.h"
#include "ops/operator_registry.h"

namespace linnet::quantizer {
namespace {

bool isOneOf(const Node& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::find(operators, node.op) != operators.end();
}

bool onlySelects(const Node& node) {
  return isOneOf(node, {"Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
}

/// The inputs that would be bytes if the node ran in integers.
std::span<const ValueId> dataInputs(const Node& node) {
  return std::span(node.inputs).first(onlySelects(node) ? 1 : node.inputs.size());
}

/// The one value that all inputs of an elementwise node are functions of, or kNoValue. If that
/// value is in bytes, the backend computes the whole function with a table of 256 results.
ValueId commonRoot(const Graph& graph, const Node& node, const std::vector<ValueId>& roots) {
  const OperatorDefinition* definition = builtinOperators().find(node.op);
  if (definition == nullptr || !definition->elementwise) {
    return kNoValue;
  }
  ValueId root = kNoValue;
  for (const ValueId input : node.inputs) {
    if (input == kNoValue || (graph.constant(input) != nullptr && graph.rank(input) == 0)) {
      continue;
    }
    if (roots[input] == kNoValue || (root != kNoValue && roots[input] != root)) {
      return kNoValue;
    }
    root = roots[input];
  }
  return root;
}

/// For each value that integer kernels could give: the output of such a kernel that it is an
/// elementwise function of. For the rest, kNoValue.
std::vector<ValueId> findRoots(const Graph& graph, std::span<const Layer> layers) {
  std::vector<ValueId> roots(graph.values.size(), kNoValue);
  for (const Layer& layer : layers) {
    if (const Node& node = graph.nodes[layer.node]; node.op == "Conv" && !layer.keepsFloat) {
      roots[node.outputs[0]] = node.outputs[0];
    }
  }
  for (const Node& node : graph.nodes) {
    const ValueId output = node.output(0);
    if (node.op == "Conv" || node.outputs.size() != 1 || output == kNoValue ||
        graph.values[output].type != kFloat32) {
      continue;
    }
    roots[output] = commonRoot(graph, node, roots);
    const bool takesBytes = onlySelects(node) || isOneOf(node, {"Add", "AveragePool", "Concat",
                                                                "GlobalAveragePool", "Mul", "Sub"});
    if (roots[output] == kNoValue && takesBytes &&
        std::ranges::all_of(dataInputs(node), [&](ValueId id) { return roots[id] != kNoValue; })) {
      roots[output] = output;
    }
  }
  return roots;
}

}  // namespace

BytePlan::BytePlan(Graph& graph, std::span<const Layer> layers)
    : stored(graph.values.size()), rangeSource(identityTable(graph)) {
  const UseIndex uses(graph);
  const std::vector<ValueId> roots = findRoots(graph, layers);
  for (const Layer& layer : layers) {
    if (layer.multipliesBytes && !layer.keepsFloat) {
      measured.push_back(graph.nodes[layer.node].inputs[0]);
    }
  }

  for (std::vector<ValueId> wanted = measured; !wanted.empty();) {
    const ValueId id = wanted.back();
    wanted.pop_back();
    const ValueId root = roots[id];
    if (root == kNoValue || stored[id]) {
      continue;
    }
    stored[id] = true;
    measured.push_back(id);
    // A clamp is part of the rounding that comes before it.
    const bool clamps =
        isOneOf(*uses.producer(id), {"Clip", "Relu"}) && uses.onlyReader(root) == uses.producer(id);
    if (root != id && !clamps) {
      wanted.push_back(root);
    } else if (const Node& producer = *uses.producer(root); producer.op != "Conv") {
      wanted.insert(wanted.end(), dataInputs(producer).begin(), dataInputs(producer).end());
    }
  }

  for (const Node& node : graph.nodes) {
    if (onlySelects(node) && stored[node.outputs[0]]) {
      rangeSource[node.outputs[0]] = rangeSource[node.inputs[0]];
    }
  }
  renumber(measured, rangeSource);
  std::ranges::sort(measured);
  measured.erase(std::unique(measured.begin(), measured.end()), measured.end());
}

}  // namespace linnet::quantizer
