/// The rules of the products on bytes, and of those by compressed weights.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "ops/conv/convolution.h"

namespace linnet::cpu {
namespace {

void quantizedProductTypes(ShapeContext& context) {
  context.setType(0, context.attributes().type("output_type", kInt32));
}

void setQuantizedProductShape(ShapeContext& context, const SymbolicShape& output) {
  checkProductInputs(context, kProductWeights, output);
  for (const int input : {kInputZeroPoint, kInputScale}) {
    if (context.hasInput(input)) {
      unify(elementCount(context.shape(input)), 1, "the input's scales or zero points, and one");
    }
  }
  context.setShape(0, output);
}

void quantizedConvShapes(ShapeContext& context) {
  setQuantizedProductShape(
      context, convOutputShape(context.shape(0), context.shape(1), context.attributes()));
}

/// The shape of a product by one right matrix, or by one for each left matrix.
SymbolicShape productShape(SymbolicShape left, const Dim& depth, const Dim& columns) {
  require(!left.empty(), "a scalar is not a matrix");
  unify(left.back(), depth, "the inner dimensions");
  left.back() = columns;
  return left;
}

void quantizedMatMulShapes(ShapeContext& context) {
  const SymbolicShape& right = context.shape(1);
  const int batchRank = right.size() - 2;
  for (int axis = 0; axis < batchRank; ++axis) {
    unify(context.shape(0, right.size())[axis], right[axis], "the batches");
  }
  const bool transposed = context.attributes().flag("transposed");
  setQuantizedProductShape(context,
                           productShape(context.shape(0), right[batchRank + (transposed ? 1 : 0)],
                                        right[batchRank + (transposed ? 0 : 1)]));
}

void blockMatMulShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const SymbolicShape output =
      productShape(context.shape(0), attributes.integer("depth"), attributes.integer("columns"));
  checkProductInputs(context, kProductWeights, output);
  context.setShape(0, output);
}

}  // namespace

void addQuantizedProducts(CreatorRegistry& registry) {
  for (const std::string_view op : {kQuantizedConv, kQuantizedMatMul}) {
    registry.define(op,
                    {.inputs = {2, kInputScale + 1},
                     .types = quantizedProductTypes,
                     .shapes = op == kQuantizedConv ? quantizedConvShapes : quantizedMatMulShapes});
  }
  registry.add(kQuantizedConv, {.plan = planQuantizedConv});
  registry.add(kQuantizedMatMul, {.plan = planQuantizedMatMul});

  registry.define(kBlockMatMul, {.inputs = {2, kBlockZeroPoints + 1}, .shapes = blockMatMulShapes});
  registry.add(kBlockMatMul, {.plan = planBlockMatMul, .flushesDenormals = true});
}

}  // namespace linnet::cpu
