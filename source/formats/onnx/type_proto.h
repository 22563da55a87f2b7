#pragma once

#include <cstdint>

#include "formats/onnx/model_proto.h"
#include "graph/graph.h"

namespace linnet::onnx {

/// The type with this number in TensorProto.DataType. One that Linnet lacks is refused by name.
DataType toDataType(int64_t number);

/// A value with the name, type, shape and dimension names that a graph's input or output declares.
/// Anything but a tensor is refused by name.
Value declaredValue(const ValueInfoProto& info);

}  // namespace linnet::onnx
