/// FusedAttention: the CPU's form of ONNX's Attention, and of the nodes that exporters write for
/// it.
///
/// For each head it computes softmax(scores) V, where the scores are, in this order: Q times the
/// transpose of K; times `scale` (default 1 / sqrt(head size)); capped smoothly at `softcap`;
/// replaced by `fill` wherever the selector is not `keep_where`; plus the bias.
///
/// Q, K and V are read where they lie, each through a HeadView. K and V may have fewer heads than
/// Q. The output is [batch, heads, queries, size], with the first three axes ordered by `perm`. The
/// selector and the bias broadcast against [batch, heads, queries, keys], and the batch sizes
/// against each other.
///
/// Query i stands at the position i + offset among the keys. The offset is the length of the past,
/// or else the count of keys less the number of queries, or else 0.
///
/// - `is_causal`: a query sees no key after its position.
/// - `left_window_size`, `right_window_size`: nor any further from it than these, unless they are
///   -1.
/// - `short_masks`: the keys beyond a mask's last axis are hidden, unless that has size 1.
/// - `zero_hidden_rows`: a query that sees no key gives zeros, and not NaN as a Softmax would.
/// - `zero_nan_rows`: so does any query whose weights are NaN.
/// - `qk_matmul_output_mode`: the AttentionStage of the scores that the second output shows.
#pragma once

#include "graph/attributes.h"
#include "graph/dim.h"

namespace linnet::cpu {

inline constexpr std::string_view kFusedAttention = "FusedAttention";

struct FusedAttentionInput {
  static constexpr int kQuery = 0;
  static constexpr int kKey = 1;
  static constexpr int kValue = 2;
  static constexpr int kBias = 3;
  static constexpr int kSelector = 4;   ///< bool
  static constexpr int kKeyCounts = 5;  ///< int64 [batch]: how many keys are not padding.
  static constexpr int kPast = 6;       ///< The start of K, of which only the length is read.
  static constexpr int kCount = 7;
};

/// How far the scores have come, in the order and with the numbers of `qk_matmul_output_mode`.
enum class AttentionStage { kScaled, kCapped, kMasked, kWeights };

/// Whether a scale can wait until after the product of Q and K. A model with any other relies on
/// scaling those first, or their product would overflow or vanish.
bool isModerateScale(float scale);

/// For each axis of the output, its position in [batch, heads, queries, size].
Dims attendedOrder(const Attributes& attributes);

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

}  // namespace linnet::cpu
