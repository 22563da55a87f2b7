/// The operators that convolutions and matrix products become on the CPU: their names, inputs and
/// attributes, and what passes and executions ask of such a node.
#pragma once

#include <string_view>

#include "base/activation.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {

/// Conv over [N, ..., C], with ONNX's weights and attributes and the inputs of ProductInput. With
/// `planar_input` the input, but not the output, is [N, C, ...].
inline constexpr std::string_view kChannelsLastConv = "ChannelsLastConv";

/// MatMul with the inputs of ProductInput. With `transposed`, the last two axes of the weights are
/// swapped.
inline constexpr std::string_view kFusedMatMul = "FusedMatMul";

/// The inputs of those two, which compute activation(scale * (input x weights) + bias + addend).
/// The scale is constant. It and the bias have one entry for each channel of the output, and the
/// addend has the output's shape.
enum ProductInput { kProductInput, kProductWeights, kProductBias, kProductScale, kProductAddend };

/// From this input on, a FusedMatMul may have more constant matrices like its weights, each of
/// which gives as many columns again. That number is then a multiple of kMergedColumns.
inline constexpr int kFurtherWeights = kProductAddend + 1;
inline constexpr int64_t kMergedColumns = 64;

/// Gather of the rows of a constant float32 matrix, read from the form in which a transposed
/// FusedMatMul packs it.
inline constexpr std::string_view kPackedGather = "PackedGather";

/// A pointwise ChannelsLastConv may have a factor for each image and channel of its input, as
/// [N, 1, 1, C].
inline constexpr int kConvGate = kProductAddend + 1;

/// ConvTranspose over [N, ..., C], with ONNX's attributes and bias, weights arranged as
/// [input channels, ..., output channels / group], and a fused activation.
inline constexpr std::string_view kChannelsLastConvTranspose = "ChannelsLastConvTranspose";

/// Up to three stages that run together on a few rows at a time: a dense convolution, then a
/// window, then a pointwise convolution. The window, which alone is always there, is a pool or
/// passes suitsChannelWindow. Without the last stage, a second output can give the mean of each
/// channel, as [N, 1, 1, C].
inline constexpr std::string_view kConvChain = "ConvChain";

enum class ChainStage { kExpand, kWindow, kProject };

/// Where a stage of a ConvChain has one of the inputs of ProductInput. The first stage's input is
/// the chain's, and only the last has an addend.
constexpr int chainInput(ChainStage stage, ProductInput input) {
  return 3 * static_cast<int>(stage) + input;
}

/// Whether a convolution is depthwise, or has groups that are best computed within vectors of
/// `lanes` channels.
bool suitsChannelWindow(const Dims& weights, const Attributes& attributes, int64_t lanes);

/// The attributes that a stage of a ConvChain would have as a node of its own.
Attributes stageAttributes(const Attributes& chain, ChainStage stage);
void setStageAttributes(Attributes& chain, ChainStage stage, const Attributes& attributes);

/// ChannelsLastConv with one or two spatial axes, and FusedMatMul, on exact sums of bytes. They
/// have the inputs of ProductInput and QuantizedInput. A float32 input is first quantised as
/// DynamicQuantizeLinear would, which gives it its scale and zero point.
///
/// By `output_type`, the result is:
/// - int32: sum + bias;
/// - float32: activation(sum * (scale * input scale) + bias + addend);
/// - uint8: (sum + bias) * scale, as a byte of `range`. An addend then joins it as in a
///   QuantizedAdd with `zero_points`, `factors` and `sum_range`.
///
/// A convolution marked `depthwise` gives uint8, has no addend, and has only constants but its
/// input.
inline constexpr std::string_view kQuantizedConv = "QuantizedConv";
inline constexpr std::string_view kQuantizedMatMul = "QuantizedMatMul";

/// All are optional. The weights' zero points are a constant int32 for each channel of the output,
/// and for uint8 weights are 128 less than they really are. The others are single values.
enum QuantizedInput { kWeightZeroPoints = kProductAddend + 1, kInputZeroPoint, kInputScale };

/// FusedMatMul by a constant matrix of `bits`-bit integers, `depth` by `columns`, that has a scale
/// and perhaps a zero point for each `block_size` steps of depth. `weight_strides`, `scale_strides`
/// and `zero_point_strides` give the elements from one step or block to the next, and from one
/// column to the next. A missing zero point is the middle of the range. With `quantize_input`, the
/// product may round each block of the input to 8 bits.
inline constexpr std::string_view kBlockMatMul = "BlockMatMul";

enum BlockInput { kBlockScales = kProductAddend + 1, kBlockZeroPoints };

/// Refuses a bias, scale or addend that does not fit the output. They follow input `weights`.
void checkProductInputs(const ShapeContext& context, int weights, const SymbolicShape& output,
                        bool withAddend = true);

/// [N, ..., C] as [N, 1, ..., 1, C].
SymbolicShape withOnePixel(SymbolicShape shape);

inline constexpr int kImageRank = 4;

/// The weights of a float32 ChannelsLastConv, if it is one and they are constant.
const Constant* constantConvWeights(const Graph& graph, const Node* node);

/// The weights of a convolution of images in one group, if it is one and they are constant.
const Constant* denseConvWeights(const Graph& graph, const Node* node);

/// Whether it is such a convolution, with one tap, unit strides and no padding.
bool isPointwiseConv(const Graph& graph, const Node* node);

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
