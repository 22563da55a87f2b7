/// What the passes can tell of a quantised tensor.
#pragma once

#include <optional>

#include "passes/quantized/node_rewriter.h"

namespace linnet::passes {

inline constexpr TypeSet kByteTypes{kInt8, kUInt8};

/// What an int8 is raised by to make it a uint8.
inline constexpr int64_t kSignOffset = 128;

/// The meaning of unsigned bytes: (byte - zeroPoint) * scale.
struct ByteScale {
  /// Of a QuantizeBytes or DequantizeBytes.
  static ByteScale of(const Node& node);

  /// Of a QuantizeLinear or DequantizeLinear between float32 and bytes, once they are unsigned.
  /// Empty unless it has one constant and positive scale.
  static std::optional<ByteScale> ofLinear(const Graph& graph, const Node& node);

  Attributes attributes() const { return {{"scale", scale}, {"zero_point", zeroPoint}}; }
  bool operator==(const ByteScale&) const = default;

  float scale = 1;
  int64_t zeroPoint = 0;
};

/// A constant that a DequantizeLinear expands to float32, perhaps followed by a Transpose of a
/// matrix.
struct QuantizedConstant {
  static std::optional<QuantizedConstant> of(const NodeRewriter& rewriter, ValueId id);

  /// Whether each index of this axis of the data has just one scale.
  bool variesOnlyAlong(int along) const {
    return scales.count() == 1 || (blockSize == 0 && axis == along);
  }

  ValueId data;
  ValueId scaleValue;
  ValueId zeroPointValue;
  Constant scales;
  int axis;
  int64_t blockSize;
  bool transposed;
};

/// The value as uint8, which is 128 more if it is int8.
ValueId unsignedBytes(GraphBuilder& builder, ValueId id);

/// A constant with one element or `count`, as `count` numbers. Absent values are zeros.
std::optional<std::vector<double>> constantList(const Graph& graph, ValueId id, int64_t count);

bool hasOneElement(const Graph& graph, ValueId id);

}  // namespace linnet::passes
