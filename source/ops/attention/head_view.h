#pragma once

#include "graph/attributes.h"
#include "graph/dim.h"

namespace linnet {

/// Where Q, K or V lies within a dense tensor. The elements of one head and token are neighbours
/// along its last axis.
struct HeadView {
  static constexpr int64_t kNoAxis = -1;

  /// The view of input `index` of an attention node. Unless one is stored it is ONNX's:
  /// [batch, heads, tokens, size], or [batch, tokens, heads * size].
  static HeadView of(const Attributes& attributes, int index, const SymbolicShape& tensor);

  static bool isStored(const Attributes& attributes, int index);

  /// The size must be known.
  void store(Attributes& attributes, int index) const;

  /// [batch, heads, tokens, size]
  SymbolicShape shapeIn(const SymbolicShape& tensor) const;

  /// The strides of those axes, with 0 for one of size 1.
  Dims stridesIn(const Dims& tensor) const;

  /// Axes of the tensor. Without one there is a single item, or token.
  int64_t batchAxis = kNoAxis;
  int64_t tokenAxis = kNoAxis;

  /// Without an axis of their own, `heads` heads lie `headStride` apart along the last one.
  int64_t headAxis = kNoAxis;
  int64_t heads = 1;
  int64_t headStride = 0;

  int64_t firstColumn = 0;
  Dim size{};
};

}  // namespace linnet
