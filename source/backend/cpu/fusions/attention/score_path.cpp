#include "backend/cpu/fusions/attention/score_path.h"

#include <algorithm>
#include <string>

#include "base/text.h"
#include "ops/movement/reshape.h"

namespace linnet::cpu {
namespace {

bool extendScorePath(const Graph& graph, const UseIndex& uses, ValueId id, bool isBeforeSoftmax,
                     std::vector<ScoreLink>& path) {
  // Exporters write at most a dozen such nodes.
  constexpr size_t kLongestPath = 20;
  const Node* node = uses.producer(id);
  const auto readsElements = [](const Node* reader) {
    return reader->op != "Shape" && reader->op != "IsNaN" && reader->op != "ReduceMax";
  };
  if (node == nullptr || path.size() == kLongestPath ||
      !kFloatTypes.contains(graph.values[id].type) ||
      std::ranges::count_if(uses.readers(id), readsElements) != 1) {
    return false;
  }
  if (isBeforeSoftmax && productFormOf(graph, *node) != ProductForm::kNone) {
    path.push_back({node, 0});
    return true;
  }
  const bool isSoftmax = node->op == "Softmax" && !isBeforeSoftmax;
  const bool joinsSinks = isBeforeSoftmax && node->op == "Concat" &&
                          (path.back().node->op == "Softmax" || path.back().node->op == "Sub");
  const bool passesOn = joinsSinks || isSoftmax || node->op == "Cast" || isReshape(node->op) ||
                        node->op == (isBeforeSoftmax ? "Clip" : "Slice");
  for (int side = 0; side < std::ssize(node->inputs); ++side) {
    if (passesOn ? side == 0
                 : stepKindOf(*node, side) && (isBeforeSoftmax || node->op == "Where")) {
      path.push_back({node, side});
      if (extendScorePath(graph, uses, node->inputs[side], isBeforeSoftmax || isSoftmax, path)) {
        return true;
      }
      path.pop_back();
    }
  }
  return false;
}

}  // namespace

ProductForm productFormOf(const Graph& graph, const Node& node) {
  if (node.op != "Einsum") {
    return node.op == "MatMul" ? ProductForm::kPlain : ProductForm::kNone;
  }
  std::string equation(node.attributes.text("equation", ""));
  std::erase(equation, ' ');
  const size_t length = equation.find(',');
  if (length < 2 || length > equation.size()) {
    return ProductForm::kNone;
  }
  const std::string leading = equation.substr(0, length - 2);
  const char row = equation[length - 2];
  const char depth = equation[length - 1];
  const std::string output = leading + row + equation.back();
  const auto isWith = [&](std::string_view last, int depthFromEnd) {
    // Unlike a MatMul, an Einsum would broadcast a depth of 1.
    const std::optional<SymbolicShape>& left = graph.values[node.inputs[0]].shape;
    const std::optional<SymbolicShape>& right = graph.values[node.inputs[1]].shape;
    return equation == concat(equation.substr(0, length + 1), leading, last, "->", output) &&
           output.find(depth) == std::string::npos && depth != '.' && row != '.' && left && right &&
           left->back() == (*right)[right->size() - depthFromEnd];
  };
  if (isWith(std::string{depth, output.back()}, 2)) {
    return ProductForm::kPlain;
  }
  return isWith(std::string{output.back(), depth}, 1) ? ProductForm::kByTranspose
                                                      : ProductForm::kNone;
}

std::optional<ScoreStep::Kind> stepKindOf(const Node& node, int side) {
  using Kind = ScoreStep::Kind;
  if (node.op == "Where") {
    return side == 0 ? std::nullopt
                     : std::optional(side == 1 ? Kind::kKeepWhere : Kind::kFillWhere);
  }
  constexpr std::string_view kByKind[] = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Tanh"};
  const auto kind = static_cast<Kind>(std::ranges::find(kByKind, node.op) - std::begin(kByKind));
  const bool isOrdered = kind == Kind::kSubtract || kind == Kind::kDivide;
  if (kind > Kind::kTanh || node.inputs.size() != (kind == Kind::kTanh ? 1U : 2U) ||
      (isOrdered && side != 0)) {
    return std::nullopt;
  }
  return kind;
}

std::vector<ScoreLink> findScorePath(const Graph& graph, const UseIndex& uses, ValueId weights) {
  std::vector<ScoreLink> path;
  extendScorePath(graph, uses, weights, false, path);
  return path;
}

}  // namespace linnet::cpu
