/// Conversions between floats and quantised integers.

#include "ops/graph_builder.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

constexpr TypeSet kQuantizedTypes{kInt4, kUInt4, kInt8, kUInt8, kInt16, kUInt16};
constexpr TypeSet kScaleTypes{kFloat16, kBFloat16, kFloat32};

/// The type that an attribute names, where 0 stands for the default.
DataType chosenType(const Attributes& attributes, std::string_view name, DataType fallback,
                    TypeSet allowed) {
  const DataType type =
      attributes.integer(name, 0) == 0 ? fallback : attributes.type(name, fallback);
  requireSupported(allowed.contains(type), name, " is ", type, "; expected ", allowed);
  return type;
}

void quantizeTypes(ShapeContext& context) {
  context.requireType(0, kScaleTypes | TypeSet{kInt32});
  context.requireType(1, kScaleTypes | TypeSet{kInt32});
  chosenType(context.attributes(), "precision", kFloat32, kScaleTypes);
  const DataType type = chosenType(context.attributes(), "output_dtype",
                                   context.hasInput(2) ? context.type(2) : kUInt8, kQuantizedTypes);
  if (context.hasInput(2)) {
    context.requireType(2, {type});
  }
  context.setType(0, type);
}

void dequantizeTypes(ShapeContext& context) {
  context.requireType(0, kQuantizedTypes | TypeSet{kInt32});
  context.requireType(1, kScaleTypes);
  context.requireSameType(2, 0);
  context.setType(0,
                  chosenType(context.attributes(), "output_dtype", context.type(1), kScaleTypes));
}

void quantizationShapes(ShapeContext& context) {
  const SymbolicShape& shape = context.shape(0);
  const int64_t block = context.attributes().integer("block_size", 0);
  require(block >= 0, "block_size is ", block, "; expected 0 or more");
  const Dim scales = elementCount(context.shape(1));
  if (scales == 1) {
    requireOneElement(context, 2, "the zero point");
  } else if (scales.known()) {
    const int axis = normalizeAxis(context.attributes().integer("axis", 1), shape.size());
    SymbolicShape expected{shape[axis]};
    if (block > 0) {
      expected = shape;
      expected[axis] = ceilDivide(shape[axis], block);
    }
    requireShape(context, 1, expected, "the scale");
    requireShape(context, 2, expected, "the zero point");
  }
  context.setShape(0, shape);
}

void dynamicQuantizeTypes(ShapeContext& context) {
  context.requireType(0, {kFloat32});
  context.setType(0, kUInt8);
  context.setType(2, kUInt8);
  context.setShape(1, {});
  context.setShape(2, {});
}

void dynamicQuantizeShapes(ShapeContext& context) {
  context.setShape(0, context.shape(0));
}

std::vector<ValueId> lowerDynamicQuantize(const Node& node, GraphBuilder& builder) {
  const ValueId input = node.inputs[0];
  const ValueId zero = builder.scalar(kFloat32, 0);
  const Attributes toScalar{{"keepdims", int64_t{0}}};
  const ValueId low = builder.add("Min", {builder.add("ReduceMin", {input}, toScalar), zero});
  const ValueId high = builder.add("Max", {builder.add("ReduceMax", {input}, toScalar), zero});
  const ValueId step =
      builder.add("Div", {builder.add("Sub", {high, low}), builder.scalar(kFloat32, 255)});
  const ValueId scale =
      builder.add("Where", {builder.add("Equal", {high, low}), builder.scalar(kFloat32, 1), step});
  const ValueId zeroPoint = builder.add("QuantizeLinear", {builder.add("Neg", {low}), scale});
  return {builder.add("QuantizeLinear", {input, scale, zeroPoint}), scale, zeroPoint};
}

}  // namespace

void defineQuantization(OperatorRegistry& registry) {
  registry.add("QuantizeLinear",
               {.inputs = {2, 3},
                .attributes = {attr::integer("axis"), attr::integer("block_size"),
                               attr::integer("output_dtype"), attr::integer("precision"),
                               attr::flag("saturate")},
                .types = quantizeTypes,
                .shapes = quantizationShapes});
  registry.add("DequantizeLinear",
               {.inputs = {2, 3},
                .attributes = {attr::integer("axis"), attr::integer("block_size"),
                               attr::integer("output_dtype")},
                .types = dequantizeTypes,
                .shapes = quantizationShapes});
  registry.add("DynamicQuantizeLinear", {.outputs = {3},
                                         .types = dynamicQuantizeTypes,
                                         .shapes = dynamicQuantizeShapes,
                                         .lower = lowerDynamicQuantize});
}

}  // namespace linnet
