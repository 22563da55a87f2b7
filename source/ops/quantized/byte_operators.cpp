#include "ops/quantized/quantized_operators.h"

namespace linnet {
namespace {

template <DataType kType>
void setOutputType(ShapeContext& context) {
  context.setType(0, kType);
}

void flipSignTypes(ShapeContext& context) {
  context.setType(0, context.type(0) == kInt8 ? kUInt8 : kInt8);
}

void dynamicBytesTypes(ShapeContext& context) {
  context.setType(0, kUInt8);
  context.setType(2, kUInt8);
  context.setShape(1, {});
  context.setShape(2, {});
}

void unaryByteShapes(ShapeContext& context) {
  context.setShape(0, context.shape(0));
}

void binaryByteShapes(ShapeContext& context) {
  context.setShape(0, broadcast(context.shape(0), context.shape(1)));
}

void quantizePlanesShapes(ShapeContext& context) {
  SymbolicShape shape = channelsLastShape(context.shape(0));
  unify(shape.back(), context.attributes().integer("channels"), "the input's channels");
  shape.back() = kPixelChannels;
  context.setShape(0, shape);
}

void bytePoolShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  if (context.attributes().has("kernel_shape")) {
    shape = poolOutputShape(shape, context.attributes());
  } else {
    std::fill(shape.begin() + 1, shape.end() - 1, Dim(1));
  }
  context.setShape(0, shape);
}

}  // namespace

void defineByteOperators(OperatorRegistry& registry) {
  const auto addUnary = [&](std::string_view op, void (*types)(ShapeContext&)) {
    registry.add(
        op, {.types = types, .shapes = unaryByteShapes, .elementwise = true, .internal = true});
  };
  addUnary(kQuantizeBytes, setOutputType<kUInt8>);
  addUnary(kDequantizeBytes, setOutputType<kFloat32>);
  addUnary(kFlipSign, flipSignTypes);
  addUnary(kByteLookup, nullptr);
  for (const std::string_view op : {kQuantizedAdd, kQuantizedMul}) {
    registry.add(
        op, {.inputs = {2}, .shapes = binaryByteShapes, .elementwise = true, .internal = true});
  }
  for (const std::string_view op : {kQuantizedMaxPool, kQuantizedAveragePool}) {
    registry.add(op, {.shapes = bytePoolShapes, .internal = true});
  }
  registry.add(kQuantizePlanes,
               {.types = setOutputType<kUInt8>, .shapes = quantizePlanesShapes, .internal = true});
  registry.add(
      kDynamicQuantizeBytes,
      {.outputs = {3}, .types = dynamicBytesTypes, .shapes = unaryByteShapes, .internal = true});
}

}  // namespace linnet
