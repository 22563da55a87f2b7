/// What a file may ask of a reader. Each limit is far above any real model's needs, and is there so
/// that a small file cannot take long to load or exhaust memory or the stack.
#pragma once

#include <cstdint>

#include "base/failure.h"

namespace linnet {

/// The newest opset of ONNX's own domain. Operators have the meaning that it gives them.
inline constexpr int64_t kNewestOpset = 29;

struct Limit {
  int64_t most;
  const char* what;

  void check(int64_t count) const {
    requireSupported(count <= most, "the model has more than ", most, " ", what,
                     ", which is the limit");
  }
};

/// These two count every subgraph, and every call of a function anew.
inline constexpr Limit kNodeLimit{1'000'000, "nodes"};
inline constexpr Limit kValueLimit{2'000'000, "values"};

inline constexpr Limit kAttributeLimit{256, "attributes on one node"};
inline constexpr Limit kGraphDepthLimit{32, "levels of subgraphs"};
inline constexpr Limit kCallDepthLimit{64, "levels of function calls"};
inline constexpr Limit kInlinedBytesLimit{int64_t{1} << 28, "bytes of inlined functions"};
inline constexpr Limit kSparseBytesLimit{int64_t{1} << 30, "bytes of expanded sparse tensors"};
inline constexpr Limit kMadeUpBytesLimit{int64_t{1} << 30, "bytes of missing weights"};

inline constexpr Limit kGgufHeaderLimit{int64_t{1} << 27, "bytes of GGUF header"};
inline constexpr Limit kGgufKeyLimit{65'536, "GGUF keys"};
inline constexpr Limit kGgufTensorLimit{65'536, "GGUF tensors"};
inline constexpr Limit kGgufArrayDepthLimit{8, "levels of arrays in a GGUF key"};
inline constexpr Limit kGgufLayerLimit{1'024, "layers"};

/// Of each width, head size and number of heads that a GGUF key gives.
inline constexpr int kGgufSizeLimit = 1 << 20;

/// A running total that is held to a limit.
class Budget {
 public:
  explicit Budget(const Limit& limit) : limit_(limit) {}

  void spend(int64_t amount) {
    limit_.check(amount);
    limit_.check(spent_ += amount);
  }

 private:
  Limit limit_;
  int64_t spent_ = 0;
};

}  // namespace linnet
