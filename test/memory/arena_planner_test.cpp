#include "memory/arena_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "support/fails_with.h"

namespace linnet {
namespace {

void expectSound(const std::vector<ArenaRegion>& regions, const ArenaLayout& layout) {
  ASSERT_EQ(layout.offsets.size(), regions.size());
  int64_t peak = 0;
  for (size_t one = 0; one < regions.size(); ++one) {
    const int64_t start = layout.offsets[one];
    const int64_t end = start + regions[one].bytes;
    ASSERT_TRUE(start >= 0 && start % kAlignment == 0 && end <= layout.bytes);
    int64_t live = 0;
    for (size_t other = 0; other < regions.size(); ++other) {
      const ArenaRegion& region = regions[other];
      if (region.firstStep <= regions[one].firstStep && regions[one].firstStep <= region.lastStep) {
        live += roundUp(region.bytes, kAlignment);
        const int64_t overlap = std::min(end, layout.offsets[other] + region.bytes) -
                                std::max(start, layout.offsets[other]);
        ASSERT_TRUE(one == other || overlap <= 0) << one << " overlaps " << other;
      }
    }
    peak = std::max(peak, live);
  }
  EXPECT_EQ(layout.peakLive, peak);
}

TEST(ArenaPlannerTest, LiveRegionsNeverOverlap) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<ArenaRegion> regions(random() % 80);
    for (ArenaRegion& region : regions) {
      region.bytes = static_cast<int64_t>(random() % (uint64_t{1} << random() % 34));
      region.firstStep = static_cast<int>(random() % 40);
      region.lastStep = region.firstStep + static_cast<int>(random() % (1 + seed % 30));
    }
    SCOPED_TRACE(seed);
    expectSound(regions, planArena(regions));
  }
}

/// A chain of layers of changing sizes, with skip connections and scratch memory.
std::vector<ArenaRegion> randomNetwork(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<ArenaRegion> regions;
  for (int step = 0; step < 100; ++step) {
    const auto bytes = static_cast<int64_t>((1 + random() % 6) << (20 - step / 25));
    regions.push_back({bytes, step, step + (random() % 4 == 0 ? 4 : 1)});
    if (random() % 3 == 0) {
      regions.push_back({static_cast<int64_t>(random() % 500'000), step, step});
    }
  }
  return regions;
}

TEST(ArenaPlannerTest, ComesWithinATenthOfTheLivePeakOnNetworks) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const std::vector<ArenaRegion> regions = randomNetwork(seed);
    const ArenaLayout layout = planArena(regions);
    expectSound(regions, layout);
    EXPECT_LE(layout.bytes, layout.peakLive + layout.peakLive / 10) << seed;
  }
}

TEST(ArenaPlannerTest, ComesWithinATenthWhenThousandsAreLiveAtOnce) {
  std::mt19937 random(1);
  std::vector<ArenaRegion> regions;
  for (int step = 0; step < 3000; ++step) {
    regions.push_back(
        {static_cast<int64_t>(random() % 5000), step, step + static_cast<int>(random() % 1500)});
  }
  const ArenaLayout layout = planArena(regions);
  expectSound(regions, layout);
  EXPECT_LE(layout.bytes, layout.peakLive + layout.peakLive / 10);
}

TEST(ArenaPlannerTest, ReusesTheMemoryThatWasFreedLast) {
  const std::vector<ArenaRegion> regions = {{4096, 0, 1}, {1024, 1, 5}, {1024, 6, 7}};
  const ArenaLayout layout = planArena(regions);
  EXPECT_EQ(layout.offsets[2], layout.offsets[1]);
  EXPECT_EQ(layout.bytes, 5120);
}

TEST(ArenaPlannerTest, HandlesNothingAndRefusesOverflow) {
  EXPECT_EQ(planArena({}).bytes, 0);
  const std::vector<ArenaRegion> huge(3, {INT64_MAX / 2, 0, 0});
  EXPECT_THAT([&] { planArena(huge); }, test::failsWith(ErrorCode::kInvalidModel, "overflows"));
}

}  // namespace
}  // namespace linnet
