#include "support/tiers.h"

#include "system/cpu_features.h"

namespace linnet::test {

std::vector<Tier> runnableTiers(std::string_view kernels::Kernels::*build) {
  std::vector<Tier> tiers;
  for (const Tier tier : detectedTier().cappedTiers()) {
    if (tiers.empty() ||
        kernels::kernelsFor(tier).*build != kernels::kernelsFor(tiers.back()).*build) {
      tiers.push_back(tier);
    }
  }
  return tiers;
}

}  // namespace linnet::test
