#include "backend/cpu/cpu_runtime.h"

#include <gmock/gmock.h>

#include <thread>

#include "api/access.h"
#include "api/runtime_state.h"
#include "support/child_process.h"
#include "support/made_up_machine.h"
#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace linnet {
namespace {

using test::check;

class CpuRuntimeTest : public testing::Test {
 protected:
  static constexpr size_t kWeightBytes = sizeof(float) * 2 * 128 * 128;

  /// Some ways to pack add small tables.
  static auto isOneCopy() {
    return testing::AllOf(testing::Ge(kWeightBytes), testing::Lt(kWeightBytes * 11 / 10));
  }

  static Interpreter makeModel() {
    test::TestModel model;
    ValueId value = model.input(DataType::kFloat32, {70, 128});
    for (const uint32_t seed : {1, 2}) {
      value = model.add("MatMul", {value, model.constant(test::randomTensor({128, 128}, seed))});
    }
    model.output(value);
    return model.load();
  }

  Constant resultOf(Session& session) const { return test::run(session, {input}).front(); }

  Session sessionOn(const Runtime& runtime) const {
    return check(net.createSession({.runtime = runtime}));
  }

  Constant input = test::randomTensor({70, 128}, 3);
  Interpreter net = makeModel();
  Constant expected = [this] {
    Session session = check(makeModel().createSession({.threads = 1}));
    return resultOf(session);
  }();
};

TEST_F(CpuRuntimeTest, GivesTheSameBitsOnAnyThreadsAndTopology) {
  for (const std::vector<int>& groups : {std::vector{1, 3, 4}, {2, 6}, {4, 4}, {8}}) {
    for (const int threads : {2, 5, 7}) {
      Runtime runtime;
      ApiAccess::state(runtime) = std::make_shared<ApiAccess::RuntimeState>(ApiAccess::RuntimeState{
          cpu::CpuRuntime({.threads = threads}, test::madeUpTopology(groups))});
      Session session = sessionOn(runtime);
      EXPECT_TRUE(resultOf(session) == expected);
    }
  }
}

TEST_F(CpuRuntimeTest, ReportsMemoryAndGivesItBack) {
  Runtime runtime = check(Runtime::create({.threads = 3}));
  std::vector<Session> sessions;
  std::vector<std::jthread> callers;
  sessions.reserve(6);
  for (int index = 0; index < 6; ++index) {
    Session& session = sessions.emplace_back(sessionOn(runtime));
    callers.emplace_back([&] { EXPECT_TRUE(resultOf(session) == expected); });
  }
  callers.clear();
  EXPECT_THAT(runtime.memoryUse().weights, isOneCopy());
  EXPECT_GE(runtime.memoryUse().activations, 6 * sessions[0].memory().arena);
  sessions.clear();
  EXPECT_EQ(runtime.memoryUse().weights + runtime.memoryUse().activations, 0);
  EXPECT_GE(runtime.memoryUse().reclaimable, kWeightBytes);
  runtime.releaseMemory();
  EXPECT_EQ(runtime.memoryUse().reclaimable, 0);
}

TEST_F(CpuRuntimeTest, AResetReachesSessionsAndABadOneChangesNothing) {
  Runtime runtime = check(Runtime::create({.threads = 1}));
  Session session = sessionOn(runtime);
  resultOf(session);
  check(runtime.reset({.threads = 4, .power = PowerMode::kHigh}));
  EXPECT_EQ(runtime.reset({.cpus = {-1}}).error().code(), ErrorCode::kBadOption);
  check(session.run({.before = [&](const OperatorEvent&) { return !runtime.reset({}); }}));
  EXPECT_EQ(runtime.threads(), 4);
  EXPECT_TRUE(resultOf(session) == expected);
}

TEST_F(CpuRuntimeTest, KeepsWeightsAndActivationsInFiles) {
  const test::TemporaryFolder folder;
  for (const bool maps : {true, true, false}) {
    const Runtime runtime = check(Runtime::create({.weightFolder = folder.path(),
                                                   .cacheWeights = true,
                                                   .activationFolder = folder.path(),
                                                   .mapWeightCache = maps}));
    Session session = check(makeModel().createSession({.runtime = runtime}));
    EXPECT_TRUE(resultOf(session) == expected);
    const MemoryUse use = runtime.memoryUse();
    EXPECT_THAT(maps ? use.mapped : use.weights, isOneCopy());
    EXPECT_EQ(maps ? use.weights : use.mapped, 0);
    EXPECT_THAT(folder.entries(), testing::ElementsAre(testing::EndsWith(".weights")));
  }
}

TEST_F(CpuRuntimeTest, ASessionRunsAndIsDestroyedInAForkedChild) {
  if (!test::childrenCanStartThreads()) {
    GTEST_SKIP() << "a child cannot start threads here";
  }
  std::optional<Session> session = check(net.createSession({.threads = 3}));
  resultOf(*session);
  const auto runAndDestroy = [&] {
    EXPECT_TRUE(resultOf(*session) == expected);
    session.reset();
  };
  EXPECT_EQ(test::runInChild(runAndDestroy), 0);
  runAndDestroy();
}

TEST(RuntimeOptionsTest, BadOnesAreRefused) {
  const test::TemporaryFolder folder;
  const std::string file = folder.write("file", "");
  EXPECT_EQ(Runtime::create({.cacheWeights = true}).error().code(), ErrorCode::kBadOption);
  EXPECT_EQ(Runtime::create({.weightFileBytes = 0}).error().code(), ErrorCode::kBadOption);
  EXPECT_EQ(Runtime::create({.weightFolder = file}).error().code(), ErrorCode::kIo);
  EXPECT_EQ(Runtime().reset({}).error().code(), ErrorCode::kBadOption);
  EXPECT_EQ(SharedArena::create({}).error().code(), ErrorCode::kBadOption);
}

TEST(CpuInfoTest, AgreesWithANewRuntime) {
  const CpuInfo info = check(cpuInfo());
  EXPECT_THAT(info.tiers, testing::Contains(info.isa));
  EXPECT_EQ(check(Runtime::create()).threads(), info.defaultThreads);
  EXPECT_GT(check(measurePeakGflops()), 0);
}

}  // namespace
}  // namespace linnet
