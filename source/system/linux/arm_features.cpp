#include <sys/auxv.h>

#include <cstdint>

#include "system/cpu_features.h"

namespace linnet {

#if defined(__aarch64__)

Tier armFeaturesOfSystem() {
  Tier tier;
  const uint64_t first = getauxval(AT_HWCAP);
  const uint64_t second = getauxval(AT_HWCAP2);
  const auto addIf = [&](CpuFeature feature, uint64_t firstBits, uint64_t secondBits) {
    if ((first & firstBits) == firstBits && (second & secondBits) == secondBits) {
      tier.add(feature);
    }
  };
  addIf(CpuFeature::kNeon, HWCAP_ASIMD, 0);
  addIf(CpuFeature::kNeonDot, HWCAP_ASIMD | HWCAP_ASIMDDP, 0);
  addIf(CpuFeature::kNeonFp16, HWCAP_ASIMD | HWCAP_FPHP | HWCAP_ASIMDHP, 0);
  addIf(CpuFeature::kNeonI8mm, HWCAP_ASIMD | HWCAP_ASIMDDP, HWCAP2_I8MM);
  addIf(CpuFeature::kNeonBf16, HWCAP_ASIMD, HWCAP2_BF16);
  return tier;
}

#endif

}  // namespace linnet
