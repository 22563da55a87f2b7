/// Concrete shapes and their strides.
#pragma once

#include <cstdint>

#include "base/axis_vector.h"

namespace linnet {

using Dims = AxisVector<int64_t>;

/// The product of the sizes from axis `first` up to `last`. Overflow is refused.
int64_t elementCount(const Dims& dims, int first, int last);
int64_t elementCount(const Dims& dims);

/// Row-major strides, in elements.
Dims denseStrides(const Dims& dims);

/// The strides that read a dense tensor as if it had the shape `target`: 0 on a repeated axis.
Dims broadcastStrides(const Dims& dims, const Dims& target);

/// Turns an axis that may count from the end into one in [0, rank), or refuses it.
int normalizeAxis(int64_t axis, int rank);

/// Steps `index` to the next position within `dims`. Returns false on wrapping round to zero.
inline bool advance(Dims& index, const Dims& dims) {
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < dims[axis]) {
      return true;
    }
    index[axis] = 0;
  }
  return false;
}

/// The position of element number `flat` within `dims`, which must not be empty of elements.
Dims unflatten(int64_t flat, const Dims& dims);

/// The offset of a position: the sum of index times stride.
inline int64_t offsetOf(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) {
    offset += index[axis] * strides[axis];
  }
  return offset;
}

}  // namespace linnet
