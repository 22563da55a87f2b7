#include "threading/thread_plan.h"

#include <gmock/gmock.h>

#include "support/fails_with.h"
#include "support/made_up_machine.h"

namespace linnet {
namespace {

using test::madeUpTopology;
using testing::ElementsAre;

ThreadPlan planOnPhone(const RuntimeOptions& options) {
  return planThreads(options, madeUpTopology({1, 3, 4}), Tier{CpuFeature::kNeon});
}

std::vector<int> firstCpusOf(const ThreadPlan& plan) {
  std::vector<int> cpus;
  for (const ThreadPlace& thread : plan.threads) {
    cpus.push_back(thread.cpus.front());
  }
  return cpus;
}

TEST(ThreadPlanTest, FillsGroupsFromTheFastestDown) {
  EXPECT_THAT(firstCpusOf(planOnPhone({})), ElementsAre(0, 1, 1, 1, 4, 4, 4, 4));
  EXPECT_THAT(firstCpusOf(planOnPhone({.threads = 3})), ElementsAre(0, 1, 1));
  EXPECT_EQ(firstCpusOf(planOnPhone({.threads = 10})).back(), 1);
  EXPECT_FALSE(planOnPhone({}).bindsCaller);
}

TEST(ThreadPlanTest, PowerModesChooseTheCores) {
  const ThreadPlan low = planOnPhone({.power = PowerMode::kLow});
  EXPECT_THAT(firstCpusOf(low), ElementsAre(4, 4, 4, 4));
  EXPECT_TRUE(low.bindsCaller);
  EXPECT_FALSE(low.staysAwake);
  const ThreadPlan high = planOnPhone({.power = PowerMode::kHigh});
  EXPECT_THAT(firstCpusOf(high), ElementsAre(0, 1, 1, 1));
  EXPECT_TRUE(high.staysAwake);
}

TEST(ThreadPlanTest, UsesSiblingsOnlyAfterEveryCore) {
  Topology topology = madeUpTopology({2, 2});
  topology.groups[0].cores = {{0, 4}, {1, 5}};
  EXPECT_THAT(firstCpusOf(test::planOf(0, topology)), ElementsAre(0, 0, 2, 2));
  EXPECT_THAT(firstCpusOf(test::planOf(6, topology)), ElementsAre(0, 0, 2, 2, 0, 0));
}

TEST(ThreadPlanTest, KeepsToExplicitCpus) {
  const ThreadPlan plan = planOnPhone({.cpus = {7, 2, 5}});
  ASSERT_EQ(plan.threads.size(), 3);
  EXPECT_THAT(plan.threads[0].cpus, ElementsAre(2));
  EXPECT_THAT(plan.threads[2].cpus, ElementsAre(5, 7));
  EXPECT_EQ(plan.threads[2].weight, 0.5);
  EXPECT_TRUE(plan.bindsCaller);
}

TEST(ThreadPlanTest, RefusesBadOptions) {
  const auto expectRefusal = [](const RuntimeOptions& options, const char* text) {
    EXPECT_THAT([&] { planOnPhone(options); }, test::failsWith(ErrorCode::kBadOption, text));
  };
  expectRefusal({.threads = -1}, "thread count is -1");
  expectRefusal({.threads = kMaxThreads + 1}, "expected 1 to 1024");
  expectRefusal({.power = static_cast<PowerMode>(3)}, "power mode 3");
  expectRefusal({.cpus = {8}}, "CPU 8 is not one that this process may use: 0-7");
  expectRefusal({.cpus = {-1}}, "CPU -1");
  expectRefusal({.cpus = {1, 1}}, "twice");
}

}  // namespace
}  // namespace linnet
