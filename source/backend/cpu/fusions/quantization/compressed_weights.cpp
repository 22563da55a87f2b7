/// Makes a BlockMatMul of each float product by quantised constant weights, so that they are never
/// expanded: a MatMulNBits, a BlockQuantizedMatMul, or a MatMul or Gemm of a DequantizeLinear. A
/// table with a scale for each row stays compressed too.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/exact_halves.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/product/product_node.h"
#include "ops/microsoft/microsoft_operators.h"
#include "ops/quantized/block_operators.h"

namespace linnet::cpu {
namespace {

/// Adds a BlockMatMul of the node's first input, in float32, and a bias that may be absent.
void substituteBlockProduct(NodeRewriter& rewriter, const Node& node, ValueId weights,
                            ValueId scales, ValueId zeroPoints, ValueId bias,
                            const Attributes& attributes) {
  std::vector<ValueId> inputs(kBlockZeroPoints + 1, kNoValue);
  inputs[kProductInput] = rewriter.cast(node.inputs[0], kFloat32);
  inputs[kProductWeights] = weights;
  inputs[kBlockScales] = scales;
  inputs[kBlockZeroPoints] = zeroPoints;
  ValueId result = rewriter.add(kBlockMatMul, inputs, attributes);
  if (bias != kNoValue) {
    result = rewriter.add("Add", {result, rewriter.cast(bias, kFloat32)});
  }
  rewriter.substitute(node.outputs[0], rewriter.cast(result, rewriter.type(node.outputs[0])));
}

void compressNBits(NodeRewriter& rewriter, const Node& node) {
  // The level at which ONNX Runtime computes in 8-bit integers.
  constexpr int64_t kIntegerAccuracy = 4;
  const Graph& graph = rewriter.graph();
  const NBitsLayout layout(node.attributes);
  const ValueId zeroPoints = node.input(kNBitsZeroPoints);
  const ValueId bias = node.input(kNBitsBias);
  if (layout.bits < 4 || graph.constant(node.inputs[kNBitsWeights]) == nullptr ||
      graph.constant(node.inputs[kNBitsScales]) == nullptr ||
      (bias != kNoValue && graph.rank(bias) != 1) ||
      (zeroPoints != kNoValue &&
       (graph.constant(zeroPoints) == nullptr || rewriter.type(zeroPoints) != kUInt8))) {
    return;
  }
  const bool roundsRows = node.attributes.integer("accuracy_level", 0) == kIntegerAccuracy;
  // A scale is its block's largest weight over a power of two, so that of a model which was trained
  // in 16 bits fits in 16. Float32 scales are a fifth of all that a step of decoding reads.
  const bool hasHalfScales = roundsRows && zeroPoints == kNoValue &&
                             fitsFloat16(*graph.constant(node.inputs[kNBitsScales]));
  substituteBlockProduct(
      rewriter, node, node.inputs[kNBitsWeights], node.inputs[kNBitsScales], zeroPoints, bias,
      {{"bits", layout.bits},
       {"block_size", layout.blockSize},
       {"columns", layout.columns},
       {"depth", layout.depth},
       {"half_scales", int64_t{hasHalfScales ? 1 : 0}},
       {"quantize_input", int64_t{roundsRows ? 1 : 0}},
       {"scale_strides", Integers{1, layout.blocks}},
       {"weight_strides", Integers{1, layout.blocks * layout.blockSize}},
       {"zero_point_strides", Integers{1, layout.zeroPointBytes * 8 / layout.bits}}});
}

void compressGgufBlocks(NodeRewriter& rewriter, const Node& node) {
  const Constant* weights = rewriter.graph().constant(node.inputs[1]);
  if (weights == nullptr || weights->dims().size() != 2 || weights->count() == 0) {
    return;
  }
  const BlockTraits& traits = blockTraitsOf(node.attributes);
  Attributes attributes = node.attributes;
  attributes.set("columns", weights->dims()[0]);
  attributes.set("depth", weights->dims()[1] / traits.bytes * traits.weights);
  rewriter.substitute(node.outputs[0], rewriter.add(kBlockMatMul, node.inputs, attributes));
}

void compressDequantized(NodeRewriter& rewriter, const Node& node) {
  constexpr int64_t kBlockMultiple = 8;
  const Attributes& given = node.attributes;
  const bool isGemm = node.op == "Gemm";
  const auto weights = QuantizedConstant::of(rewriter, node.inputs[1]);
  if (!weights || (isGemm && (given.flag("transA") || given.real("alpha", 1) != 1 ||
                              given.real("beta", 1) != 1))) {
    return;
  }
  const Constant data = *rewriter.graph().constant(weights->data);
  const int depthAxis = weights->transposed != (isGemm && given.flag("transB")) ? 1 : 0;
  const int columnAxis = 1 - depthAxis;
  const bool blocked = weights->axis == depthAxis && weights->blockSize > 0;
  if (data.dims().size() != 2 || data.count() == 0 || bitsOf(data.type()) > 8 ||
      weights->blockSize % kBlockMultiple != 0 ||
      (!blocked && !weights->variesOnlyAlong(columnAxis))) {
    return;
  }
  const auto stridesOf = [&](const Dims& dims) {
    return Integers{denseStrides(dims)[depthAxis], denseStrides(dims)[columnAxis]};
  };
  const Integers scaleStrides = blocked ? stridesOf(weights->scales.dims())
                                        : Integers{0, weights->scales.count() > 1 ? 1 : 0};
  const bool hasZeroPoints = weights->zeroPointValue != kNoValue;
  const ValueId zeroPoints =
      hasZeroPoints ? weights->zeroPointValue
                    : rewriter.constant({data.type(), {}, Constant::scalar(kUInt8, 0).blob()});
  substituteBlockProduct(rewriter, node, weights->data, weights->scaleValue, zeroPoints,
                         node.input(2),
                         {{"bits", static_cast<int64_t>(bitsOf(data.type()))},
                          {"block_size", blocked ? weights->blockSize : data.dims()[depthAxis]},
                          {"columns", data.dims()[columnAxis]},
                          {"depth", data.dims()[depthAxis]},
                          {"scale_strides", scaleStrides},
                          {"weight_strides", stridesOf(data.dims())},
                          {"zero_point_strides", hasZeroPoints ? scaleStrides : Integers{0, 0}}});
}

void compressTable(NodeRewriter& rewriter, const Node& node) {
  const auto table = QuantizedConstant::of(rewriter, node.inputs[0]);
  if (!table || table->transposed || table->axis != 0 || table->blockSize != 0 ||
      table->scales.count() == 1 || table->scales.type() != kFloat32 ||
      !kByteTypes.contains(rewriter.type(table->data)) || rewriter.graph().rank(table->data) != 2 ||
      node.attributes.integer("axis", 0) != 0) {
    return;
  }
  const auto read = [&](ValueId source) {
    return rewriter.cast(rewriter.add("Gather", {source, node.inputs[1]}), kFloat32);
  };
  const auto perRow = [&](ValueId list) {
    return rewriter.add("Unsqueeze", {read(list), rewriter.integers({-1})});
  };
  ValueId rows = read(table->data);
  if (table->zeroPointValue != kNoValue) {
    rows = rewriter.add("Sub", {rows, perRow(table->zeroPointValue)});
  }
  rewriter.substitute(node.outputs[0], rewriter.add("Mul", {rows, perRow(table->scaleValue)}));
}

void keepWeightsCompressed(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    if (node.op == kMatMulNBits) {
      compressNBits(rewriter, node);
    } else if (node.op == kBlockQuantizedMatMul) {
      compressGgufBlocks(rewriter, node);
    } else if (node.op == "MatMul" || node.op == "Gemm") {
      compressDequantized(rewriter, node);
    } else if (node.op == "Gather") {
      compressTable(rewriter, node);
    }
  });
}

}  // namespace

void addCompressedWeights(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, keepWeightsCompressed);
}

}  // namespace linnet::cpu
