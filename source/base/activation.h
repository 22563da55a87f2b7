#pragma once

#include <cstdint>

namespace linnet {

/// A function of one value that a kernel can apply to its results before they leave the cache.
struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kClamp,        ///< min(max(x, alpha), beta): Relu and Clip. NaN stays NaN.
    kLeakyRelu,    ///< x < 0 ? alpha * x : x
    kHardSigmoid,  ///< clamp(alpha * x + beta, 0, 1)
    kHardSwish,    ///< x * clamp(alpha * x + beta, 0, 1)
    kSigmoid,
    kSilu,  ///< x * sigmoid(alpha * x)
    kTanh,
    kGelu,  ///< The exact form, with erf.
    kGeluTanh,
  };

  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

}  // namespace linnet
