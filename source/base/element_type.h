/// Facts about element types, and the step from a DataType to a C++ type.
#pragma once

#include <linnet/data_type.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <type_traits>

#include "base/failure.h"

namespace linnet {

using enum DataType;

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DataType> types) {
    for (const DataType type : types) {
      mask_ |= bit(type);
    }
  }

  constexpr bool contains(DataType type) const { return (mask_ & bit(type)) != 0; }

  constexpr TypeSet operator|(TypeSet other) const {
    other.mask_ |= mask_;
    return other;
  }

 private:
  static constexpr uint64_t bit(DataType type) {
    return static_cast<int>(type) < 64 ? uint64_t{1} << static_cast<int>(type) : 0;
  }

  uint64_t mask_ = 0;
};

inline constexpr TypeSet kFloatTypes{kFloat16, kBFloat16, kFloat32, kFloat64};
inline constexpr TypeSet kSignedTypes{kInt8, kInt16, kInt32, kInt64};
inline constexpr TypeSet kUnsignedTypes{kUInt8, kUInt16, kUInt32, kUInt64};
inline constexpr TypeSet kIndexTypes{kInt32, kInt64};
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kNumberTypes = kFloatTypes | kIntegerTypes;
/// Every type whose elements are whole bytes.
inline constexpr TypeSet kPlainTypes = kNumberTypes | TypeSet{kBool};
inline constexpr TypeSet kAllTypes = kPlainTypes | TypeSet{kInt4, kUInt4};

std::string toString(DataType type);
std::string toString(TypeSet types);

/// The bytes of one element of a plain type.
inline int64_t sizeOf(DataType type) {
  return bitsOf(type) / 8;
}

/// The bytes of `count` elements. Overflow is refused.
int64_t byteSize(DataType type, int64_t count);

/// Calls `visit(T{})` for whichever of `Types` matches `type`, and refuses any other.
template <typename First, typename... Rest, typename Visitor>
decltype(auto) dispatchType(DataType type, Visitor&& visit) {
  if constexpr (sizeof...(Rest) > 0) {
    if (type != dataTypeOf<First>()) {
      return dispatchType<Rest...>(type, visit);
    }
  } else {
    requireSupported(type == dataTypeOf<First>(), "type ", type, " is not supported");
  }
  return visit(First{});
}

/// Element `index` of an array of any type and alignment. Slow: for attributes and shapes.
double readReal(DataType type, const void* data, int64_t index);

/// As readReal. Floats are truncated and saturate.
int64_t readInteger(DataType type, const void* data, int64_t index);

/// Stores `value` as element `index` of an array of a plain type. Integers saturate.
void writeReal(DataType type, void* data, int64_t index, double value);

/// Converts a float to an integer type without undefined behaviour: NaN gives 0.
template <typename Integer, typename Real>
Integer saturate(Real value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::lowest();
  constexpr Integer kHighest = std::numeric_limits<Integer>::max();
  if (value >= static_cast<Real>(kHighest)) {
    return kHighest;
  }
  if (value > static_cast<Real>(kLowest)) {
    return static_cast<Integer>(value);
  }
  return value <= static_cast<Real>(kLowest) ? kLowest : 0;
}

}  // namespace linnet
