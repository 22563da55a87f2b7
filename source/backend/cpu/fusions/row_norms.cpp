/// Makes a RowNormalization of ONNX's two operators, of the nodes that older exporters write for
/// them, and of the residual Add before it. Its execution is in ops/reduce/, with the group norms.
///
/// Exporters differ in everything but the root of the variance, so matching starts there, looks
/// back for the input and forward for the scale and the bias:
///
///     deviation = x - ReduceMean(x), or x itself for RMSNorm
///     root      = Sqrt(ReduceMean(deviation^2) + epsilon)
///     y         = deviation / root * scale + bias
///
/// Only the last node is overwritten, so a value inside the pattern may have other readers.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/row_norms.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"
#include "passes/operands.h"

namespace linnet::cpu {
namespace {

using passes::otherOperand;
using passes::rewriteAs;
using passes::scalarOperand;

void rowNormShapes(ShapeContext& context) {
  context.registry().at("LayerNormalization").shapes(context);
  const SymbolicShape& shape = context.shape(kNormInput);
  if (context.hasInput(kNormResidual)) {
    const SymbolicShape& residual = context.shape(kNormResidual, shape.size());
    for (int axis = 0; axis < shape.size(); ++axis) {
      unify(shape[axis], residual[axis], "the sizes of the input and the residual");
    }
  }
  context.setShape(kNormSum, shape);
}

std::vector<ValueId> lowerRowNorm(const Node& node, GraphBuilder& builder) {
  const DataType type = workingType(builder.type(node.inputs[kNormInput]));
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    input = input != kNoValue ? builder.cast(input, type) : kNoValue;
  }
  std::vector<ValueId> outputs =
      builder.addWithOutputs(static_cast<int>(node.outputs.size()), kRowNorm, inputs,
                             {{"axis", node.attributes.integer("axis", -1)},
                              {"centered", int64_t{node.op == "LayerNormalization" ? 1 : 0}},
                              {"epsilon", node.attributes.real("epsilon", kDefaultNormEpsilon)}});
  outputs[kNormOutput] = builder.cast(outputs[kNormOutput], builder.type(node.inputs[kNormScale]));
  for (size_t index = kNormMean; index < outputs.size(); ++index) {
    outputs[index] = builder.cast(outputs[index], node.attributes.type("stash_type", kFloat32));
  }
  return outputs;
}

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

void recognizeNorms(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (node.output(0) != kNoValue && graph.values[node.outputs[0]].type == kFloat32) {
      recognizeNorm(graph, uses, node);
    }
  }
}

/// Whether the node is a plain sum of two different float32 tensors of one shape.
bool isResidualSum(const Graph& graph, const Node& add) {
  const Value& left = graph.values[add.inputs[0]];
  return left.type == kFloat32 && left.shape && left.shape == graph.values[add.inputs[1]].shape &&
         add.inputs[0] != add.inputs[1] && !hasActivation(add);
}

void fuseResidualNorms(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  const auto isFixed = [&](ValueId id) { return id == kNoValue || graph.constant(id) != nullptr; };
  for (Node& norm : graph.nodes) {
    Node* add = norm.op == kRowNorm ? uses.producer(norm.inputs[kNormInput], "Add") : nullptr;
    if (add == nullptr || !isResidualSum(graph, *add) || norm.input(kNormResidual) != kNoValue ||
        !isFixed(norm.input(kNormScale)) || !isFixed(norm.input(kNormBias))) {
      continue;
    }
    norm.inputs = {add->inputs[0], norm.input(kNormScale), norm.input(kNormBias), add->inputs[1]};
    if (uses.onlyReader(add->outputs[0]) == nullptr) {
      norm.outputs.resize(kNormSum, kNoValue);
      norm.outputs.push_back(add->outputs[0]);
    }
    // It takes the Add's place, which is before every other reader of the sum.
    *add = norm;
    norm.op.clear();
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

}  // namespace

void addRowNorms(CreatorRegistry& registry) {
  registry.define(kRowNorm, {.inputs = {1, kNormResidual + 1},
                             .outputs = {1, kNormSum + 1},
                             .types = uniformTypes<kFloatTypes>,
                             .shapes = rowNormShapes});
  registry.lower("LayerNormalization", lowerRowNorm);
  registry.lower("RMSNormalization", lowerRowNorm);
  registry.addPass(PassStage::kPatterns, recognizeNorms);
  // By then a product has taken each Add that it can.
  registry.addPass(PassStage::kFinal, fuseResidualNorms);
}

}  // namespace linnet::cpu
