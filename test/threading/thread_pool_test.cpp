#include "threading/thread_pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <chrono>
#include <functional>
#include <future>
#include <limits>
#include <random>
#include <thread>

#include "support/child_process.h"
#include "support/fails_with.h"
#include "support/made_up_machine.h"

namespace linnet {
namespace {

using test::poolOf;

/// Claims a cost that makes every item worth a thread.
constexpr Loop costlyLoop(int64_t count) {
  return {.count = count, .flopsPerItem = 1e9};
}

/// Gives up after a while, so that a fault fails the test and does not hang it.
template <typename Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return condition();
}

/// Calls `action` once on each worker, all in one loop.
void onEveryWorker(PoolWorkers& workers, const std::function<void(int worker)>& action) {
  std::atomic<int> arrived = 0;
  workers.parallelFor(costlyLoop(workers.count()), [&](int64_t, int64_t, int worker) {
    ++arrived;
    ASSERT_TRUE(eventually([&] { return arrived == workers.count(); }));
    action(worker);
  });
}

/// The counters are plain, so that ThreadSanitizer sees any missing ordering.
void expectRandomLoopsRight(PoolWorkers& workers, uint32_t seed, int loops) {
  std::mt19937 random(seed);
  const RunScope scope(workers);
  std::vector<int> busy(workers.count());
  for (int round = 0; round < loops; ++round) {
    const Loop loop{.count = static_cast<int64_t>(random() % 300),
                    .grain = static_cast<int64_t>(1 + random() % 9),
                    .flopsPerItem = static_cast<double>(uint64_t{1} << random() % 30)};
    std::vector<int> visits(loop.count);
    workers.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      EXPECT_TRUE(busy.at(worker)++ == 0 && begin % loop.grain == 0 && begin < end);
      for (int64_t item = begin; item < end; ++item) {
        ++visits.at(item);
      }
      if (round % 16 == 0) {
        std::this_thread::yield();
      }
      --busy[worker];
    });
    ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), loop.count);
  }
}

TEST(PoolWorkersTest, VisitsEachItemOnceOnAnyMachine) {
  for (const Topology& topology : {systemTopology(), test::madeUpTopology({1, 3, 4})}) {
    for (const int threads : {1, 2, 5, 7}) {
      PoolWorkers workers(poolOf(threads, topology));
      expectRandomLoopsRight(workers, threads, 300);
    }
  }
}

TEST(PoolWorkersTest, TinyLoopsAndLoopsOutsideARunStayOnTheCaller) {
  PoolWorkers workers(poolOf(4));
  std::vector<std::array<int64_t, 3>> calls;
  const auto record = [&](int64_t begin, int64_t end, int worker) {
    calls.push_back({begin, end, worker});
  };
  workers.parallelFor({.count = 100, .flopsPerItem = 1e5}, record);
  const RunScope scope(workers);
  workers.parallelFor({.count = 100, .flopsPerItem = 10}, record);
  EXPECT_EQ(calls, (std::vector<std::array<int64_t, 3>>(2, {0, 100, 0})));
}

TEST(PoolWorkersTest, WorkersStartOnTheirSharesAndStealFromAStalledOne) {
  PoolWorkers workers(poolOf(2));
  const RunScope scope(workers);
  std::array<std::vector<int64_t>, 2> starts;
  std::atomic<int64_t> done = 0;
  std::atomic<int64_t> stalled = 0;
  workers.parallelFor({.count = 120, .flopsPerItem = 1e5},
                      [&](int64_t begin, int64_t end, int worker) {
                        starts[worker].push_back(begin);
                        if (worker == 1) {
                          stalled = end - begin;
                          EXPECT_TRUE(eventually([&] { return done + stalled == 120; }));
                        } else {
                          EXPECT_TRUE(eventually([&] { return stalled > 0; }));
                          done += end - begin;
                        }
                      });
  EXPECT_THAT(starts[1], testing::ElementsAre(60));
  EXPECT_EQ(starts[0].front(), 0);
  EXPECT_EQ(done, 100);
}

TEST(PoolWorkersTest, SleepingWorkersWakeForALoop) {
  PoolWorkers workers(poolOf(3));
  const RunScope scope(workers);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> seen = 0;
    onEveryWorker(workers, [&](int worker) { seen |= 1 << worker; });
    EXPECT_EQ(seen, 0b111);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
}

