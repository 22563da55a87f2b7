#include "backend/cpu/ops/quantized/slice_run.h"

#include <algorithm>
#include <bit>

namespace linnet::cpu {

kernels::SlicedRun sliceRun(const float* values) {
  constexpr int64_t kRunLength = kernels::RoundedRows::kRunLength;
  constexpr int32_t kExponentMask = 0x7F800000;
  constexpr int32_t kLeastNormal = 0x00800000;
  constexpr int32_t kToScale = (kernels::SlicedRun::kBits - 1) * kLeastNormal;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  int32_t exponent = kToScale + kLeastNormal;
  for (int64_t step = 0; step < kRunLength; ++step) {
    exponent = std::max(exponent, std::bit_cast<int32_t>(values[step]) & kExponentMask);
  }
  kernels::SlicedRun run{};
  run.scale = std::bit_cast<float>(exponent - kToScale);
  const float factor = 1 / run.scale;
  for (int64_t step = 0; step < kRunLength; ++step) {
    const int32_t whole =
        std::bit_cast<int32_t>(values[step] * factor + kRounder) - std::bit_cast<int32_t>(kRounder);
    run.sum += whole;
    // A digit of 128 or more counts as negative, and carries into the next.
    run.digits[0][step] = static_cast<int8_t>(whole);
    run.digits[1][step] = static_cast<int8_t>((whole + 0x80) >> 8);
    run.digits[2][step] = static_cast<int8_t>((whole + 0x8080) >> 16);
  }
  return run;
}

}  // namespace linnet::cpu
