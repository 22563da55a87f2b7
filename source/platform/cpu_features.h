#pragma once

#include <vector>

#include "base/isa.h"

namespace linnet {

/// Every tier that this CPU and its operating system can run, lowest first.
std::vector<Isa> supportedTiers();

/// The best of them, capped by the environment variable LINNET_ISA as it is now. A cap that names
/// no tier of this architecture is refused.
Isa chosenTier();

/// Whether a core runs vector additions at full rate beside as many multiply-adds. Zen 5 does. Zen
/// 4 has such adders too, but its paired products were measured to be slower than plain ones.
bool addsBesideMultiplies();

/// What a tier has besides fp32 arithmetic.
struct TierAbilities {
  bool dotProduct = false;
  bool int8Matrix = false;
  bool float16 = false;
  bool bfloat16 = false;
};

TierAbilities abilitiesOf(Isa tier);

}  // namespace linnet
