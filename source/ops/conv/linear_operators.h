/// The internal operators that convolution, pooling and matrix products become.
#pragma once

#include <string_view>

#include "ops/graph_builder.h"

namespace linnet {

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

/// A pool over [N, ..., C], with ONNX's attributes and a `reduction` of "max", "average" or "sum".
inline constexpr std::string_view kChannelsLastPool = "ChannelsLastPool";

/// ONNX's MaxPool in its own layout, for when the indices are wanted or the type is float64.
inline constexpr std::string_view kIndexedMaxPool = "IndexedMaxPool";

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

// The shapes of channels-last outputs. Inputs that do not fit are refused.
SymbolicShape convOutputShape(const SymbolicShape& input, const SymbolicShape& weights,
                              const Attributes& attributes);
SymbolicShape poolOutputShape(const SymbolicShape& input, const Attributes& attributes);

/// Refuses a bias, scale or addend that does not fit the output. They follow input `weights`.
void checkProductInputs(const ShapeContext& context, int weights, const SymbolicShape& output,
                        bool withAddend = true);

/// [N, ..., C] as [N, 1, ..., 1, C].
SymbolicShape withOnePixel(SymbolicShape shape);

SymbolicShape channelsLastShape(SymbolicShape shape);
SymbolicShape channelsFirstShape(SymbolicShape shape);

}  // namespace linnet
