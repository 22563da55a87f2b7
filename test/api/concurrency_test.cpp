#include <chrono>
#include <future>
#include <thread>

#include "api/access.h"
#include "api/runtime_state.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

/// A runtime that takes the machine for groups of these many cores.
Runtime runtimeOnGroups(int threads, const std::vector<int>& groupSizes) {
  Topology topology = systemTopology();
  topology.groups.clear();
  int cpu = 0;
  for (const int size : groupSizes) {
    CoreGroup& group = topology.groups.emplace_back();
    for (int core = 0; core < size; ++core) {
      group.cores.push_back({cpu++});
    }
  }
  Runtime runtime;
  ApiAccess::state(runtime) = std::make_shared<ApiAccess::RuntimeState>(
      ApiAccess::RuntimeState{cpu::CpuRuntime({.threads = threads}, topology)});
  return runtime;
}

void expectSameBitsOnAnyThreads(const TestModel& model, const Constant& input) {
  const std::vector<Constant> expected = model.run({input});
  for (const int threads : {2, 5, 7}) {
    EXPECT_EQ(model.run({input}, {.threads = threads}), expected) << threads;
  }
  for (const std::vector<int>& groups : {std::vector{1, 3, 4}, {2, 6}, {4, 4}}) {
    EXPECT_EQ(model.run({input}, {.runtime = runtimeOnGroups(6, groups)}), expected) << groups[0];
  }
}

TEST(Concurrency, ImagesGiveTheSameBitsOnAnyThreads) {
  TestModel model;
  buildImageModel(model);
  expectSameBitsOnAnyThreads(model, randomTensor({2, 3, 61, 47}, 1));
}

TEST(Concurrency, SequencesGiveTheSameBitsOnAnyThreads) {
  TestModel model;
  buildSequenceModel(model);
  expectSameBitsOnAnyThreads(model, randomTensor({433, 16}, 1));
}

TEST(Concurrency, ASessionFollowsAResetOfItsRuntime) {
  TestModel model;
  buildImageModel(model);
  const Constant input = randomTensor({1, 3, 40, 40}, 1);
  Session session = check(model.load().createSession({.threads = 1}));
  const std::vector<Constant> expected = run(session, {input});
  for (const int threads : {5, 2}) {
    check(session.runtime().reset({.threads = threads}));
    EXPECT_EQ(run(session, {input}), expected);
  }
}

TEST(Concurrency, EightSessionsHoldOneCopyOfTheWeights) {
  constexpr int64_t kWidth = 4096;
  TestModel model;
  model.output(addDenseLayer(model, model.input(kFloat32, {1, kWidth}), kWidth, kWidth, 1));
  const Interpreter net = model.load();
  const Constant input = randomTensor({1, kWidth}, 2);
  std::vector<std::future<Session>> started(8);
  for (std::future<Session>& future : started) {
    future = std::async(std::launch::async, [&] {
      Session session = check(net.createSession({.threads = 1}));
      run(session, {input});
      return session;
    });
  }
  std::vector<Session> sessions;
  sessions.reserve(started.size());
  for (std::future<Session>& future : started) {
    sessions.push_back(future.get());
  }
  size_t held = 0;
  for (const Session& session : sessions) {
    held += session.runtime().memoryUse().weights;
    EXPECT_EQ(copyOf(check(session.output(0))), copyOf(check(sessions[0].output(0))));
  }
  EXPECT_GE(held, net.summary().weightBytes);
  EXPECT_LT(held, net.summary().weightBytes * 12 / 10);
}

TEST(Concurrency, SessionsOnOneRuntimeAndOneArenaAreRight) {
  TestModel model;
  buildSequenceModel(model);
  const Interpreter net = model.load();
  const Runtime runtime = check(Runtime::create({.threads = 3}));
  const SharedArena arena = check(SharedArena::create(runtime));
  std::vector<std::future<void>> workers(6);
  for (int index = 0; index < std::ssize(workers); ++index) {
    workers[index] = std::async(std::launch::async, [&, index] {
      Session session = check(
          net.createSession({.runtime = runtime, .arena = index % 2 == 0 ? arena : SharedArena()}));
      for (int round = 0; round < 4; ++round) {
        const Constant input = randomTensor({40 * round + 9 * index + 1, 16}, index);
        EXPECT_EQ(run(session, {input}), model.run({input}));
      }
    });
  }
  for (std::future<void>& worker : workers) {
    worker.get();
  }
}

TEST(Concurrency, CancellingEndsOneLongProductAndTheNextRunIsRight) {
  constexpr int64_t kWidth = 1024;
  TestModel model;
  const ValueId weights = model.constant(randomTensor({kWidth, kWidth}, 1));
  model.output(model.add("MatMul", {model.input(kFloat32, {-1, kWidth}), weights}));
  Session session = check(model.load().createSession({.threads = 2}));
  check(session.setInput(0, check(Tensor::zeros(kFloat32, {16384, kWidth}))));

  // A late canceller can miss a run, but not every one.
  Status status;
  for (int attempt = 0; attempt < 20 && status; ++attempt) {
    std::future<void> canceller;
    status = session.run({.before = [&](const OperatorEvent&) {
      canceller = std::async(std::launch::async, [&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        session.cancel();
      });
      return true;
    }});
  }
  EXPECT_TRUE(failsWith(status, ErrorCode::kCancelled));
  session.cancel();
  const Constant input = randomTensor({3, kWidth}, 2);
  EXPECT_EQ(run(session, {input}), model.run({input}));
}

}  // namespace
}  // namespace linnet::test
