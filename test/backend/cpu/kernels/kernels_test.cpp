#include "backend/cpu/kernels/kernels.h"

#include <gtest/gtest.h>

#include <string>

#include "base/failure.h"

namespace linnet::test {
namespace {

using enum CpuFeature;

/// The builds of the general and of the integer families. No kernel runs, so any CPU will do.
std::string buildsOf(Tier tier) {
  const kernels::Kernels& chosen = kernels::kernelsFor(tier);
  return concat(chosen.name, " ", chosen.integerName);
}

TEST(KernelChoice, EachFamilyTakesTheBestBuildThatTheFeaturesAllow) {
  EXPECT_EQ(buildsOf(Tier()), "portable portable");
#if defined(__x86_64__)
  EXPECT_EQ(buildsOf({kSse4, kAvx2, kAvx2Vnni}), "avx2 avx2_vnni");
  EXPECT_EQ(buildsOf({kSse4, kAvx2, kAvx2Vnni, kAvx512}), "avx512 avx512");
  EXPECT_EQ(buildsOf({kSse4, kAvx2, kAvx512, kAvx512Vnni}), "avx512 avx512_vnni");
  EXPECT_EQ(buildsOf({kSse4, kAvx2, kAvx512, kAvx512Bf16}), "avx512 avx512");
#elif defined(__aarch64__)
  EXPECT_EQ(buildsOf({kNeon, kNeonFp16}), "neon neon");
  EXPECT_EQ(buildsOf({kNeon, kNeonDot, kNeonFp16}), "neon neon_dot");
  EXPECT_EQ(buildsOf({kNeon, kNeonDot, kNeonI8mm}), "neon neon_i8mm");
#endif
}

#if defined(__x86_64__)
TEST(KernelChoice, ABuildNeedsTheFeaturesOfThoseThatItExtends) {
  EXPECT_EQ(buildsOf({kSse4, kAvx512, kAvx512Vnni}), "sse4 sse4");
}
#endif

}  // namespace
}  // namespace linnet::test
