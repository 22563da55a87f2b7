/// The CPU's form of MatMul and Gemm, which can take in the operators around it.
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "ops/integer_lists.h"
#include "ops/matmul/matrix_product.h"

namespace linnet::cpu {
namespace {

void fusedMatMulShapes(ShapeContext& context) {
  SymbolicShape output = matMulOutputShape(
      context.shape(0), swapMatrixAxes(context.shape(1), context.attributes().flag("transposed")));
  if (context.inputCount() > kFurtherWeights) {
    output.back() = output.back() * (1 + context.inputCount() - kFurtherWeights);
  }
  checkProductInputs(context, kProductWeights, output);
  context.setShape(0, output);
}

std::vector<ValueId> lowerMatMul(const Node& node, GraphBuilder& builder) {
  return {builder.add(kFusedMatMul, node.inputs)};
}

std::vector<ValueId> lowerGemm(const Node& node, GraphBuilder& builder) {
  const Attributes& attributes = node.attributes;
  const DataType type = builder.type(node.inputs[0]);
  const auto scaled = [&](ValueId value, float factor) {
    return factor == 1 ? value : builder.add("Mul", {value, builder.scalar(type, factor)});
  };
  ValueId left = node.inputs[0];
  if (const int rank = builder.graph().rank(left).value_or(2);
      attributes.flag("transA") && rank > 1) {
    Integers order = firstAxes(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    left = builder.transpose(left, order);
  }
  const ValueId product = builder.add(kFusedMatMul, {left, node.inputs[1]},
                                      {{"transposed", attributes.integer("transB", 0)}});
  const ValueId result = scaled(product, attributes.real("alpha", 1));
  const float beta = attributes.real("beta", 1);
  if (node.input(2) == kNoValue || beta == 0) {
    return {result};
  }
  return {builder.add("Add", {result, scaled(node.inputs[2], beta)})};
}

}  // namespace

void addFusedMatMul(CreatorRegistry& registry) {
  registry.lower("MatMul", lowerMatMul);
  registry.lower("Gemm", lowerGemm);
  registry.define(
      kFusedMatMul,
      {.inputs = {2, kVariadic}, .types = matrixProductTypes, .shapes = fusedMatMulShapes});
  registry.add(kFusedMatMul, {.plan = planMatMul,
                              .types = {kFloat32, kFloat64, kInt32, kInt64, kUInt32, kUInt64},
                              .stridedRows = true,
                              .flushesDenormals = true});
  registry.add(
      "GroupedMatMul",
      {.plan = planGroupedMatMul, .types = {kFloat32, kFloat64}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
