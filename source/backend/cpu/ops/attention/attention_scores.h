#pragma once

#include <vector>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/ops/attention/query_blocks.h"

namespace linnet::cpu {

/// The keys from `begin` up to `end`. There are none unless `begin` is less.
struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// The faster kernel for a block of one plane that is to be transposed.
kernels::CopyKernel transposerFor(const kernels::Kernels& kernels, const kernels::CopyBlock& block);

/// The scores of some queries for the keys from `firstKey`, and the worker that computes them.
struct ScoreWindow : kernels::ScoreBlock {
  const QueryBlock& queries;
  int64_t firstKey;
  int worker;
};

/// All that FusedAttention does to the products of queries and keys before the softmax.
class ScoreSteps {
 public:
  /// `shape` is [batch, heads, queries, keys], and a block has at most `blockScores` scores.
  ScoreSteps(Context& context, const Dims& shape, int64_t blockScores);

  /// The most keys that a sequence has. It refuses a count that is out of range, so call it in each
  /// run, before the others.
  int64_t mostKeys(const RunContext& run) const;

  /// The keys that a query may see from its position. Neither bound falls from one query to the
  /// next.
  KeyRange visibleKeys(const RunContext& run, int64_t batch, int64_t query) const;

  /// Whether the last step adds minus infinity at every key that one query of a block may see.
  bool biasHidesAll(const RunContext& run, const QueryBlock& queries, int64_t head,
                    int64_t query) const;

  /// If the first step adds a tensor, the product can do that as it stores its sums. This then
  /// copies the tensor into the scores and returns true.
  bool startWithBias(const RunContext& run, const ScoreWindow& window) const;

  /// Takes the steps of a stage, without the first if it is `started`. From kMasked on, the keys
  /// that are out of sight get the score `hidden`.
  void finish(const RunContext& run, const ScoreWindow& window, bool started, AttentionStage stage,
              float hidden) const;

 private:
  struct Step : ScoreStep {
    int input = 0;
    Dims frameSizes{};  ///< [..., queries, keys]
    Dims strides{};     ///< Of the operand, along those.
  };

  struct Sequence {
    int64_t position;  ///< Of its first query.
    int64_t keys;      ///< That are not padding.
  };

  Sequence sequenceOf(const RunContext& run, int64_t batch) const;
  const std::byte* operandAt(const RunContext& run, const Step& step, const QueryBlock& queries,
                             int64_t head, int64_t key) const;
  int64_t coveredKeys(const ScoreWindow& window) const;

  /// Copies a step's operand into the layout of the scores.
  void copyOperand(const RunContext& run, const Step& step, const ScoreWindow& window,
                   void* target) const;
  void take(const RunContext& run, const Step& step, const ScoreWindow& window) const;
  void addToPadding(const RunContext& run, const Step& step, const ScoreWindow& window) const;
  void hideKeysOutOfSight(const RunContext& run, const ScoreWindow& window, float hidden) const;

  const kernels::Kernels* kernels_;
  std::vector<Step> steps_;
  Dims shape_;
  int64_t reachBefore_;  ///< How far from its position a query sees.
  int64_t reachAfter_;
  bool alignsEnds_;
  int64_t maskedKeys_;  ///< The keys that the operands cover.
  int64_t countStride_;
  int64_t positionStride_;
  Scratch<float> operand_;
};

}  // namespace linnet::cpu
