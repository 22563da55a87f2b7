/// The rules of ONNX's Attention, for a backend that has its own form of it.
#pragma once

#include <initializer_list>

#include "ops/shape_context.h"

namespace linnet {

/// The inputs after Q, K and V.
inline constexpr int kAttentionMask = 3;
inline constexpr int kPastKey = 4;
inline constexpr int kPastValue = 5;
inline constexpr int kUnpaddedLengths = 6;

/// Each is [batch, heads, tokens, size].
struct HeadShapes {
  SymbolicShape query;
  SymbolicShape key;
  SymbolicShape value;
};

/// That shape for input `index`, which either has it or is [batch, tokens, heads * size].
SymbolicShape shapeByHead(const Attributes& attributes, int index, const SymbolicShape& tensor);

/// Refuses Q, K and V that do not fit one another.
void checkHeadShapes(const HeadShapes& shapes);

/// [batch, heads, queries, keys], with the first three broadcast against the inputs `masks`.
SymbolicShape attentionScoreShape(const ShapeContext& context, const HeadShapes& shapes,
                                  std::initializer_list<int> masks, bool masksMayBeShort);

}  // namespace linnet
