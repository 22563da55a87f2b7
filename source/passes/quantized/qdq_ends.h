/// The two ends of a stretch of float operators in a quantised graph.
#pragma once

#include <optional>

#include "passes/quantized/quantization_facts.h"

namespace linnet::passes {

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

/// Replaces a Conv, Gemm or MatMul whose operands are both quantised.
void fuseQdqProduct(NodeRewriter& rewriter, const Node& node);

}  // namespace linnet::passes
