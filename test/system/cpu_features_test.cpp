#include "system/cpu_features.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "support/child_process.h"
#include "support/fails_with.h"

namespace linnet {
namespace {

#if defined(__x86_64__)
TEST(CpuFeaturesTest, AgreesWithTheCompilersDetection) {
  const Tier tier = detectedTier();
  EXPECT_EQ(tier.has(CpuFeature::kAvx2),
            __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  EXPECT_EQ(tier.has(CpuFeature::kAvx512Vnni), __builtin_cpu_supports("avx512vnni") != 0);
}
#endif

TEST(CpuFeaturesTest, TheEnvironmentCapsTheTier) {
  const auto tryCaps = [] {
    for (const Tier tier : detectedTier().cappedTiers()) {
      setenv("LINNET_ISA", std::string(tier.name()).c_str(), 1);
      EXPECT_EQ(chosenTier(), tier);
    }
    setenv("LINNET_ISA", "", 1);
    EXPECT_EQ(chosenTier(), detectedTier());
    setenv("LINNET_ISA", "avx3", 1);
    EXPECT_THAT(chosenTier, test::failsWith(ErrorCode::kBadOption, "expected one of portable"));
  };
  EXPECT_EQ(test::runInChild(tryCaps), 0);
}

}  // namespace
}  // namespace linnet
