#pragma once

#include <linnet/export.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace linnet {

/// The type of a tensor's elements. The numbers are ONNX's, and never change.
enum class DataType : std::uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,  ///< One byte each, 0 or 1.
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kUInt4 = 21,  ///< Two to a byte, the first in the low bits.
  kInt4 = 22,   ///< Two to a byte, the first in the low bits.
};

/// The bits of an IEEE 754 half-precision number.
struct Float16 {
  std::uint16_t bits;
};

/// The upper 16 bits of a float.
struct BFloat16 {
  std::uint16_t bits;
};

/// NumPy's name for the type, such as "float32".
LINNET_API std::string_view nameOf(DataType type) noexcept;

/// The width of one element; 0 for a number that names no type.
LINNET_API int bitsOf(DataType type) noexcept;

/// The DataType whose elements are of the C++ type T.
template <typename T>
consteval DataType dataTypeOf() {
  using enum DataType;
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return kFloat64;
  } else if constexpr (std::is_same_v<Plain, Float16>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<Plain, BFloat16>) {
    return kBFloat16;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return kBool;
  } else {
    static_assert(std::is_integral_v<Plain> && sizeof(Plain) <= 8, "not an element type");
    constexpr bool kSigned = std::is_signed_v<Plain>;
    switch (sizeof(Plain)) {
      case 1:
        return kSigned ? kInt8 : kUInt8;
      case 2:
        return kSigned ? kInt16 : kUInt16;
      case 4:
        return kSigned ? kInt32 : kUInt32;
      default:
        return kSigned ? kInt64 : kUInt64;
    }
  }
}

}  // namespace linnet
