/// Takes the place of system/cpu_features.cpp, so that the library chooses the emulated builds.

#include "system/cpu_features.h"

namespace linnet {

Tier detectedTier() {
  using enum CpuFeature;
  return {kSse4, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAvx512Bf16};
}

}  // namespace linnet
