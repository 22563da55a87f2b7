#pragma once

#include <string_view>

#include "ops/conv/window.h"

namespace linnet {

/// ConvTranspose over [N, ..., C], with ONNX's attributes and bias, weights arranged as
/// [input channels, ..., output channels / group], and a fused activation.
inline constexpr std::string_view kChannelsLastConvTranspose = "ChannelsLastConvTranspose";

/// The spatial axes of the convolution that is transposed, so `input` is the size of the result
/// and `output` that of the operand.
WindowAxes transposedAxes(const Attributes& attributes, const Dims& operand, const Dims& kernel);

}  // namespace linnet
