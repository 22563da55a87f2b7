#include "base/half.h"

namespace linnet {
namespace {

constexpr uint32_t kFloatInfinity = 0x7F800000;
constexpr uint32_t kMagnitudeMask = 0x7FFFFFFF;
constexpr uint32_t kHalfInfinity = 0x7C00;
constexpr int kExtraMantissaBits = 23 - 10;
constexpr uint32_t kBiasDifference = uint32_t{127 - 15} << 23;

uint32_t shiftRightToEven(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

}  // namespace

float toFloat(Float16 value) {
  constexpr uint32_t kSmallestNormal = 0x0400;
  const uint32_t sign = static_cast<uint32_t>(value.bits & 0x8000) << 16;
  const uint32_t magnitude = value.bits & 0x7FFF;
  uint32_t bits = (magnitude << kExtraMantissaBits) + kBiasDifference;
  if (magnitude >= kHalfInfinity) {
    bits |= kFloatInfinity;
  } else if (magnitude < kSmallestNormal) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | bits);
}

Float16 toFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & kMagnitudeMask;
  uint32_t half = 0;
  if (magnitude > kFloatInfinity) {
    half = kHalfInfinity | 0x0200;
  } else if (magnitude >= std::bit_cast<uint32_t>(0x1p16F)) {
    half = kHalfInfinity;
  } else if (magnitude >= std::bit_cast<uint32_t>(0x1p-14F)) {
    half = shiftRightToEven(magnitude - kBiasDifference, kExtraMantissaBits);
  } else {
    // Floats just above one half are 2^-24 apart, as subnormal halves are, so the sum rounds right.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
           std::bit_cast<uint32_t>(0.5F);
  }
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000) | half)};
}

BFloat16 toBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool isNan = (bits & kMagnitudeMask) > kFloatInfinity;
  return {static_cast<uint16_t>(isNan ? (bits >> 16) | 0x0040 : shiftRightToEven(bits, 16))};
}

}  // namespace linnet
