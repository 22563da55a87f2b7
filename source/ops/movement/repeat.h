#pragma once

#include "graph/attributes.h"

namespace linnet {

/// The element that a ConstantOfShape repeats.
Constant fillValueOf(const Attributes& attributes);

}  // namespace linnet
