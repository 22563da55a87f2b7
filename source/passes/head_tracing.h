#pragma once

#include <optional>

#include "graph/use_index.h"
#include "ops/attention/head_view.h"

namespace linnet::passes {

/// A Mul or Div by one positive constant that leaves the shape as it is.
struct Scaling {
  ValueId operand;
  float factor;
};

std::optional<Scaling> scalingBy(const Graph& graph, const Node* node);

/// An operand of attention, as `scale` times a view of `source`. Without a view, `source` is laid
/// out as the operand is.
struct TracedHeads {
  ValueId source;
  float scale = 1;
  std::optional<HeadView> view{};
};

/// Follows an operand of 2 to 4 axes, the last of [batch, heads, tokens, size], back through the
/// nodes that only reshape, transpose, slice or scale it. If `transposed`, its last two axes are
/// swapped. Scales are followed only if it is `scalable`.
TracedHeads traceHeads(const Graph& graph, const UseIndex& uses, ValueId operand, bool transposed,
                       bool scalable);

}  // namespace linnet::passes
