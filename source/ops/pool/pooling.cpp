#include "ops/pool/pooling.h"

#include <numeric>
#include <utility>

#include "ops/conv/window.h"

namespace linnet {
namespace {

void floatPoolTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  require(context.attributes().integer("p", 2) > 0, "p must be positive");
}

void maxPoolTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes | TypeSet{kInt8, kUInt8});
  context.setType(1, kInt64);
}

void poolShapes(ShapeContext& context) {
  const SymbolicShape input =
      context.facts(0).shape.value_or(unknownShape(poolRank(context.attributes())));
  requirePixels(input);
  const SymbolicShape output =
      channelsFirstShape(poolOutputShape(channelsLastShape(input), context.attributes()));
  context.setShape(0, output);
  context.setShape(1, output);
}

void globalPoolShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  require(shape.size() >= 2, "the input has ", shape.size(), " dimensions; expected at least 2");
  // The mean of nothing is NaN and its norm is 0, but it has no maximum.
  if (context.node().op == "GlobalMaxPool") {
    requirePixels(shape);
  }
  std::fill(shape.begin() + 2, shape.end(), Dim(1));
  context.setShape(0, shape);
}

ValueId reduceSpatialAxes(GraphBuilder& builder, const char* reduction, ValueId input) {
  ValueId axes = kNoValue;
  if (const std::optional<int> rank = builder.graph().rank(input)) {
    Integers spatial(*rank - 2);
    std::iota(spatial.begin(), spatial.end(), 2);
    axes = builder.integers(spatial);
  } else {
    const ValueId rankValue = builder.add("Size", {builder.add("Shape", {input})});
    axes = builder.add("Range", {builder.scalar(kInt64, 2), rankValue, builder.scalar(kInt64, 1)});
  }
  return builder.add(reduction, {input, axes}, {{"noop_with_empty_axes", int64_t{1}}});
}

std::vector<ValueId> lowerGlobalAveragePool(const Node& node, GraphBuilder& builder) {
  return {reduceSpatialAxes(builder, "ReduceMean", node.inputs[0])};
}

std::vector<ValueId> lowerGlobalMaxPool(const Node& node, GraphBuilder& builder) {
  return {reduceSpatialAxes(builder, "ReduceMax", node.inputs[0])};
}

std::vector<ValueId> lowerGlobalLpPool(const Node& node, GraphBuilder& builder) {
  return {addLpNorm(node, builder, [&](ValueId powers) {
    return reduceSpatialAxes(builder, "ReduceSum", powers);
  })};
}

void maxUnpoolTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  context.requireType(1, {kInt64});
  if (context.hasInput(2)) {
    context.requireType(2, {kInt64});
  }
}

/// The output of a MaxUnpool that has no `output_shape`.
SymbolicShape unpooledShape(SymbolicShape shape, const Attributes& attributes) {
  const Dims kernel(attributes.integers("kernel_shape"));
  const Window window(attributes, kernel.size());
  for (int axis = 0; axis < kernel.size(); ++axis) {
    Dim& size = shape[axis + 2];
    size = (size - 1) * window.strides[axis] + kernel[axis] - window.padsBefore[axis] -
           window.padsAfter[axis];
    require(!size.known() || size.value() >= 0, "the padding is larger than the output");
  }
  return shape;
}

void maxUnpoolShapes(ShapeContext& context) {
  const int rank = poolRank(context.attributes());
  unify(elementCount(context.shape(0, rank)), elementCount(context.shape(1)),
        "the values and their indices");
  const SymbolicShape shape = context.hasInput(2)
                                  ? context.elements(2).value_or(unknownShape(rank))
                                  : unpooledShape(context.shape(0), context.attributes());
  require(shape.size() == rank, "output_shape has ", shape.size(), " entries; expected ", rank);
  unify(shape[0], context.shape(0)[0], "the batches of output_shape and the input");
  unify(shape[1], context.shape(0)[1], "the channels of output_shape and the input");
  context.setShape(0, shape);
}

}  // namespace

SymbolicShape poolOutputShape(const SymbolicShape& input, const Attributes& attributes) {
  const int rank = poolRank(attributes);
  require(input.size() == rank, "the input has ", input.size(),
          " dimensions; kernel_shape implies ", rank);
  const Window window(attributes, rank - 2);
  const std::span<const int64_t> kernel = attributes.integers("kernel_shape");
  SymbolicShape output = input;
  for (int axis = 0; axis < rank - 2; ++axis) {
    output[axis + 1] = window.outputSize(axis, input[axis + 1], kernel[axis]);
  }
  return output;
}

int poolRank(const Attributes& attributes) {
  const Dims kernel(attributes.integers("kernel_shape"));
  require(!kernel.empty(), "kernel_shape is missing");
  return kernel.size() + 2;
}

ValueId addLpNorm(const Node& node, GraphBuilder& builder, FunctionRef<ValueId(ValueId)> sum) {
  const DataType type = builder.type(node.inputs[0]);
  // Powers would overflow 16-bit floats.
  const DataType wide = type == kFloat64 ? type : kFloat32;
  const auto order = static_cast<double>(node.attributes.integer("p", 2));
  const ValueId magnitudes = builder.add("Abs", {builder.cast(node.inputs[0], wide)});
  const ValueId total = sum(builder.add("Pow", {magnitudes, builder.scalar(wide, order)}));
  return builder.cast(builder.add("Pow", {total, builder.scalar(wide, 1 / order)}), type);
}

void definePools(OperatorRegistry& registry) {
  const auto addWindowed = [&](const char* op, int outputs, AttributeDeclaration option,
                               auto types) {
    registry.add(op, {.outputs = {1, outputs},
                      .attributes = windowAttributes({attr::flag("ceil_mode"), option}),
                      .types = types,
                      .shapes = poolShapes,
                      .acceptsUnknownRank = true});
  };
  addWindowed("AveragePool", 1, attr::flag("count_include_pad"), floatPoolTypes);
  addWindowed("LpPool", 1, attr::integer("p"), floatPoolTypes);
  addWindowed("MaxPool", 2, attr::flag("storage_order"), maxPoolTypes);

  const auto addGlobal = [&](const char* op, auto lower, AttributeDeclarations attributes = {}) {
    registry.add(op, {.attributes = std::move(attributes),
                      .types = floatPoolTypes,
                      .shapes = globalPoolShapes,
                      .lower = lower});
  };
  addGlobal("GlobalAveragePool", lowerGlobalAveragePool);
  addGlobal("GlobalLpPool", lowerGlobalLpPool, {attr::integer("p")});
  addGlobal("GlobalMaxPool", lowerGlobalMaxPool);

  registry.add("MaxUnpool", {.inputs = {2, 3},
                             .attributes = {attr::integers("kernel_shape"), attr::integers("pads"),
                                            attr::integers("strides")},
                             .types = maxUnpoolTypes,
                             .shapes = maxUnpoolShapes,
                             .shapeInputs = {2},
                             .checksIndices = true});
}

}  // namespace linnet
