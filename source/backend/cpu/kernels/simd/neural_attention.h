/// What attention needs besides matrix products. NeuralKernels describes each function.
#pragma once

#include "backend/cpu/kernels/neural.h"

namespace linnet::kernels::LINNET_TIER {

void weighScores(const ScoreBlock& given);
void scaleRows(float* rows, int64_t stride, int64_t count, int64_t length, const float* factors);
void dotRows(const float* rows, int64_t stride, int64_t count, int64_t length, const float* vector,
             float* products);

}  // namespace linnet::kernels::LINNET_TIER
