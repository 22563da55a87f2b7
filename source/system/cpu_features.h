#pragma once

#include <cstdlib>

#include "base/tier.h"

namespace linnet {

/// Every feature that this CPU and its operating system can run.
Tier detectedTier();

/// On x86 a program asks the CPU, but on Arm it has to ask the system, whose folder defines this.
Tier armFeaturesOfSystem();

/// The detected features that the environment variable LINNET_ISA now allows. Refuses a bad name
/// there.
inline Tier chosenTier() {
  const char* cap = std::getenv("LINNET_ISA");
  return cap == nullptr || *cap == '\0' ? detectedTier() : detectedTier().cappedAt(cap);
}

}  // namespace linnet
