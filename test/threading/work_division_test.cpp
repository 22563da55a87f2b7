#include "threading/work_division.h"

#include <gmock/gmock.h>

#include "support/made_up_machine.h"

namespace linnet {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Loop kComputeBound{.count = 1200, .flopsPerItem = 1e5, .bytesPerItem = 400};

/// In items.
std::vector<int64_t> sharesOf(const Loop& loop, const RuntimeOptions& options = {.threads = 6},
                              const std::vector<int>& groups = {1, 3, 4},
                              Tier tier = Tier{CpuFeature::kNeon}) {
  const WorkDivider divider(planThreads(options, test::madeUpTopology(groups), tier));
  const Division division = divider.divide(loop);
  const auto startOf = [&](int worker) {
    return std::min(divider.shareStart(division, worker) * loop.grain, loop.count);
  };
  std::vector<int64_t> shares(division.workers);
  for (int worker = 0; worker < division.workers; ++worker) {
    shares[worker] = startOf(worker + 1) - startOf(worker);
  }
  return shares;
}

TEST(WorkDivisionTest, SlowerGroupsStartWithLess) {
  EXPECT_THAT(sharesOf(kComputeBound), ElementsAre(400, 200, 200, 200, 100, 100));
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 4, .decreaseRate = 20}, {2, 6}),
              ElementsAre(500, 500, 100, 100));
}

TEST(WorkDivisionTest, SharesAreEqualWhereWeightsDoNotApply) {
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 6}, {8}), Each(200));
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 6, .power = PowerMode::kLow}), Each(200));
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 6, .decreaseRate = 0}), Each(200));
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 6, .decreaseRate = 100}), Each(200));
  EXPECT_THAT(sharesOf(kComputeBound, {.threads = 1}), ElementsAre(1200));
}

TEST(WorkDivisionTest, AStreamIsCutLessFinelyOnlyAmongEqualCores) {
  const auto unitsOf = [](bool streams, const std::vector<int>& groups) {
    const WorkDivider divider(planThreads({.threads = 2}, test::madeUpTopology(groups), {}));
    return divider.divide({.count = 100, .bytesPerItem = 1e4, .streams = streams}).unitsPerShare;
  };
  EXPECT_LT(4 * unitsOf(true, {2}), unitsOf(false, {2}));
  EXPECT_EQ(unitsOf(true, {1, 1}), unitsOf(false, {1, 1}));
}

TEST(WorkDivisionTest, LoopsBoundByMemoryAreSharedEqually) {
  for (const auto& [tier, threshold] :
       {std::pair(Tier{CpuFeature::kNeon}, 7), std::pair(Tier{CpuFeature::kNeonDot}, 14),
        std::pair(Tier{CpuFeature::kNeonI8mm}, 28)}) {
    Loop loop{.count = 1200, .flopsPerItem = threshold * 1000.0, .bytesPerItem = 4000};
    EXPECT_EQ(sharesOf(loop, {.threads = 6}, {1, 3, 4}, tier).front(), 400);
    loop.flopsPerItem -= 1;
    EXPECT_EQ(sharesOf(loop, {.threads = 6}, {1, 3, 4}, tier).front(), 200);
  }
}

TEST(WorkDivisionTest, SharesAreWholeTiles) {
  EXPECT_THAT(sharesOf({.count = 100, .grain = 16, .flopsPerItem = 1e5}, {.threads = 2}, {2}),
              ElementsAre(64, 36));
}

TEST(WorkDivisionTest, SmallLoopsGetFewWorkers) {
  EXPECT_EQ(sharesOf({.count = 1000, .flopsPerItem = 1, .bytesPerItem = 12}).size(), 1);
  EXPECT_EQ(sharesOf({.count = 1000, .bytesPerItem = 200}).size(), 3);
  EXPECT_EQ(sharesOf({.count = 2, .flopsPerItem = 1e9}).size(), 2);
}

TEST(WorkDivisionTest, ALoopMayLimitItsWorkers) {
  EXPECT_THAT(sharesOf({.count = 100, .flopsPerItem = 1e9, .mostWorkers = 2}, {.threads = 4}, {4}),
              ElementsAre(50, 50));
}

TEST(WorkDivisionTest, LongLoopsAreCutIntoShortCalls) {
  EXPECT_EQ(WorkDivider::keepWhole({.count = 100, .flopsPerItem = 1e3}).grainsPerCall, 100);
  EXPECT_EQ(WorkDivider::keepWhole({.count = 100, .flopsPerItem = 1e9}).grainsPerCall, 1);
}

}  // namespace
}  // namespace linnet