TEST(PoolWorkersTest, RethrowsFromAnyWorkerAndCarriesOn) {
  PoolWorkers workers(poolOf(3));
  for (const int thrower : {0, 2}) {
    const RunScope scope(workers);
    const auto mayThrow = [&](int worker) { require(worker != thrower, "from ", worker); };
    EXPECT_THAT([&] { onEveryWorker(workers, mayThrow); },
                test::failsWith(ErrorCode::kInvalidModel, concat("from ", thrower)));
    expectRandomLoopsRight(workers, 1, 20);
  }
}

TEST(PoolWorkersTest, CancellingStopsALoopAndOnlyThatRun) {
  for (const int threads : {1, 3}) {
    PoolWorkers workers(poolOf(threads));
    std::atomic<int> calls = 0;
    const auto cancelledRun = [&] {
      const RunScope scope(workers);
      workers.parallelFor(costlyLoop(1000), [&](int64_t, int64_t, int) {
        ++calls;
        std::thread([&] { workers.cancel(); }).join();
      });
    };
    EXPECT_THAT(cancelledRun, test::failsWith(ErrorCode::kCancelled));
    EXPECT_LE(calls, threads);
    expectRandomLoopsRight(workers, 2, 20);
  }
}

TEST(PoolWorkersTest, EachOfSixConcurrentRunsGetsTheWorker) {
  constexpr int kRuns = 6;
  const auto pool = poolOf(2);
  std::atomic<int> helpedRuns = 0;
  std::vector<std::jthread> callers;
  for (int run = 0; run < kRuns; ++run) {
    callers.emplace_back([&] {
      PoolWorkers workers(pool);
      const RunScope scope(workers);
      std::atomic<bool> helped = false;
      // No loop ends until the one worker has been in all six.
      workers.parallelFor(costlyLoop(100), [&](int64_t, int64_t, int worker) {
        if (worker == 0) {
          EXPECT_TRUE(eventually([&] { return helpedRuns == kRuns; }));
        } else if (!helped.exchange(true)) {
          ++helpedRuns;
        }
      });
    });
  }
}

TEST(PoolWorkersTest, StaysRightUnderContentionAndResets) {
  const auto pool = poolOf(4);
  std::vector<std::jthread> callers;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    callers.emplace_back([&pool, seed] {
      PoolWorkers workers(pool);
      for (uint32_t run = 0; run < 20; ++run) {
        expectRandomLoopsRight(workers, seed * 100 + run, 15);
      }
    });
  }
  for (const int threads : {2, 7, 1, 3}) {
    pool->reset(test::planOf(threads));
    EXPECT_EQ(pool->threads(), threads);
  }
}

TEST(PoolWorkersTest, AResetWaitsForAnOpenRun) {
  const auto pool = poolOf(2);
  PoolWorkers workers(pool);
  std::future<void> reset;
  {
    const RunScope scope(workers);
    reset = std::async(std::launch::async, [&] { pool->reset(test::planOf(3)); });
    ASSERT_TRUE(eventually([&] { return pool->threads() == 3; }));
    EXPECT_EQ(reset.wait_for(std::chrono::milliseconds(5)), std::future_status::timeout);
    EXPECT_EQ(workers.count(), 2);
  }
  reset.get();
  EXPECT_EQ(workers.count(), 3);
}

TEST(PoolWorkersTest, EveryWorkerHasTheStandardFloatModeAndTheCallerKeepsItsOwn) {
  const auto halfOfSmallest = [] {
    const volatile float smallest = std::numeric_limits<float>::min();
    return std::bit_cast<uint32_t>(smallest / 2);
  };
  const FloatModeScope host(Denormals::kFlush);
  std::fesetround(FE_UPWARD);
  PoolWorkers workers(poolOf(3));
  std::feclearexcept(FE_ALL_EXCEPT);
  std::feraiseexcept(FE_DIVBYZERO);
  {
    const RunScope scope(workers);
    onEveryWorker(workers, [&](int) {
      const volatile float tiny = 1e-10F;
      EXPECT_NE(halfOfSmallest(), 0);
      EXPECT_EQ(1 + tiny, 1);
    });
  }
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO);
  EXPECT_EQ(halfOfSmallest(), 0);
  const volatile float tiny = 1e-10F;
  EXPECT_GT(1 + tiny, 1);
  std::fesetround(FE_TONEAREST);
}

