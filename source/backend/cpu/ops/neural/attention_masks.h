#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/neural.h"
#include "ops/neural/attention.h"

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

/// All that FusedAttention does to the products of queries and keys before the softmax.
class AttentionMasks {
 public:
  /// `scores` is [batch, heads, queries, keys].
  AttentionMasks(const Context& context, const Dims& scores, int64_t headSize);

  /// How many keys, from the first, a query may see.
  int64_t visibleKeys(const RunContext& run, int64_t batch, int64_t query) const;

  /// Brings the products for the keys from `firstKey` to `stage`. A positive scale and a bias
  /// may be left to the kernel, in the block's fields, unless the stage must be `complete`.
  void apply(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
             kernels::ScoreBlock& block, AttentionStage stage, bool complete) const;

 private:
  void applyInputs(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                   const kernels::ScoreBlock& block) const;

  const kernels::Kernels* kernels_;
  float scale_;
  float softcap_;
  float fill_;
  bool keepsWhere_;
  bool causal_;
  int64_t past_ = 0;
  int64_t maskedKeys_;  ///< The keys that the masks cover.
  Dims biasStrides_;
  Dims selectorStrides_;
};

}  // namespace linnet::cpu
