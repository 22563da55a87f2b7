/// Operators whose work is one long item must look for a cancellation themselves. Here it comes at
/// a chosen look, so nothing depends on time; benchmark/cancel_benchmark.cpp measures the delays.

#include <gmock/gmock.h>

#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "core/executor.h"
#include "support/fails_with.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

/// The CPU, with workers that never look between the items of a loop.
class CancellingHost final : public HostBackend, private Workers {
 public:
  std::unique_ptr<Execution> createExecution(const Graph& graph, const Node& node) override {
    return cpu_.createExecution(graph, node);
  }
  std::byte* reserveArena(int64_t bytes) override { return cpu_.reserveArena(bytes); }
  void releaseArena() override { cpu_.releaseArena(); }
  Workers& workers() override { return *this; }
  Buffer makeBuffer() override { return cpu_.makeBuffer(); }
  Arena* privateArena() override { return cpu_.privateArena(); }
  WeightSet& weights() override { return cpu_.weights(); }

  mutable int64_t looks = 0;
  int64_t cancelledLook = 0;

 private:
  int count() const override { return 1; }
  void parallelFor(const Loop& loop, LoopBody body) override {
    SerialWorkers().parallelFor(loop, body);
  }

  void checkCancelled() const override {
    if (++looks == cancelledLook) {
      fail(ErrorCode::kCancelled, "the run was cancelled");
    }
  }

  cpu::CpuRuntime runtime_{{.threads = 1}};
  cpu::CpuBackend cpu_{runtime_, {}};
};

/// The first input is fed, and the rest are constant.
void expectCancellable(std::string_view op, const std::vector<Constant>& inputs,
                       const Attributes& attributes = {}, int outputs = 1) {
  SCOPED_TRACE(op);
  TestModel model;
  std::vector<ValueId> ids = {model.input(inputs[0].type(), inputs[0].dims())};
  for (const Constant& input : std::span(inputs).subspan(1)) {
    ids.push_back(model.constant(input));
  }
  model.output(model.addWithOutputs(outputs, op, ids, attributes).front());
  const Program program(model.graph(), builtinOperators());
  CancellingHost host;
  Environment environment{.host = host, .budget = MemoryBudget(host, 0)};
  Executor executor(program, environment);
  executor.input(0).borrow(inputs[0].dims(), inputs[0].data());
  const auto run = [&] {
    host.looks = 0;
    executor.run();
    return copyOf(executor.output(0).view());
  };
  executor.resize();
  const Constant expected = run();
  ASSERT_GE(host.looks, 6);

  host.cancelledLook = host.looks / 2;
  EXPECT_THAT(run, failsWith(ErrorCode::kCancelled));
  host.cancelledLook = 0;
  EXPECT_EQ(run(), expected);
}

constexpr int64_t kLength = 100'003;

TEST(Cancellation, IsSeenWhileSortingAndSelecting) {
  const Constant line = randomTensor({kLength}, 1);
  expectCancellable("Unique", {line});
  expectCancellable("TopK", {line, int64s({1}, {1})}, {}, 2);
  expectCancellable("TopK", {randomTensor({10'000}, 1), int64s({1}, {10'000})}, {}, 2);
  expectCancellable("NonZero", {line});
  expectCancellable("ArgMax", {line});
  expectCancellable("NonMaxSuppression",
                    {randomTensor({1, 600, 4}, 1), randomTensor({1, 1, 600}, 2), int64s({}, {600}),
                     floats({}, {1})});
}

TEST(Cancellation, IsSeenAlongOneLine) {
  expectCancellable("DFT", {randomTensor({1, 16384, 1}, 1)});
  expectCancellable("DFT", {randomTensor({1, 4099, 1}, 1)});
  expectCancellable("CumSum", {randomTensor({kLength}, 1), int64s({}, {0})});
  expectCancellable("Softmax", {randomTensor({kLength}, 1)});
  expectCancellable("Softmax", {randomTensor({kLength, 2}, 1)}, {{"axis", int64_t{0}}});
  expectCancellable("InstanceNormalization",
                    {randomTensor({1, 1, kLength}, 1), floats({1}, {2}), floats({1}, {3})});
  expectCancellable("Det", {randomTensor({80, 80}, 1, -0.3F, 0.3F)});
}

TEST(Cancellation, IsSeenWhileGatheringAndScattering) {
  const Constant row = randomTensor({1, kLength}, 1);
  expectCancellable("ScatterND", {row, int64s({1, 1}, {0}), randomTensor({1, kLength}, 2)},
                    {{"reduction", std::string("add")}});
  Integers places(kLength);
  std::iota(places.rbegin(), places.rend(), 0);
  expectCancellable("ScatterElements", {row, int64s({1, kLength}, places), row},
                    {{"axis", int64_t{1}}});
  expectCancellable("GatherElements", {row, int64s({1, kLength}, places)}, {{"axis", int64_t{1}}});
  expectCancellable("ReverseSequence", {randomTensor({kLength, 1}, 1), int64s({1}, {kLength})});
}

}  // namespace
}  // namespace linnet::test
