#pragma once

#include "graph/attributes.h"

namespace linnet {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode padModeOf(const Attributes& attributes);

/// The axes that the sizes of a CenterCropPad apply to.
Dims croppedAxes(const Attributes& attributes, int rank);

}  // namespace linnet
