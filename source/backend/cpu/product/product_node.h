/// The operators that convolutions and matrix products become on the CPU: their names, inputs and
/// attributes, and what passes and executions ask of such a node.
#pragma once

#include <string_view>

#include "base/activation.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {

/// The inputs of a *layer*: one convolution or matrix product, in any number format. It computes
/// activation(scale * (input x weights) + bias + addend). All but the first two are optional.
enum ProductInput {
  kProductInput,
  kProductWeights,
  kProductBias,    ///< One for each channel of the output.
  kProductScale,   ///< The same, and constant.
  kProductAddend,  ///< Of the output's shape.

  // For products of bytes. The first two are single values.
  kInputZeroPoint,
  kInputScale,

  /// A constant int32 for each channel of the output. For uint8 weights they are 128 less than they
  /// really are.
  kWeightZeroPoints,

  // For weights in blocks.
  kBlockScales,
  kBlockZeroPoints,

  kProductInputCount
};

/// Conv over [N, ..., C], with ONNX's weights and attributes. With `planar_input` the input, but
/// not the output, is [N, C, ...].
inline constexpr std::string_view kChannelsLastConv = "ChannelsLastConv";

/// MatMul. With `transposed`, the last two axes of the weights are swapped. With
/// `transposed_input`, so are those of the input, which is one float32 matrix.
inline constexpr std::string_view kFusedMatMul = "FusedMatMul";

/// Those two on exact sums of bytes. A float32 input is first quantised as DynamicQuantizeLinear
/// would, which gives it its scale and zero point.
///
/// By `output_type`, the result is:
/// - int32: sum + bias;
/// - float32: activation(sum * (scale * input scale) + bias + addend);
/// - uint8: (sum + bias) * scale, as a byte of `range`. An addend then joins it as in a
///   QuantizedAdd with `zero_points`, `factors` and `sum_range`.
inline constexpr std::string_view kQuantizedConv = "QuantizedConv";
inline constexpr std::string_view kQuantizedMatMul = "QuantizedMatMul";

/// FusedMatMul by a constant matrix of `bits`-bit integers, `depth` by `columns`, that has a scale
/// and perhaps a zero point for each `block_size` steps of depth. `weight_strides`, `scale_strides`
/// and `zero_point_strides` give the elements from one step or block to the next, and from one
/// column to the next. A missing zero point is the middle of the range. With `quantize_input`, the
/// product may round each block of the input to 8 bits. With `half_scales`, its float32 scales are
/// all exact in float16.
///
/// With `format`, the weights are those of a linnet.BlockQuantizedMatMul, and hold their own
/// scales. It then has only `depth` and `columns` besides.
inline constexpr std::string_view kBlockMatMul = "BlockMatMul";

/// FusedMatMul of float32 by a constant matrix of float16 or bfloat16. Its `output_type` is
/// float32.
inline constexpr std::string_view kHalfMatMul = "HalfMatMul";

/// Whether it is one of those two.
bool multipliesNarrowWeights(const Node& node);

/// ConvTranspose over [N, ..., C], with ONNX's attributes and bias, weights arranged as
/// [input channels, ..., output channels / group], and a fused activation.
inline constexpr std::string_view kChannelsLastConvTranspose = "ChannelsLastConvTranspose";

// A fusion may hold several layers. Each then has all the slots of ProductInput to itself, and its
// attributes under its number. Only the first has a kProductInput.

constexpr int layerInput(int layer, ProductInput input) {
  return layer * kProductInputCount + input;
}

/// Makes `node` layer number `layer` of a fusion.
void addLayer(Node& fusion, int layer, const Node& node);

/// The attributes that a layer of a fusion had as a node of its own.
Attributes layerAttributes(const Attributes& fusion, int layer);

// The number format of a layer, by the type of its weights and its attributes.

bool hasBlockWeights(const Attributes& attributes);
bool multipliesBytes(DataType weights, const Attributes& attributes);
DataType storedTypeOf(DataType weights, const Attributes& attributes);

/// Such float weights count or select, and what follows may rely on their sums being exact. So they
/// are never narrowed to 16 bits.
bool holdsOnlyIntegers(const Constant& weights);

/// Whether a convolution with these constant weights is computed as a ChannelWindow: it is
/// depthwise, or has groups that are best computed within vectors of `lanes` channels. Such a one
/// takes no addend.
bool suitsChannelWindow(const Constant& weights, const Attributes& attributes, int64_t lanes);

// The shape of a layer's result. They refuse inputs that do not fit.

SymbolicShape convLayerShape(const ShapeContext& context, int layer, const Attributes& attributes,
                             const SymbolicShape& input);
SymbolicShape convTransposeLayerShape(const ShapeContext& context, const SymbolicShape& input);
SymbolicShape matMulLayerShape(const ShapeContext& context, int layer,
                               const Attributes& attributes);

/// The type rule of a node that is one layer.
void layerTypes(ShapeContext& context);

/// [N, ..., C] as [N, 1, ..., 1, C].
SymbolicShape withOnePixel(SymbolicShape shape);

inline constexpr int kImageRank = 4;

/// The weights of a convolution in float32 or on bytes, if it is one and they are constant.
const Constant* constantConvWeights(const Graph& graph, const Node* node);

/// The weights of a convolution of images in one group, if it is one and they are constant.
const Constant* denseConvWeights(const Graph& graph, const Node* node);

/// Whether it is such a convolution, with one tap, unit strides and no padding.
bool isPointwiseConv(const Graph& graph, const Node* node);

/// Whether it is a ChannelWindow on any tier.
bool isDepthwiseConv(const Graph& graph, const Node& node);

/// Whether a list attribute is absent or holds only `value`.
bool allEqual(const Node& node, std::string_view attribute, int64_t value);

/// The activation that a product, or a binary operator, applies to its result. It is of kind kNone
/// if there is none.
Activation fusedActivation(const Attributes& attributes);
void setFusedActivation(Attributes& attributes, const Activation& activation);
bool hasActivation(const Node& node);

/// The attributes of a convolution of any kind that its form on the CPU keeps.
Attributes convAttributes(const Node& conv);

/// Sets an input that may lie past the node's last.
void setInput(Node& node, int index, ValueId value);

}  // namespace linnet::cpu
