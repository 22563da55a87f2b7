#pragma once

#include <vector>

#include "base/isa.h"

namespace linnet {

/// Every tier that this CPU and its operating system can run, lowest first.
std::vector<Isa> supportedTiers();

/// The best of them, capped by the environment variable LINNET_ISA as it is now. A cap that names
/// no tier of this architecture is refused.
Isa chosenTier();

/// What a tier has besides fp32 arithmetic.
struct TierAbilities {
  bool dotProduct = false;
  bool int8Matrix = false;
  bool float16 = false;
  bool bfloat16 = false;
};

TierAbilities abilitiesOf(Isa tier);

}  // namespace linnet
