#include "ops/quantized/block_operators.h"

#include "base/text.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// The weights in each row of an input.
Dim depthOfBlocks(const ShapeContext& context, int weights) {
  const BlockTraits& traits = blockTraitsOf(context.attributes());
  return divideEvenly(context.shape(weights, 2)[1], traits.bytes, "the bytes of a row of blocks") *
         traits.weights;
}

void blockMatMulTypes(ShapeContext& context) {
  blockTraitsOf(context.attributes());
  context.requireType(0, {kFloat32});
  context.requireType(1, {kUInt8});
}

void blockMatMulShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  require(!shape.empty(), "a scalar is not a matrix");
  unify(shape.back(), depthOfBlocks(context, 1), "the input's last dimension and the weights'");
  shape.back() = context.shape(1)[0];
  context.setShape(0, shape);
}

void blockGatherTypes(ShapeContext& context) {
  blockTraitsOf(context.attributes());
  context.requireType(0, {kUInt8});
  requireIndexType(context, 1);
  context.setType(0, kFloat32);
}

void blockGatherShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(1);
  shape.pushBack(depthOfBlocks(context, 0));
  context.setShape(0, shape);
}

/// Expands the weights. The CPU's passes keep constant ones in their blocks instead.
std::vector<ValueId> lowerBlockMatMul(const Node& node, GraphBuilder& builder) {
  const ValueId weights = node.inputs[1];
  const ValueId rows = builder.add(
      "Range", {builder.scalar(kInt64, 0),
                builder.scalar(kInt64, static_cast<double>(knownSize(builder, weights, 0))),
                builder.scalar(kInt64, 1)});
  const ValueId floats = builder.add(kBlockQuantizedGather, {weights, rows}, node.attributes);
  return {builder.add("MatMul", {node.inputs[0], builder.transpose(floats, {1, 0})})};
}

}  // namespace

const BlockTraits& blockTraitsOf(const Attributes& attributes) {
  const std::string_view name = attributes.text("format", "");
  const BlockTraits* traits = findBlockFormat(name);
  requireSupported(traits != nullptr, "the format ", quote(name), " is not supported");
  return *traits;
}

void defineBlockOperators(OperatorRegistry& registry) {
  registry.add(kBlockQuantizedMatMul, {.inputs = {2},
                                       .attributes = {attr::text("format")},
                                       .types = blockMatMulTypes,
                                       .shapes = blockMatMulShapes,
                                       .lower = lowerBlockMatMul});
  registry.add(kBlockQuantizedGather, {.inputs = {2},
                                       .attributes = {attr::text("format")},
                                       .types = blockGatherTypes,
                                       .shapes = blockGatherShapes,
                                       .checksIndices = true});
}

}  // namespace linnet
