/// Plain references as formulas over positions.
#pragma once

#include <gmock/gmock.h>

#include "base/function_ref.h"
#include "support/test_model.h"

namespace linnet::test {

/// Calls `visit` with every position within `dims`, in order.
inline void forEachPosition(const Dims& dims, FunctionRef<void(const Dims&)> visit) {
  Dims index(dims.size(), 0);
  for (int64_t left = elementCount(dims); left > 0; --left, advance(index, dims)) {
    visit(index);
  }
}

/// The float32 tensor whose elements `formula` gives.
inline Constant tabulate(const Dims& dims, FunctionRef<double(const Dims&)> formula) {
  std::vector<double> values;
  forEachPosition(dims, [&](const Dims& index) { values.push_back(formula(index)); });
  return tensor(kFloat32, dims, values);
}

inline double at(const Constant& values, const Dims& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) {
    offset = offset * values.dims()[axis] + index[axis];
  }
  return values.real(offset);
}

inline Attribute setting(const char* name, int64_t value) {
  return {name, value};
}

}  // namespace linnet::test
