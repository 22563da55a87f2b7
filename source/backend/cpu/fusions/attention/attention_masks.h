#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/kernels/attention.h"

namespace linnet::cpu {

/// Neighbouring queries of one head.
struct QueryBlock {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t first = 0;
  int64_t count = 0;

  /// Where it starts in a tensor with these strides for [batch, heads, queries, ...].
  int64_t offset(const Dims& strides) const {
    return batch * strides[0] + head * strides[1] + first * strides[2];
  }
};

/// The keys from `begin` up to `end`. There are none unless `begin` is less.
struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// All that FusedAttention does to the products of queries and keys before the softmax.
class AttentionMasks {
 public:
  /// `scores` is [batch, heads, queries, keys].
  AttentionMasks(const Context& context, const Dims& scores, int64_t headSize);

  /// Refuses a count of keys that is out of range. Call it in each run, before the others.
  void checkKeyCounts(const RunContext& run) const;

  /// The keys that a query may see from its position. Neither bound falls from one query to the
  /// next.
  KeyRange visibleKeys(const RunContext& run, int64_t batch, int64_t query) const;

  /// Whether the bias is minus infinity at every key that one query of a block may see.
  bool biasHidesAll(const RunContext& run, const QueryBlock& queries, int64_t row) const;

  /// Brings the products for the keys from `firstKey` to `stage`. A positive scale and a bias
  /// may be left to the kernel, in the block's fields, unless the stage must be `complete`.
  void apply(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
             kernels::ScoreBlock& block, AttentionStage stage, bool complete) const;

 private:
  void applyInputs(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                   const kernels::ScoreBlock& block) const;
  void hideKeysOutOfSight(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                          const kernels::ScoreBlock& block) const;

  const kernels::Kernels* kernels_;
  float scale_;
  float softcap_;
  float fill_;
  bool keepsWhere_;
  Dims scores_;
  int64_t reachBefore_;  ///< How far from its position a query sees.
  int64_t reachAfter_;
  int64_t past_ = 0;
  int64_t maskedKeys_;  ///< The keys that the masks cover.
  Dims biasStrides_;
  Dims selectorStrides_;
};

}  // namespace linnet::cpu
