#pragma once

#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels::LINNET_TIER {

void packPanel(const GemmWeights& weights, int64_t depth, int64_t columns, float* panel);

}  // namespace linnet::kernels::LINNET_TIER
