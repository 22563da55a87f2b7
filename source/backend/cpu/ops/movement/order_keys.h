/// Unsigned keys that sort as the elements of any type do, so that one sort serves all types.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace linnet::cpu {

/// Both zeros have one key. So do all NaNs, which come after infinity.
class OrderKeys {
 public:
  explicit OrderKeys(DataType type);

  /// Writes the keys of `count` elements that lie `stride` elements apart.
  void read(const std::byte* elements, int64_t stride, int64_t count, uint64_t* keys) const;

  uint64_t zero() const { return signBit_; }

 private:
  template <typename Bits>
  void readAs(const std::byte* elements, int64_t stride, int64_t count, uint64_t* keys) const;

  int64_t elementBytes_;
  uint64_t signBit_;   ///< 0 for an unsigned type.
  uint64_t infinity_;  ///< 0 for an integer type.
};

}  // namespace linnet::cpu
