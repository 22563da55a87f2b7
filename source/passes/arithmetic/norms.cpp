#include <algorithm>

#include "ops/elementwise/arithmetic_operators.h"
#include "passes/arithmetic/arithmetic_rewrites.h"
#include "passes/arithmetic/operands.h"

namespace linnet::passes {
namespace {

/// A mean over the axes from `axis` on, which it keeps.
struct RowMean {
  ValueId input;
  int axis;

  bool operator==(const RowMean&) const = default;
};

std::optional<RowMean> rowMeanOf(const Graph& graph, const UseIndex& uses, ValueId id) {
  const Node* node = uses.producer(id, "ReduceMean");
  const Constant* listed = node != nullptr ? graph.constant(node->input(1)) : nullptr;
  const int rank = listed != nullptr ? graph.rank(node->inputs[0]).value_or(0) : 0;
  if (rank == 0 || !node->attributes.flag("keepdims", true)) {
    return std::nullopt;
  }
  AxisVector<bool> reduced(rank, false);
  for (int64_t index = 0; index < listed->count(); ++index) {
    reduced[normalizeAxis(listed->integer(index), rank)] = true;
  }
  if (!reduced.back() || !std::is_sorted(reduced.begin(), reduced.end())) {
    return std::nullopt;
  }
  return RowMean{node->inputs[0],
                 static_cast<int>(std::count(reduced.begin(), reduced.end(), false))};
}

ValueId baseOfSquare(const Graph& graph, const Node* node) {
  const bool squares =
      node != nullptr && ((node->op == "Mul" && node->inputs[0] == node->inputs[1]) ||
                          (node->op == "Pow" && scalarOperand(graph, *node, 1) == 2));
  return squares ? node->inputs[0] : kNoValue;
}

/// mean(deviation^2) + epsilon, where the deviation is `input` less `mean`, if there is one.
struct Variance {
  ValueId input;
  ValueId deviation;
  ValueId mean;
  int axis;
  float epsilon;

  Attributes normAttributes() const {
    return {{"axis", int64_t{axis}},
            {"centered", int64_t{mean != kNoValue ? 1 : 0}},
            {"epsilon", epsilon}};
  }
};

std::optional<Variance> varianceOf(const Graph& graph, const UseIndex& uses, ValueId id) {
  const Node* sum = uses.producer(id, "Add");
  if (sum == nullptr) {
    return std::nullopt;
  }
  const int constantSide = graph.constant(sum->inputs[0]) != nullptr ? 0 : 1;
  const std::optional<double> epsilon = scalarOperand(graph, *sum, constantSide);
  const std::optional<RowMean> squares = rowMeanOf(graph, uses, sum->inputs[1 - constantSide]);
  const ValueId deviation = squares ? baseOfSquare(graph, uses.producer(squares->input)) : kNoValue;
  if (!epsilon || !squares || deviation == kNoValue) {
    return std::nullopt;
  }
  Variance variance{deviation, deviation, kNoValue, squares->axis, static_cast<float>(*epsilon)};
  const Node* difference = uses.producer(deviation, "Sub");
  if (difference != nullptr && rowMeanOf(graph, uses, difference->inputs[1]) ==
                                   RowMean{difference->inputs[0], squares->axis}) {
    variance.input = difference->inputs[0];
    variance.mean = difference->inputs[1];
  }
  return variance;
}

/// Whether a value is a constant with an element for each position in a row.
bool isRowConstant(const Graph& graph, ValueId id, const Variance& variance) {
  const Constant* constant = graph.constant(id);
  const std::optional<SymbolicShape>& shape = graph.values[variance.input].shape;
  return constant != nullptr && shape &&
         broadcast(*shape, toSymbolic(constant->dims())) == *shape &&
         elementCount(*shape, variance.axis, shape->size()) == constant->count();
}

/// Makes `node` the norm, and then likewise the Mul by a scale and the Add of a bias after it.
void rewriteAsNorm(const Graph& graph, const UseIndex& uses, Node* node, const Variance& variance) {
  std::vector<ValueId> inputs{variance.input};
  rewriteAs(*node, kRowNorm, inputs, variance.normAttributes());
  for (const char* op : {"Mul", "Add"}) {
    Node* reader = uses.onlyReader(node->outputs[0], op);
    const ValueId operand = reader != nullptr ? otherOperand(*reader, node->outputs[0]) : kNoValue;
    inputs.push_back(isRowConstant(graph, operand, variance) ? operand : kNoValue);
    if (inputs.back() != kNoValue) {
      node = reader;
      rewriteAs(*node, kRowNorm, inputs, variance.normAttributes());
    }
  }
}

/// TensorFlow's form: x * factor + (bias - mean * factor), where factor = inverse * scale.
void recognizeFoldedNorm(const Graph& graph, const UseIndex& uses, ValueId factor, ValueId scale,
                         const Variance& variance) {
  const auto productWith = [&](ValueId operand) {
    for (const Node* reader : uses.readers(factor)) {
      if (reader->op == "Mul" && otherOperand(*reader, factor) == operand) {
        return reader->outputs[0];
      }
    }
    return kNoValue;
  };
  const ValueId scaled = productWith(variance.input);
  const ValueId scaledMean = productWith(variance.mean);
  const Node* shift = uses.onlyReader(scaledMean, "Sub");
  Node* sum = uses.onlyReader(scaled, "Add");
  if (shift != nullptr && sum != nullptr && otherOperand(*sum, scaled) == shift->outputs[0] &&
      isRowConstant(graph, scale, variance) && isRowConstant(graph, shift->inputs[0], variance)) {
    rewriteAs(*sum, kRowNorm, {variance.input, scale, shift->inputs[0]}, variance.normAttributes());
  }
}

void recognizeFromInverse(const Graph& graph, const UseIndex& uses, ValueId inverse,
                          const Variance& variance) {
  Node* product = uses.onlyReader(inverse, "Mul");
  if (product == nullptr) {
    return;
  }
  const ValueId operand = otherOperand(*product, inverse);
  if (operand == variance.deviation) {
    rewriteAsNorm(graph, uses, product, variance);
  } else if (variance.mean != kNoValue) {
    recognizeFoldedNorm(graph, uses, product->outputs[0], operand, variance);
  }
}

}  // namespace

void recognizeNorm(Graph& graph, const UseIndex& uses, Node& root) {
  double exponent = root.op == "Sqrt" ? 0.5 : 0;
  if (root.op == "Pow") {
    exponent = scalarOperand(graph, root, 1).value_or(0);
  }
  const std::optional<Variance> variance =
      exponent == 0.5 || exponent == -0.5 ? varianceOf(graph, uses, root.inputs[0]) : std::nullopt;
  if (!variance) {
    return;
  }
  if (exponent < 0) {
    recognizeFromInverse(graph, uses, root.outputs[0], *variance);
    return;
  }
  Node* reader = uses.onlyReader(root.outputs[0]);
  if (reader == nullptr) {
    return;
  }
  if (reader->op == "Div" && reader->inputs[0] == variance->deviation) {
    rewriteAsNorm(graph, uses, reader, *variance);
  } else if (reader->op == "Reciprocal" ||
             (reader->op == "Div" && scalarOperand(graph, *reader, 0) == 1)) {
    recognizeFromInverse(graph, uses, reader->outputs[0], *variance);
  }
}

}  // namespace linnet::passes
