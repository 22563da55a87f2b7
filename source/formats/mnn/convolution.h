/// What float and int8 convolutions share.
#pragma once

#include "formats/mnn/translation.h"

namespace linnet::mnn {

/// [outputs, -1, height, width], where -1 stands for the input channels of one group.
Dims convolutionWeightDims(const schema::Window& window);

/// Convolves an [N, C, H, W] image, and applies the window's activation. `bias` may be kNoValue.
ValueId addConvolution(Translation& translation, ValueId image, ValueId weights, ValueId bias);

}  // namespace linnet::mnn
