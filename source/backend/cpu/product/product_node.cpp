#include "backend/cpu/product/product_node.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/conv/conv_transpose.h"
#include "ops/conv/convolution.h"
#include "ops/lowering_steps.h"
#include "ops/matmul/matrix_product.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

constexpr std::string_view kFusedKind = "fused_activation";
constexpr std::string_view kFusedAlpha = "fused_alpha";
constexpr std::string_view kFusedBeta = "fused_beta";

std::string layerPrefix(int layer) {
  return concat(layer, ".");
}

void checkOptionalInputs(const ShapeContext& context, int layer, const SymbolicShape& output) {
  const auto shapeOf = [&](ProductInput input, int rank) {
    const int index = layerInput(layer, input);
    return context.hasInput(index) ? &context.shape(index, rank) : nullptr;
  };
  for (const ProductInput input : {kProductBias, kProductScale, kWeightZeroPoints}) {
    if (const SymbolicShape* channels = shapeOf(input, 1)) {
      require(!output.empty(), "a scalar product takes no bias");
      unify(channels->back(), output.back(), "the bias and the output channels");
    }
  }
  const SymbolicShape* addend = shapeOf(kProductAddend, output.size());
  for (int axis = 0; addend != nullptr && axis < output.size(); ++axis) {
    unify((*addend)[axis], output[axis], "the addend and the output");
  }
  for (const int input : {layerInput(layer, kInputZeroPoint), layerInput(layer, kInputScale)}) {
    if (context.hasInput(input)) {
      unify(elementCount(context.shape(input)), 1, "the input's scales or zero points, and one");
    }
  }
}

}  // namespace

void addLayer(Node& fusion, int layer, const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    fusion.attributes.set(layerPrefix(layer) + attribute.name, attribute.content);
  }
  for (int input = kProductWeights; input < kProductInputCount; ++input) {
    if (node.input(input) != kNoValue) {
      setInput(fusion, layerInput(layer, static_cast<ProductInput>(input)), node.input(input));
    }
  }
}

Attributes layerAttributes(const Attributes& fusion, int layer) {
  const std::string prefix = layerPrefix(layer);
  Attributes attributes;
  for (const Attribute& attribute : fusion) {
    if (attribute.name.starts_with(prefix)) {
      attributes.set(std::string_view(attribute.name).substr(prefix.size()), attribute.content);
    }
  }
  return attributes;
}

bool hasBlockWeights(const Attributes& attributes) {
  return attributes.has("depth");
}

bool multipliesNarrowWeights(const Node& node) {
  return node.op == kBlockMatMul || node.op == kHalfMatMul;
}

bool multipliesBytes(DataType weights, const Attributes& attributes) {
  return (weights == kInt8 || weights == kUInt8) && !hasBlockWeights(attributes);
}

DataType storedTypeOf(DataType weights, const Attributes& attributes) {
  return hasBlockWeights(attributes) ? kFloat32 : attributes.type("output_type", weights);
}

bool holdsOnlyIntegers(const Constant& weights) {
  for (int64_t index = 0; index < weights.count(); ++index) {
    if (const double value = weights.real(index); value != std::trunc(value)) {
      return false;
    }
  }
  return true;
}

bool suitsChannelWindow(const Constant& weights, const Attributes& attributes, int64_t lanes) {
  const Dims& dims = weights.dims();
  const int64_t groups = attributes.integer("group", 1);
  if (groups == 1 || dims.size() < 3) {
    return false;
  }
  const int64_t groupWidth = dims[1];
  if (weights.type() != kFloat32) {
    return storedTypeOf(weights.type(), attributes) == kUInt8 && groupWidth == 1 &&
           dims[0] == groups;
  }
  // As a product, a narrow group leaves lanes idle. As a window it needs shuffles instead, which
  // only the tiles for a width of 3 share between outputs.
  const Window window(attributes, dims.size() - 2);
  const bool tiled = dims.back() == 3 && window.dilations.back() == 1 && window.strides.back() <= 2;
  return groupWidth > 0 && dims[0] == checkedMultiply(groups, groupWidth) &&
         lanes % groupWidth == 0 && (groupWidth == 1 || tiled || 4 * groupWidth <= lanes);
}

