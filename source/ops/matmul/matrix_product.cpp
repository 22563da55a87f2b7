#include "ops/matmul/matrix_product.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/graph_builder.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void matMulShapes(ShapeContext& context) {
  context.setShape(0, matMulOutputShape(context.shape(0), context.shape(1)));
}

void gemmTypes(ShapeContext& context) {
  matrixProductTypes(context);
  const auto isWhole = [&](std::string_view name) {
    const float factor = context.attributes().real(name, 1);
    return factor == std::trunc(factor);
  };
  requireSupported(kFloatTypes.contains(context.type(0)) ||
                       (isWhole("alpha") && (!context.hasInput(2) || isWhole("beta"))),
                   "alpha and beta must be whole numbers for integer inputs");
}

void gemmShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const SymbolicShape& left = context.shape(0);
  const SymbolicShape output =
      matMulOutputShape(swapMatrixAxes(left, attributes.flag("transA") && left.size() > 1),
                        swapMatrixAxes(context.shape(1, 2), attributes.flag("transB")));
  if (context.hasInput(2)) {
    const SymbolicShape sum = broadcast(output, context.shape(2));
    require(std::equal(sum.begin(), sum.end(), output.begin(), output.end(),
                       std::not_fn(provablyDiffer)),
            "C of shape ", context.shape(2), " does not broadcast to ", output);
  }
  context.setShape(0, output);
}

void groupedMatMulTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  context.requireSameType(1, 0);
  context.requireType(2, kIndexTypes);
  context.requireSameType(3, 0);
}

void groupedMatMulShapes(ShapeContext& context) {
  const SymbolicShape weights =
      swapMatrixAxes(context.shape(1, 3), context.attributes().flag("transB"));
  const SymbolicShape& input = context.shape(0, 2);
  const SymbolicShape& choices = context.shape(2, 2);
  unify(input[1], weights[1], "the inner dimensions");
  if (context.hasInput(3)) {
    const SymbolicShape& bias = context.shape(3, 2);
    unify(bias[0], weights[0], "the groups of the bias and the weights");
    unify(bias[1], weights[2], "the bias and the output channels");
  }
  context.setShape(0, {unify(input[0], choices[0], "the rows of the input and of group_indices"),
                       choices[1], weights[2]});
}

}  // namespace

void matrixProductTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes | TypeSet{kInt32, kInt64, kUInt32, kUInt64});
  for (int input = 1; input < context.inputCount(); ++input) {
    context.requireSameType(input, 0);
  }
}

SymbolicShape matMulOutputShape(const SymbolicShape& left, const SymbolicShape& right) {
  require(!left.empty() && !right.empty(), "a scalar is not a matrix");
  const int leftBatch = std::max(left.size() - 2, 0);
  const int rightBatch = std::max(right.size() - 2, 0);
  unify(left.back(), right[rightBatch], "the inner dimensions");
  SymbolicShape output = broadcast(left.slice(0, leftBatch), right.slice(0, rightBatch));
  if (left.size() > 1) {
    output.pushBack(left[leftBatch]);
  }
  if (right.size() > 1) {
    output.pushBack(right.back());
  }
  return output;
}

SymbolicShape swapMatrixAxes(SymbolicShape shape, bool swap) {
  if (swap) {
    require(shape.size() >= 2, "only a matrix can be transposed");
    std::swap(shape[shape.size() - 2], shape.back());
  }
  return shape;
}

void defineMatrixProducts(OperatorRegistry& registry) {
  registry.add("MatMul", {.inputs = {2}, .types = matrixProductTypes, .shapes = matMulShapes});
  registry.add("Gemm", {.inputs = {2, 3},
                        .attributes = {attr::real("alpha"), attr::real("beta"),
                                       attr::integer("transA"), attr::integer("transB")},
                        .types = gemmTypes,
                        .shapes = gemmShapes});
  registry.add("GroupedMatMul", {.inputs = {3, 4},
                                 .attributes = {attr::integer("transB")},
                                 .types = groupedMatMulTypes,
                                 .shapes = groupedMatMulShapes});
}

}  // namespace linnet
