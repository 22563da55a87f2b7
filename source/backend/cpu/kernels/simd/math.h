/// Transcendental functions on vectors.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_TIER {}  // namespace linnet::kernels::LINNET_TIER