SymbolicShape convLayerShape(const ShapeContext& context, int layer, const Attributes& attributes,
                             const SymbolicShape& input) {
  const SymbolicShape output =
      convOutputShape(attributes.flag("planar_input") ? channelsLastShape(input) : input,
                      context.shape(layerInput(layer, kProductWeights)), attributes);
  checkOptionalInputs(context, layer, output);
  return output;
}

SymbolicShape convTransposeLayerShape(const ShapeContext& context, const SymbolicShape& input) {
  const SymbolicShape output =
      convTransposeOutputShape(input, context.shape(kProductWeights), context.attributes());
  requireShape(context, kProductBias, {output.back()}, "the bias");
  return output;
}

SymbolicShape matMulLayerShape(const ShapeContext& context, int layer,
                               const Attributes& attributes) {
  const SymbolicShape weights =
      hasBlockWeights(attributes)
          ? SymbolicShape{attributes.integer("depth"), attributes.integer("columns")}
          : swapMatrixAxes(context.shape(layerInput(layer, kProductWeights)),
                           attributes.flag("transposed"));
  const SymbolicShape input =
      swapMatrixAxes(context.shape(kProductInput), attributes.flag("transposed_input"));
  const SymbolicShape output = matMulOutputShape(input, weights);
  checkOptionalInputs(context, layer, output);
  return output;
}

void layerTypes(ShapeContext& context) {
  context.setType(0, storedTypeOf(context.type(kProductWeights), context.attributes()));
}

SymbolicShape withOnePixel(SymbolicShape shape) {
  std::fill(shape.begin() + 1, shape.end() - 1, Dim(1));
  return shape;
}

const Constant* constantConvWeights(const Graph& graph, const Node* node) {
  if (node == nullptr || (node->op != kChannelsLastConv && node->op != kQuantizedConv)) {
    return nullptr;
  }
  const Constant* weights = graph.constant(node->inputs[kProductWeights]);
  return weights != nullptr && (weights->type() == kFloat32 || node->op == kQuantizedConv)
             ? weights
             : nullptr;
}

const Constant* denseConvWeights(const Graph& graph, const Node* node) {
  const Constant* weights = constantConvWeights(graph, node);
  const bool suits = weights != nullptr && weights->dims().size() == kImageRank &&
                     weights->count() > 0 && node->attributes.integer("group", 1) == 1;
  return suits ? weights : nullptr;
}

bool isPointwiseConv(const Graph& graph, const Node* node) {
  const Constant* weights = denseConvWeights(graph, node);
  return weights != nullptr && weights->dims()[2] == 1 && weights->dims()[3] == 1 &&
         allEqual(*node, "strides", 1) && allEqual(*node, "pads", 0);
}

bool isDepthwiseConv(const Graph& graph, const Node& node) {
  const Constant* weights = constantConvWeights(graph, &node);
  return weights != nullptr && suitsChannelWindow(*weights, node.attributes, 1);
}

bool allEqual(const Node& node, std::string_view attribute, int64_t value) {
  const std::span<const int64_t> values = node.attributes.integers(attribute);
  return std::all_of(values.begin(), values.end(), [&](int64_t each) { return each == value; });
}

bool hasActivation(const Node& node) {
  return fusedActivation(node.attributes).kind != Activation::Kind::kNone;
}

void setInput(Node& node, int index, ValueId value) {
  node.inputs.resize(std::max<size_t>(node.inputs.size(), index + 1), kNoValue);
  node.inputs[index] = value;
}

void setFusedActivation(Attributes& attributes, const Activation& activation) {
  attributes.set(kFusedKind, static_cast<int64_t>(activation.kind));
  attributes.set(kFusedAlpha, activation.alpha);
  attributes.set(kFusedBeta, activation.beta);
}

Activation fusedActivation(const Attributes& attributes) {
  const int64_t kind = attributes.integer(kFusedKind, 0);
  require(kind >= 0 && kind <= static_cast<int64_t>(Activation::Kind::kGeluTanh), "attribute '",
          kFusedKind, "' is ", kind, ", which names no activation");
  return {static_cast<Activation::Kind>(kind), attributes.real(kFusedAlpha, 0),
          attributes.real(kFusedBeta, 0)};
}

Attributes convAttributes(const Node& conv) {
  return chosenAttributes(conv,
                          {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

}  // namespace linnet::cpu
