/// What handing out a loop costs, and how its division copes with a slow worker.

#include <benchmark/benchmark.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "system/threads.h"
#include "threading/thread_pool.h"
#include "threading/work_division.h"

namespace linnet {
namespace {

/// Claims a cost that makes every item worth a thread.
constexpr double kCostlyItemFlops = 1e6;

/// With `meet` each body waits for the other's, so the time is of a whole round trip to a worker.
/// Without, the caller mostly does both items before the worker arrives.
void dispatch(benchmark::State& state, bool meet) {
  PoolWorkers workers(
      std::make_shared<ThreadPool>(planThreads({.threads = 2}, systemTopology(), Tier())));
  const RunScope scope(workers);
  alignas(kFalseSharingBytes) std::atomic<int64_t> arrivals = 0;
  for ([[maybe_unused]] auto iteration : state) {
    workers.parallelFor({.count = 2, .flopsPerItem = kCostlyItemFlops}, [&](int64_t, int64_t, int) {
      if (meet && ++arrivals % 2 != 0) {
        for (SpinWait wait; arrivals % 2 != 0;) {
          wait.pause(false);
        }
      }
    });
  }
}

BENCHMARK_CAPTURE(dispatch, empty, false)->UseRealTime();
BENCHMARK_CAPTURE(dispatch, round_trip, true)->UseRealTime();

/// A loop too small to share, in a run of its own.
void openRun(benchmark::State& state) {
  PoolWorkers workers(std::make_shared<ThreadPool>(planThreads({}, systemTopology(), Tier())));
  for ([[maybe_unused]] auto iteration : state) {
    const RunScope scope(workers);
    workers.parallelFor({.count = 16, .flopsPerItem = 1}, [](int64_t, int64_t, int) {});
  }
}

BENCHMARK(openRun);

enum class Sharing { kFastCoreAlone, kEqual, kWeighted, kWeightedWithStealing };

enum class Slowing {
  kNone,
  kFourTimesTheWork,  ///< As on a little core.
  kThreeRivals,       ///< Busy threads on the same CPU, which take it for milliseconds at a time.
};

/// One copy serves every division, as the speed of so short a loop depends on its address.
[[gnu::noinline]] void computeItems(int64_t items) {
  uint64_t value = 1;
  for (int64_t step = 0; step < items * 500; ++step) {
    value = value * 3 + 1;
    benchmark::DoNotOptimize(value);
  }
}

std::vector<std::jthread> startRivals(int count, int cpu) {
  std::vector<std::jthread> rivals(count);
  for (std::jthread& rival : rivals) {
    rival = std::jthread([cpu](const std::stop_token& stop) {
      AffinityScope affinity;
      affinity.bind(maskOf({cpu}));
      while (!stop.stop_requested()) {
        computeItems(1);
      }
    });
  }
  return rivals;
}

/// Two CPUs stand for a big and a little core.
void divide(benchmark::State& state, Sharing sharing, Slowing slowing) {
  const std::vector<int> cpus = allowedCpus();
  if (cpus.size() < 2) {
    state.SkipWithError("this needs two CPUs");
    return;
  }
  const Topology topology{.groups = {{.cores = {{cpus[0]}}}, {.cores = {{cpus[1]}}}}};
  const ThreadPlan plan = planThreads({.threads = sharing == Sharing::kFastCoreAlone ? 1 : 2,
                                       .cpus = {cpus[0], cpus[1]},
                                       .decreaseRate = sharing == Sharing::kEqual ? 100 : 50},
                                      topology, Tier());
  const auto rivals = startRivals(slowing == Slowing::kThreeRivals ? 3 : 0, cpus[1]);
  const Loop loop{.count = 1200, .flopsPerItem = 2e4};
  const auto body = [&](int64_t begin, int64_t end, int worker) {
    computeItems((end - begin) * (worker == 1 && slowing == Slowing::kFourTimesTheWork ? 4 : 1));
  };

  // The pool always steals. For the divisions that do not, each worker gets one item that is its
  // whole share, and holds on to it until the other has begun.
  const WorkDivider divider(plan);
  const Division division = divider.divide(loop);
  std::atomic<int64_t> begun = 0;
  const auto wholeShare = [&](int64_t, int64_t, int worker) {
    ++begun;
    body(divider.shareStart(division, worker), divider.shareStart(division, worker + 1), worker);
    for (SpinWait wait; begun % 2 != 0;) {
      wait.pause(false);
    }
  };

  PoolWorkers workers(std::make_shared<ThreadPool>(plan));
  const RunScope scope(workers);
  for ([[maybe_unused]] auto iteration : state) {
    if (sharing == Sharing::kEqual || sharing == Sharing::kWeighted) {
      workers.parallelFor({.count = 2, .flopsPerItem = kCostlyItemFlops}, wholeShare);
    } else {
      workers.parallelFor(loop, body);
    }
  }
}

[[maybe_unused]] const bool kDivisionsRegistered = [] {
  const std::array slowings = {"not_slowed", "four_times_the_work", "three_rivals"};
  const std::array sharings = {"fast_core_alone", "equal", "weighted", "weighted_with_stealing"};
  for (size_t slowing = 0; slowing < slowings.size(); ++slowing) {
    for (size_t sharing = 0; sharing < sharings.size(); ++sharing) {
      const std::string name = std::string("divide/") + slowings[slowing] + "/" + sharings[sharing];
      benchmark::RegisterBenchmark(name.c_str(), divide, static_cast<Sharing>(sharing),
                                   static_cast<Slowing>(slowing))
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace
}  // namespace linnet
