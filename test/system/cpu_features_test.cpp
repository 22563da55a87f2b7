#include "system/cpu_features.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "support/child_process.h"
#include "support/fails_with.h"

namespace linnet {
namespace {

TEST(CpuFeaturesTest, ListsTiersFromPortableUp) {
  const std::vector<Isa> tiers = supportedTiers();
  EXPECT_EQ(tiers.front(), Isa::kPortable);
  EXPECT_TRUE(std::is_sorted(tiers.begin(), tiers.end()));
#if defined(__x86_64__)
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  EXPECT_EQ(tiers.back() >= Isa::kAvx2, hasAvx2);
#endif
}

TEST(CpuFeaturesTest, TheEnvironmentCapsTheTier) {
  const auto tryCaps = [] {
    for (const Isa tier : supportedTiers()) {
      setenv("LINNET_ISA", std::string(nameOf(tier)).c_str(), 1);
      EXPECT_EQ(chosenTier(), tier);
    }
    setenv("LINNET_ISA", "", 1);
    EXPECT_EQ(chosenTier(), supportedTiers().back());
    setenv("LINNET_ISA", "avx3", 1);
    EXPECT_THAT(chosenTier, test::failsWith(ErrorCode::kBadOption, "expected one of portable"));
  };
  EXPECT_EQ(test::runInChild(tryCaps), 0);
}

TEST(CpuFeaturesTest, KnowsWhatEachTierAdds) {
  EXPECT_TRUE(abilitiesOf(Isa::kAvx2Vnni).dotProduct);
  EXPECT_FALSE(abilitiesOf(Isa::kAvx512).dotProduct);
  EXPECT_FALSE(abilitiesOf(Isa::kNeon).dotProduct);
  EXPECT_FALSE(abilitiesOf(Isa::kNeonFp16).int8Matrix);
  EXPECT_TRUE(abilitiesOf(Isa::kNeonBf16).int8Matrix);
  EXPECT_FALSE(abilitiesOf(Isa::kAvx512Bf16).float16);
}

}  // namespace
}  // namespace linnet
