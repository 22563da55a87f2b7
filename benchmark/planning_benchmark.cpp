/// For the model files on the command line: the arena beside the peak of live bytes, and a run at a
/// length that the session has not seen beside a repeated one.

#include <benchmark/benchmark.h>
#include <linnet/linnet.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "expect_success.h"

namespace linnet {
namespace {

constexpr int64_t kTypicalLength = 64;

/// An open first size is a batch of 1, and the other open sizes are `length`.
std::vector<Shape> inputShapes(const Interpreter& model, int64_t length) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs()) {
    std::vector<int64_t> sizes;
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      sizes.push_back(dimension.size.value_or(sizes.empty() ? 1 : length));
    }
    shapes.emplace_back(std::span<const int64_t>(sizes));
  }
  return shapes;
}

/// In seconds, on inputs of zeros.
double timeRunAt(const Interpreter& model, Session& session, int64_t length) {
  const std::vector<Shape> shapes = inputShapes(model, length);
  for (size_t index = 0; index < shapes.size(); ++index) {
    const Tensor zeros = expectSuccess(Tensor::zeros(model.inputs()[index].type, shapes[index]));
    expectSuccess(session.setInput(index, zeros));
  }
  const auto start = std::chrono::steady_clock::now();
  expectSuccess(session.run());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The time is of planning one shape.
void planShape(benchmark::State& state, const Interpreter& model) {
  Session session = expectSuccess(model.createSession());
  timeRunAt(model, session, kTypicalLength);
  const std::vector<Shape> shapes = inputShapes(model, kTypicalLength);
  MemoryPlan plan;
  for ([[maybe_unused]] auto iteration : state) {
    session.releaseMemory();
    plan = expectSuccess(session.planMemory(shapes));
  }
  const auto arena = static_cast<double>(plan.arena);
  state.counters["arena_mb"] = arena / (1 << 20);
  state.counters["over_live_peak"] = arena / std::max(static_cast<double>(plan.peakLive), 1.0);
}

/// The time is of the first run at a length. With one plan kept, every change of length is new.
void unseenLength(benchmark::State& state, const Interpreter& model) {
  Session session = expectSuccess(model.createSession({.planCacheSize = 1}));
  timeRunAt(model, session, kTypicalLength);
  std::vector<double> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const int64_t length = kTypicalLength - 8 + std::ssize(ratios) * 7 % 17;
    const double first = timeRunAt(model, session, length);
    ratios.push_back(first / timeRunAt(model, session, length));
    state.SetIterationTime(first);
  }
  std::sort(ratios.begin(), ratios.end());
  state.counters["over_repeated"] = ratios[ratios.size() / 2];
}

void registerModel(const std::filesystem::path& path) {
  const Interpreter model = expectSuccess(Interpreter::fromFile(path));
  const std::string name = path.stem();
  benchmark::RegisterBenchmark(("planShape/" + name).c_str(), planShape, model)
      ->Unit(benchmark::kMicrosecond);
  if (inputShapes(model, 1) != inputShapes(model, 2)) {
    benchmark::RegisterBenchmark(("unseenLength/" + name).c_str(), unseenLength, model)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
}

}  // namespace
}  // namespace linnet

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2) {
    std::fprintf(stderr, "usage: planning_benchmark MODEL... [--benchmark_...]\n");
    return 2;
  }
  for (const char* path : std::span(argv + 1, argc - 1)) {
    linnet::registerModel(path);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
