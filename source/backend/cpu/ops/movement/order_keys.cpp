#include "backend/cpu/ops/movement/order_keys.h"

#include <cstring>
#include <limits>

namespace linnet::cpu {
namespace {

uint64_t infinityBits(DataType type) {
  switch (type) {
    case kFloat16:
      return 0x7C00;
    case kBFloat16:
      return 0x7F80;
    case kFloat32:
      return 0x7F800000;
    case kFloat64:
      return 0x7FF0000000000000;
    default:
      return 0;
  }
}

}  // namespace

OrderKeys::OrderKeys(DataType type)
    : elementBytes_(sizeOf(type)),
      signBit_((kFloatTypes | kSignedTypes).contains(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0),
      infinity_(infinityBits(type)) {}

template <typename Bits>
void OrderKeys::readAs(const std::byte* elements, int64_t stride, int64_t count,
                       uint64_t* keys) const {
  const uint64_t signBit = signBit_;
  const uint64_t infinity = infinity_;
  for (int64_t index = 0; index < count; ++index) {
    Bits bits = 0;
    std::memcpy(&bits, elements + index * stride * int64_t{sizeof(Bits)}, sizeof(Bits));
    if (infinity == 0) {
      keys[index] = bits ^ signBit;
      continue;
    }
    // Negates without a branch, as signs are seldom predictable.
    const uint64_t magnitude = bits & (signBit - 1);
    const uint64_t negative = -(uint64_t{bits} >> (std::numeric_limits<Bits>::digits - 1));
    keys[index] = magnitude > infinity ? std::numeric_limits<uint64_t>::max()
                                       : signBit + ((magnitude ^ negative) - negative);
  }
}

void OrderKeys::read(const std::byte* elements, int64_t stride, int64_t count,
                     uint64_t* keys) const {
  switch (elementBytes_) {
    case 1:
      return readAs<uint8_t>(elements, stride, count, keys);
    case 2:
      return readAs<uint16_t>(elements, stride, count, keys);
    case 4:
      return readAs<uint32_t>(elements, stride, count, keys);
    default:
      return readAs<uint64_t>(elements, stride, count, keys);
  }
}

}  // namespace linnet::cpu
