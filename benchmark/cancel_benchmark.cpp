/// The longest delay from `cancel` until `run` returns, for single operators at sizes that keep
/// them busy. Each is cancelled at moments spread over a first run, with its planning and packing.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <thread>

#include "expect_success.h"
#include "graph_model.h"

namespace linnet {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

/// An input that is fed, with random numbers from 0 up to `limit`; or else a constant, or absent.
struct Argument {
  Argument() = default;
  Argument(Constant value) : constant(std::move(value)) {}

  std::optional<Constant> constant;
  std::optional<Dims> dims;
  DataType type = kFloat32;
  double limit = 1;
};

Argument fed(const Dims& dims, DataType type = kFloat32, double limit = 1) {
  Argument argument;
  argument.dims = dims;
  argument.type = type;
  argument.limit = limit;
  return argument;
}

Constant list(const Integers& values) {
  return Constant::of({std::ssize(values)}, values);
}

template <typename T>
Constant scalar(T value) {
  return Constant::of({}, std::vector{value});
}

struct Case {
  std::string name;  ///< The operator, and after a slash what sets the case apart.
  std::vector<Argument> arguments;
  Attributes attributes{};
  int outputs = 1;
};

std::vector<Case> cases() {
  constexpr int64_t kMany = 10'000'000;
  constexpr int64_t kVast = 50'000'000;
  const Argument line = fed({kMany});
  const Argument plane = fed({1, 1, 4000, 4000});
  const auto named = [](const char* name, int64_t value) { return Attributes{{name, value}}; };
  const Attributes wideWindow{{"kernel_shape", Integers{63, 63}}};
  return {
      {"DFT", {fed({1, kMany, 1})}},
      {"DFT/prime", {fed({1, 9'999'991, 1})}},
      {"STFT", {fed({1, kMany, 1}), scalar<int64_t>(160), fed({400})}},
      {"Unique", {line}, {}, 4},
      {"Unique/unsorted", {line}, named("sorted", 0), 4},
      {"TopK/few", {fed({kVast}), list({5})}, {}, 2},
      {"TopK/all", {line, list({kMany})}, {}, 2},
      {"NonMaxSuppression",
       {fed({1, 60'000, 4}), fed({1, 1, 60'000}), list({60'000}), scalar(0.9F)}},
      {"NonZero", {fed({1000, 100, 100})}},
      {"Compress", {line, fed({kMany}, kBool, 2)}},
      {"ArgMax", {fed({kVast})}},
      {"CumSum", {fed({kVast}), scalar<int64_t>(0)}},
      {"ReduceLogSumExp", {fed({kVast})}},
      {"Softmax/row", {fed({kVast})}},
      {"Softmax/columns", {fed({kMany, 3})}, named("axis", 0)},
      {"Softmax/float64", {fed({kMany}, kFloat64)}},
      {"LayerNormalization", {fed({kVast}), fed({kVast})}},
      {"InstanceNormalization/float64",
       {fed({1, 1, kMany}, kFloat64), fed({1}, kFloat64), fed({1}, kFloat64)}},
      {"Det", {fed({1500, 1500})}},
      {"ScatterElements", {line, fed({kMany}, kInt64, kMany), line}},
      {"ScatterND",
       {fed({1, kVast}), fed({1, 1}, kInt64), fed({1, kVast})},
       {{"reduction", std::string("max")}}},
      {"GatherElements", {line, fed({kMany}, kInt64, kMany)}},
      {"Gather", {fed({2, kMany}), fed({kMany}, kInt64, kMany)}, named("axis", 1)},
      {"OneHot", {fed({kMany}, kInt64, 3), scalar<int64_t>(3), fed({2})}},
      {"ReverseSequence", {fed({kMany, 1}), list({kMany})}},
      {"Pad", {fed({kVast}), list({kMany, kMany})}, {{"mode", std::string("reflect")}}},
      {"Transpose", {fed({7000, 7000})}},
      {"Cast", {fed({kVast})}, named("to", 10)},
      {"Pow/float64", {fed({kMany}, kFloat64), fed({kMany}, kFloat64)}},
      {"QuantizeLinear", {fed({kVast}), scalar(0.01F)}},
      {"DynamicQuantizeLinear", {fed({kVast})}, {}, 3},
      {"RandomNormalLike", {line}},
      {"Multinomial", {fed({1, kMany})}, named("sample_size", 1'000'000)},
      {"MatMul", {fed({4096, 4096}), fed({4096, 4096})}},
      {"MatMul/deep", {fed({8, 2'000'000}), fed({2'000'000, 8})}},
      {"MatMul/float64", {fed({4, 4000}, kFloat64), fed({4000, 4000}, kFloat64)}},
      {"MatMulInteger", {fed({4096, 4096}, kUInt8, 255), fed({4096, 4096}, kInt8, 127)}},
      {"Conv/line", {fed({1, 1, kMany}), fed({1, 1, 255})}},
      {"Conv/channels", {fed({1, 64, 200'000}), fed({64, 64, 7})}},
      {"ConvTranspose", {fed({1, 32, 200'000}), fed({32, 32, 8})}, {{"strides", Integers{4}}}},
      {"MaxPool/line", {fed({1, 1, kMany})}, {{"kernel_shape", Integers{101}}}},
      {"MaxPool/indices", {fed({1, 1, 200, 200})}, wideWindow, 2},
      {"AveragePool", {fed({1, 1, 500, 500})}, wideWindow},
      {"GlobalAveragePool", {fed({1, 1, 7000, 7000})}},
      {"MaxUnpool",
       {fed({1, 1, kMany}), fed({1, 1, kMany}, kInt64, 2 * kMany)},
       {{"kernel_shape", Integers{2}}, {"strides", Integers{2}}}},
      {"Col2Im", {fed({1, 4, 1999 * int64_t{1999}}), list({2000, 2000}), list({2, 2})}},
      {"Resize/plane", {plane, {}, {}, list({1, 1, 5000, 5000})}, {{"mode", std::string("cubic")}}},
      {"Resize/line", {line, {}, {}, list({kMany + 1})}, {{"mode", std::string("linear")}}},
      {"Resize/nearest", {line, {}, {}, list({2 * kMany})}},
      {"GridSample", {plane, fed({1, 1, kMany / 2, 2})}},
      {"RoiAlign", {plane, Constant::of({1, 4}, std::vector<float>{0, 0, 3999, 3999}), list({0})}},
      {"Attention", {fed({1, 1, 16384, 64}), fed({1, 1, 16384, 64}), fed({1, 1, 16384, 64})}},
      {"Attention/one_query", {fed({1, 1, 1, 4}), fed({1, 1, kMany, 4}), fed({1, 1, kMany, 4})}},
      {"LSTM/steps",
       {fed({100'000, 1, 256}), fed({2, 256, 256}), fed({2, 256, 64})},
       {{"hidden_size", int64_t{64}}, {"direction", std::string("bidirectional")}}},
      {"GRU/batch",
       {fed({1, 200'000, 64}), fed({1, 192, 64}), fed({1, 192, 64})},
       named("hidden_size", 64)},
  };
}

Session open(const Case& given) {
  Graph graph;
  GraphBuilder builder(graph, builtinOperators());
  std::vector<ValueId> inputs;
  std::vector<Tensor> tensors;
  std::minstd_rand random;
  for (const Argument& argument : given.arguments) {
    if (!argument.dims) {
      inputs.push_back(argument.constant ? builder.constant(*argument.constant) : kNoValue);
      continue;
    }
    inputs.push_back(addInput(graph, argument.type, *argument.dims));
    const Shape shape(std::span<const int64_t>(argument.dims->begin(), argument.dims->end()));
    void* data = tensors.emplace_back(expectSuccess(Tensor::zeros(argument.type, shape)))
                     .mutableView()
                     .data();
    const double step = argument.limit / (1.0 + std::minstd_rand::max());
    for (int64_t index = elementCount(*argument.dims) - 1; index >= 0; --index) {
      writeReal(argument.type, data, index, step * static_cast<double>(random()));
    }
  }
  const std::vector<ValueId> outputs = builder.addWithOutputs(
      given.outputs, given.name.substr(0, given.name.find('/')), inputs, given.attributes);
  Session session = expectSuccess(loadGraph(graph, outputs).createSession({.threads = 2}));
  for (size_t index = 0; index < tensors.size(); ++index) {
    expectSuccess(session.setInput(index, tensors[index]));
  }
  return session;
}

/// Negative if the run was over by then.
Milliseconds delayOfCancelling(Session& session, Clock::duration wait) {
  session.releaseMemory();
  Clock::time_point cancelled;
  std::thread canceller([&] {
    std::this_thread::sleep_for(wait);
    cancelled = Clock::now();
    session.cancel();
  });
  const Status status = session.run();
  const auto ended = Clock::now();
  canceller.join();
  if (!status && status.error().code() != ErrorCode::kCancelled) {
    expectSuccess(status);
  }
  return ended - cancelled;
}

void cancel(benchmark::State& state, const Case& given) {
  constexpr int kMoments = 5;
  Session session = open(given);
  const auto start = Clock::now();
  expectSuccess(session.run());
  const Clock::duration whole = Clock::now() - start;
  state.counters["whole_run_ms"] = Milliseconds(whole).count();
  for ([[maybe_unused]] auto iteration : state) {
    Milliseconds longest{0};
    for (int moment = 0; moment < kMoments; ++moment) {
      longest =
          std::max(longest, delayOfCancelling(session, whole * (4 * moment + 1) / (4 * kMoments)));
    }
    state.SetIterationTime(longest.count() / 1000);
  }
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const Case& each : cases()) {
    benchmark::RegisterBenchmark(each.name.c_str(), cancel, each)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  return true;
}();

}  // namespace
}  // namespace linnet
