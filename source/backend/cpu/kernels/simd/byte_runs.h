/// The members of QuantizedKernels that involve no floats.
#pragma once

#include "backend/cpu/kernels/quantized.h"

namespace linnet::kernels::LINNET_TIER {

void lookUpBytes(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output);
void maxOfByteWindows(const ByteWindowRow& sharedRow);
void sumBytePixels(const uint8_t* input, int64_t pixels, int64_t stride, int64_t channels,
                   int32_t* sums);
int32_t sumByteRun(const uint8_t* input, int64_t count);
void copyByteRuns(const uint8_t* source, int64_t sourceStride, int64_t count, int64_t length,
                  uint8_t* target, int64_t targetStride);

}  // namespace linnet::kernels::LINNET_TIER
