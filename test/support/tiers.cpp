#include "support/tiers.h"

#include "platform/cpu_features.h"

namespace linnet::test {

std::vector<Isa> runnableTiers() {
  std::vector<Isa> tiers;
  for (const Isa isa : supportedTiers()) {
    if (tiers.empty() || &kernels::kernelsFor(isa) != &kernels::kernelsFor(tiers.back())) {
      tiers.push_back(isa);
    }
  }
  return tiers;
}

}  // namespace linnet::test
