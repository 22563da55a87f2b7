#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "backend/cpu/kernels/kernels.h"

namespace linnet::test {

/// One tier for each build of the kernels that this CPU can run.
std::vector<Isa> runnableTiers();

/// A fixture whose tests run on each of them. Derive from it, write TEST_Ps, and end the file with
/// LINNET_ON_EVERY_TIER(Fixture).
class TierTest : public testing::TestWithParam<Isa> {
 protected:
  static const kernels::Kernels& kernels() { return kernels::kernelsFor(GetParam()); }
};

#define LINNET_ON_EVERY_TIER(Fixture)                                                        \
  INSTANTIATE_TEST_SUITE_P(Tiers, Fixture, testing::ValuesIn(linnet::test::runnableTiers()), \
                           [](const auto& tier) { return std::string(nameOf(tier.param)); })

}  // namespace linnet::test
