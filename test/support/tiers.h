#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "backend/cpu/kernels/kernels.h"

namespace linnet::test {

/// One tier for each build of the kernels that this CPU can run.
std::vector<Tier> runnableTiers(
    std::string_view kernels::Kernels::*build = &kernels::Kernels::name);

/// A fixture whose tests run on each of them. Derive from it, write TEST_Ps, and end the file with
/// LINNET_ON_EVERY_TIER(Fixture).
class TierTest : public testing::TestWithParam<Tier> {
 protected:
  static const kernels::Kernels& kernels() { return kernels::kernelsFor(GetParam()); }
};

#define LINNET_ON_TIERS(Fixture, tiers)                              \
  INSTANTIATE_TEST_SUITE_P(Tiers, Fixture, testing::ValuesIn(tiers), \
                           [](const auto& tier) { return std::string(tier.param.name()); })

#define LINNET_ON_EVERY_TIER(Fixture) LINNET_ON_TIERS(Fixture, linnet::test::runnableTiers())

/// Also on the tiers that add only integer instructions.
#define LINNET_ON_EVERY_INTEGER_TIER(Fixture) \
  LINNET_ON_TIERS(Fixture, linnet::test::runnableTiers(&linnet::kernels::Kernels::integerName))

}  // namespace linnet::test
