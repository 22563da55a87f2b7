#pragma once

#include "graph/attributes.h"

namespace linnet {

/// Whether a TensorScatter that reaches the end of its cache goes on at the start.
bool isCircularCache(const Attributes& attributes);

}  // namespace linnet
