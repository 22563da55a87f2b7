#pragma once

#include "base/element_type.h"

namespace linnet::cpu {

/// Calls `visit(T{})` with the type that sums of `type` are computed in where there is no kernel.
/// Integers are summed unsigned, which gives the same bits and lets them wrap.
template <typename Visitor>
decltype(auto) dispatchSumType(DataType type, const Visitor& visit) {
  const DataType sum = type == kInt32 ? kUInt32 : type == kInt64 ? kUInt64 : type;
  return dispatchType<double, uint32_t, uint64_t>(sum, visit);
}

}  // namespace linnet::cpu
