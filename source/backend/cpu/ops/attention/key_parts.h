/// Cuts a long run of keys into parts, which threads attend to separately, as Flash-Decoding does.
///
/// A step of decoding has one block of queries for each head of keys, and a small model has as few
/// as two or three of those. Each part leaves its weighted values undivided, beside the maximum and
/// the sum of its own softmax, and joining scales them to the common maximum. The cuts decide the
/// rounding, so they depend on the sequence alone: not on the threads, the batch or spare capacity.
#pragma once

#include "backend/cpu/ops/attention/attention_scores.h"

namespace linnet::cpu {

class KeyParts {
 public:
  /// `shape` is [batch, heads, queries, keys], and each sequence has `blocks` blocks of queries.
  KeyParts(Context& context, const Dims& shape, int64_t valueSize, int64_t blocks);

  /// For a block that sees this many keys. It never falls as they grow.
  int64_t count(int64_t keys) const;

  static KeyRange keysOf(KeyRange whole, int64_t part, int64_t parts);

  /// A part's results are a tensor of [batch, heads, queries, size] with these strides.
  float* outputs(const RunContext& run, int64_t part) const;
  const Dims& strides() const { return strides_; }

  void keepSoftmax(const RunContext& run, const QueryBlock& queries, int64_t part,
                   const kernels::RunningSoftmax& softmax) const;

  /// Writes a block of the node's output, and gives the sum of each query's weights.
  void join(const RunContext& run, const QueryBlock& queries, int64_t parts,
            const Dims& outputStrides, float* sums) const;

 private:
  int64_t most_ = 1;
  int64_t size_;
  Dims strides_;
  int64_t partFloats_ = 0;
  Scratch<float> results_;
};

}  // namespace linnet::cpu
