#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/block_gemm.h"

namespace linnet::cpu {

/// The weights of a BlockMatMul, packed into strips that are as compressed as they were.
class BlockWeights {
 public:
  explicit BlockWeights(Context& context);

  int64_t stripCount() const { return stripCount_; }
  int64_t stripBytes() const { return shape_.blocks * blockBytes_; }
  int64_t blockCount() const { return shape_.blocks; }
  int bits() const { return shape_.bits; }

  /// A long block of the model is cut into several.
  int64_t blockSize() const { return shape_.blockSize; }

  /// Up to `count` blocks of a strip, from `first`.
  kernels::BlockStrip strip(int64_t index, int64_t first = 0, int64_t count = INT64_MAX) const;

 private:
  kernels::BlockStrip shape_;
  int64_t stripCount_;
  int64_t blockBytes_;
  PackedWeightsPtr packed_;
};

}  // namespace linnet::cpu
