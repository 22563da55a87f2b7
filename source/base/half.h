/// Conversions of 16-bit floats. Narrowing rounds to nearest, ties to even.
#pragma once

#include <linnet/data_type.h>

#include <bit>
#include <cstdint>

namespace linnet {

float toFloat(Float16 value);
Float16 toFloat16(float value);

inline float toFloat(BFloat16 value) {
  return std::bit_cast<float>(static_cast<uint32_t>(value.bits) << 16);
}

BFloat16 toBFloat16(float value);

}  // namespace linnet
