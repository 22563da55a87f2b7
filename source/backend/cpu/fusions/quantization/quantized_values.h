/// What the quantisation passes can tell of a value, and the sweep that they rewrite graphs with.
///
/// A QDQ graph is a float graph with QuantizeLinear and DequantizeLinear around its operators. An
/// operator can run on bytes if each input comes from a ByteSource and its output goes to a
/// ByteSink.
#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "base/function_ref.h"
#include "graph/use_index.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {

/// Whether any node has to do with quantisation. If none has, these passes would do nothing.
bool isQuantized(const Graph& graph);

/// One sweep over a graph that replaces values. Its index describes the graph as it was.
class NodeRewriter : public GraphBuilder, public UseIndex {
 public:
  NodeRewriter(Graph& graph, const OperatorRegistry& registry)
      : GraphBuilder(graph, registry), UseIndex(graph) {}

  /// Calls `visit` on each node in turn, and then keeps the node unless its outputs are replaced.
  void sweep(FunctionRef<void(const Node&)> visit);

  /// Replaces an output of the node being visited, or of a later one. Replace all of them or none.
  void substitute(ValueId original, ValueId replacement);

 private:
  std::vector<ValueId> replacements_;
};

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
std::optional<std::vector<double>> constantNumbers(const Graph& graph, ValueId id, int64_t count);

bool hasOneElement(const Graph& graph, ValueId id);

/// Where a float value comes from: bytes, which are int8 only if they are constant.
struct ByteSource {
  static std::optional<ByteSource> of(const NodeRewriter& rewriter, ValueId id);

  ValueId bytes = kNoValue;
  ByteScale scale;
};

/// Where a float value goes, if nothing reads it but a QuantizeBytes, perhaps after a Relu or Clip.
struct ByteSink {
  static std::optional<ByteSink> of(const NodeRewriter& rewriter, ValueId id);

  ValueId output = kNoValue;
  ByteScale scale;
  Integers range;  ///< As the attribute of that name.
};

// The matchers that one sweep over a QDQ graph tries, each in the file of the operator that it
// makes. They leave a node that does not fit.
void fuseQdqProduct(NodeRewriter& rewriter, const Node& node);
void fuseQdqBinary(NodeRewriter& rewriter, const Node& node);
void fuseQdqAverage(NodeRewriter& rewriter, const Node& node);
void fuseQdqConcat(NodeRewriter& rewriter, const Node& node);
void fuseQdqFunction(NodeRewriter& rewriter, const Node& quantize);

}  // namespace linnet::cpu
