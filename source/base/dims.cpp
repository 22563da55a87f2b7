#include "base/dims.h"

#include "base/arithmetic.h"

namespace linnet {

int64_t elementCount(const Dims& dims, int first, int last) {
  int64_t count = 1;
  for (int axis = first; axis < last; ++axis) {
    count = checkedMultiply(count, dims[axis]);
  }
  return count;
}

int64_t elementCount(const Dims& dims) {
  return elementCount(dims, 0, dims.size());
}

Dims denseStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (int axis = dims.size() - 2; axis >= 0; --axis) {
    strides[axis] = checkedMultiply(strides[axis + 1], dims[axis + 1]);
  }
  return strides;
}

Dims broadcastStrides(const Dims& dims, const Dims& target) {
  const Dims dense = denseStrides(dims);
  const int missing = target.size() - dims.size();
  Dims strides(target.size(), 0);
  for (int axis = 0; axis < dims.size(); ++axis) {
    strides[missing + axis] = dims[axis] == 1 ? 0 : dense[axis];
  }
  return strides;
}

int normalizeAxis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for ", rank,
          " dimensions");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims unflatten(int64_t flat, const Dims& dims) {
  Dims index(dims.size(), 0);
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    index[axis] = flat % dims[axis];
    flat /= dims[axis];
  }
  return index;
}

}  // namespace linnet
