#pragma once

#include <linnet/tensor.h>

#include "command/failure.h"

namespace linnet::command {

inline bool isFloat(DataType type) {
  using enum DataType;
  return type == kFloat32 || type == kFloat64 || type == kFloat16 || type == kBFloat16;
}

/// Refuses a value that an integer type cannot hold.
inline Tensor convertedTo(DataType type, const TensorView& source) {
  Tensor converted = unwrap(Tensor::zeros(type, source.shape()));
  unwrap(copyTensor(source, converted.mutableView()));
  return converted;
}

}  // namespace linnet::command
