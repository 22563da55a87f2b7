#include "support/tiers.h"

#include "system/cpu_features.h"

namespace linnet::test {

std::vector<Isa> runnableTiers(std::string_view kernels::Kernels::*build) {
  std::vector<Isa> tiers;
  for (const Isa isa : supportedTiers()) {
    if (tiers.empty() ||
        kernels::kernelsFor(isa).*build != kernels::kernelsFor(tiers.back()).*build) {
      tiers.push_back(isa);
    }
  }
  return tiers;
}

}  // namespace linnet::test
