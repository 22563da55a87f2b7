/// Weights in the order that a kernel reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/blob.h"

namespace linnet {

struct PackRequest {
  /// Everything that `fill` reads. They are leased while it runs, so it reads them at their
  /// `address`, and their pages are dropped afterwards.
  std::vector<BlobPtr> sources;

  /// Names the layout and every number that it depends on, such as "gemm avx2 k=64 n=32". Equal
  /// sources and recipes give equal bytes, and so are packed once and shared.
  std::string recipe;

  int64_t bytes = 0;

  /// The work is split into this many independent pieces, which threads share.
  int64_t pieces = 1;

  /// Writes every byte of one piece, padding included. `packed` is the start of the whole. It is
  /// called after resize has returned, so it must capture by value.
  std::function<void(std::byte* packed, int64_t piece)> fill;

  /// If each piece reads only its own bytes of the first source, and they lie in order: how many
  /// that is, but for the last. A large source is then given back as it is packed.
  int64_t sourceBytesPerPiece = 0;
};

/// Filled after a plan is accepted and before its first run: read `data` in a task, not in resize.
class PackedWeights {
 public:
  /// 64-byte aligned.
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(data_);
  }

 protected:
  const std::byte* data_ = nullptr;
};

using PackedWeightsPtr = std::shared_ptr<const PackedWeights>;

}  // namespace linnet
