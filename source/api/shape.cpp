#include <linnet/shape.h>

#include <algorithm>

#include "base/dims.h"

namespace linnet {

Shape::Shape(std::initializer_list<std::int64_t> sizes) noexcept
    : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const std::int64_t> sizes) noexcept
    : rank_(std::min(sizes.size(), kMaxRank)) {
  bool malformed = sizes.size() > kMaxRank;
  bool overflows = false;
  bool empty = false;
  for (size_t axis = 0; axis < rank_; ++axis) {
    sizes_[axis] = sizes[axis];
    malformed = malformed || sizes[axis] < 0;
    empty = empty || sizes[axis] == 0;
    overflows = __builtin_mul_overflow(elementCount_, sizes[axis], &elementCount_) || overflows;
  }
  if (malformed || (overflows && !empty)) {
    elementCount_ = -1;
  }
}

std::string Shape::toString() const {
  return concat(Dims(std::span(begin(), end())));
}

}  // namespace linnet
