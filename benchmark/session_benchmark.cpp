/// How sessions behave inside a host: idle, together, on too many threads, and on denormals. The
/// model is a stack of matrix products.

#include <benchmark/benchmark.h>
#include <linnet/linnet.h>

#include <chrono>
#include <ctime>
#include <functional>
#include <thread>
#include <vector>

#include "expect_success.h"
#include "graph_model.h"

namespace linnet {
namespace {

using Clock = std::chrono::steady_clock;

/// By default about 1 ms of work for two AVX2 cores, in 24 loops.
struct Stack {
  int64_t rows = 128;
  int64_t width = 128;
  int layers = 24;
  float weight = 1.0F / 128;
  float activation = 1;

  Interpreter load() const {
    Graph graph;
    GraphBuilder builder(graph, builtinOperators());
    ValueId value = addInput(graph, kFloat32, {rows, width});
    const std::vector<float> weights(width * width, weight);
    for (int layer = 0; layer < layers; ++layer) {
      value =
          builder.add("MatMul", {value, builder.constant(Constant::of({width, width}, weights))});
    }
    return loadGraph(graph, {value});
  }

  Session open(const SessionOptions& options = {}) const {
    Session session = expectSuccess(load().createSession(options));
    const std::vector<float> input(rows * width, activation);
    expectSuccess(session.setInput(0, TensorView(input, {rows, width})));
    expectSuccess(session.resize());
    return session;
  }
};

/// The share of one core that the whole process uses during `action`.
template <typename Action>
double percentOfCore(const Action& action) {
  const std::clock_t cpuStart = std::clock();
  const auto start = Clock::now();
  action();
  const double cpuSeconds = static_cast<double>(std::clock() - cpuStart) / CLOCKS_PER_SEC;
  return 100 * cpuSeconds / std::chrono::duration<double>(Clock::now() - start).count();
}

void tenRunsASecond(benchmark::State& state) {
  Session session = Stack().open();
  state.counters["percent_of_core"] = percentOfCore([&] {
    for ([[maybe_unused]] auto iteration : state) {
      const auto start = Clock::now();
      expectSuccess(session.run());
      state.SetIterationTime(std::chrono::duration<double>(Clock::now() - start).count());
      std::this_thread::sleep_until(start + std::chrono::milliseconds(100));
    }
  });
  state.counters["percent_when_idle"] =
      percentOfCore([] { std::this_thread::sleep_for(std::chrono::milliseconds(500)); });
}

BENCHMARK(tenRunsASecond)->Iterations(20)->UseManualTime()->Unit(benchmark::kMillisecond);

/// Ten runs of each of six sessions on one runtime.
void sixSessions(benchmark::State& state, bool atOnce) {
  const Runtime runtime = expectSuccess(Runtime::create());
  std::vector<Session> sessions;
  while (sessions.size() < 6) {
    sessions.push_back(Stack().open({.runtime = runtime}));
  }
  const auto runTenTimes = [](Session& session) {
    for (int run = 0; run < 10; ++run) {
      expectSuccess(session.run());
    }
  };
  for ([[maybe_unused]] auto iteration : state) {
    std::vector<std::jthread> callers;
    for (Session& session : sessions) {
      if (atOnce) {
        callers.emplace_back(runTenTimes, std::ref(session));
      } else {
        runTenTimes(session);
      }
    }
  }
}

BENCHMARK_CAPTURE(sixSessions, in_turn, false)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(sixSessions, at_once, true)->UseRealTime()->Unit(benchmark::kMillisecond);

void runRepeatedly(benchmark::State& state, Session session) {
  for ([[maybe_unused]] auto iteration : state) {
    expectSuccess(session.run());
  }
}

void threadsPerCore(benchmark::State& state) {
  const int threads = static_cast<int>(state.range(0)) * expectSuccess(cpuInfo()).defaultThreads;
  runRepeatedly(state, Stack().open({.threads = threads}));
}

BENCHMARK(threadsPerCore)->Arg(1)->Arg(2)->Arg(4)->UseRealTime()->Unit(benchmark::kMillisecond);

/// One layer, so that every product has the denormals in it.
void denormals(benchmark::State& state, float weight, float activation) {
  runRepeatedly(
      state,
      Stack{.rows = 512, .width = 256, .layers = 1, .weight = weight, .activation = activation}
          .open());
}

BENCHMARK_CAPTURE(denormals, none, 1, 1)->UseRealTime()->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(denormals, weights, 1e-40F, 1)->UseRealTime()->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(denormals, activations, 1, 1e-40F)->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace linnet