TEST(PoolWorkersTest, BindsToExplicitCpusAndGivesTheCallerItsMaskBack) {
  const std::vector<int> before = allowedCpus();
  const std::vector<int> chosen = {before.back()};
  PoolWorkers workers(std::make_shared<ThreadPool>(
      planThreads({.threads = 3, .cpus = chosen}, systemTopology(), Tier())));
  {
    const RunScope scope(workers);
    onEveryWorker(workers, [&](int) { EXPECT_EQ(allowedCpus(), chosen); });
  }
  EXPECT_EQ(allowedCpus(), before);
}

TEST(PoolWorkersTest, StaysInsideTheMaskThatItWasMadeUnder) {
  const std::vector<int> all = allowedCpus();
  std::vector<int> alternate;
  for (size_t index = 0; index < all.size(); index += 2) {
    alternate.push_back(all[index]);
  }
  AffinityScope narrowed;
  narrowed.bind(maskOf(alternate));
  PoolWorkers workers(poolOf(3));
  const RunScope scope(workers);
  onEveryWorker(workers, [&](int) { EXPECT_THAT(allowedCpus(), testing::IsSubsetOf(alternate)); });
}

TEST(PoolWorkersTest, LendsTheCallersCpuToAWorkerThatIsNotRunning) {
  const std::vector<int> cpus = allowedCpus();
  if (cpus.size() < 2) {
    GTEST_SKIP() << "this needs two CPUs";
  }
  const Topology topology{.groups = {{.cores = {{cpus[0]}}}, {.cores = {{cpus[1]}}}}};
  PoolWorkers workers(
      std::make_shared<ThreadPool>(planThreads({.cpus = {cpus[0], cpus[1]}}, topology, Tier())));
  const RunScope scope(workers);
  onEveryWorker(workers, [&](int) {
    EXPECT_TRUE(eventually([&] { return allowedCpus() == std::vector{cpus[0]}; }));
  });
  std::atomic<bool> seen = false;
  onEveryWorker(workers, [&](int worker) {
    if (worker == 1) {
      EXPECT_EQ(allowedCpus(), std::vector{cpus[1]});
      seen = true;
    }
    EXPECT_TRUE(eventually([&] { return seen.load(); }));
  });
}

TEST(PoolWorkersTest, RunsWhenTheSystemRefusesToBind) {
  const std::vector<int> before = allowedCpus();
  const std::vector<int> absent = {kMaxCpus - 2, kMaxCpus - 1};
  const Topology topology{.groups = {{.cores = {{absent[0]}, {absent[1]}}}}};
  PoolWorkers workers(
      std::make_shared<ThreadPool>(planThreads({.cpus = absent}, topology, Tier())));
  const RunScope scope(workers);
  onEveryWorker(workers, [&](int) { EXPECT_EQ(allowedCpus(), before); });
}

TEST(PoolWorkersTest, SurvivesAForkWhileOthersRun) {
  if (!test::childrenCanStartThreads()) {
    GTEST_SKIP() << "a child cannot start threads here";
  }
  auto pool = poolOf(3);
  auto workers = std::make_unique<PoolWorkers>(pool);
  expectRandomLoopsRight(*workers, 1, 20);
  PoolWorkers otherWorkers(pool);
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const RunScope scope(otherWorkers);
      otherWorkers.parallelFor(costlyLoop(8), [](int64_t, int64_t, int) {});
    }
  });
  const auto runEverywhere = [&] {
    const RunScope scope(*workers);
    onEveryWorker(*workers, [](int) {});
    expectRandomLoopsRight(*workers, 2, 20);
  };
  EXPECT_EQ(test::runInChild(runEverywhere), 0);
  EXPECT_EQ(test::runInChild([&] { pool->reset(test::planOf(2)); }), 0);
  runEverywhere();
}

TEST(PoolWorkersTest, CanBeDestroyedInAForkedChild) {
  auto workers = std::make_unique<PoolWorkers>(poolOf(3));
  expectRandomLoopsRight(*workers, 1, 20);
  EXPECT_EQ(test::runInChild([&] { workers.reset(); }), 0);
  expectRandomLoopsRight(*workers, 2, 20);
}

}  // namespace
}  // namespace linnet
