#include "base/tier.h"

#include <gmock/gmock.h>

#include "support/fails_with.h"

namespace linnet {
namespace {

using enum CpuFeature;

TEST(Tiers, AreSetsOfFeatures) {
  const Tier tier{kNeon, kNeonDot, kNeonI8mm};
  EXPECT_TRUE(tier.has(kNeonI8mm));
  EXPECT_FALSE(tier.has(kNeonFp16));
  EXPECT_TRUE(tier.includes({kNeon, kNeonI8mm}));
  EXPECT_TRUE(tier.includes(Tier()));
  EXPECT_FALSE(tier.includes({kNeon, kNeonFp16}));
}

TEST(Tiers, HaveADotProductOnlyAtTheWidthOfTheirVectors) {
  EXPECT_TRUE((Tier{kAvx2, kAvx2Vnni}.hasDotProduct()));
  EXPECT_FALSE((Tier{kAvx2, kAvx2Vnni, kAvx512}.hasDotProduct()));
  EXPECT_TRUE((Tier{kAvx2, kAvx512, kAvx512Vnni}.hasDotProduct()));
  EXPECT_FALSE((Tier{kNeon, kNeonFp16}.hasDotProduct()));
  EXPECT_TRUE((Tier{kNeon, kNeonDot}.hasDotProduct()));
}

#if defined(__x86_64__)

constexpr Tier kIceLake{kSse4, kAvx2, kAvx512, kAvx512Vnni};

TEST(Tiers, LoseTheFeaturesAfterACapAndGainNone) {
  EXPECT_EQ(kIceLake.cappedAt("portable"), Tier());
  EXPECT_EQ(kIceLake.cappedAt("avx2_vnni"), (Tier{kSse4, kAvx2}));
  EXPECT_EQ(kIceLake.cappedAt("avx512_bf16"), kIceLake);
  EXPECT_THAT([] { kIceLake.cappedAt("neon"); },
              test::failsWith(ErrorCode::kBadOption, "expected one of portable, sse4, avx2,"));
}

TEST(Tiers, AreNamedAfterTheirLastFeature) {
  std::vector<std::string_view> names;
  for (const Tier tier : kIceLake.cappedTiers()) {
    names.push_back(tier.name());
  }
  EXPECT_THAT(names, testing::ElementsAre("portable", "sse4", "avx2", "avx512", "avx512_vnni"));
}

#endif

}  // namespace
}  // namespace linnet
