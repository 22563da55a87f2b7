#include <algorithm>

#include "api/model.h"
#include "base/boundary.h"
#include "heap_meter.h"
#include "support/sample_models.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

/// Allocates nothing itself.
class Outcomes {
 public:
  template <typename Outcome>
  bool add(const Outcome& outcome) {
    if (!outcome) {
      code_ = outcome.error().code();
    }
    return outcome.ok();
  }

  std::optional<ErrorCode> code() const { return code_; }

 private:
  std::optional<ErrorCode> code_;
};

/// Repeats `attempt`, failing each of its allocations in turn.
void failEachAllocation(const std::function<void(Outcomes&)>& attempt) {
  Outcomes first;
  attempt(first);  // Builds the tables that last as long as the process.
  ASSERT_EQ(first.code(), std::nullopt);
  const int64_t liveBefore = liveHeapBytes();
  for (const bool lasting : {false, true}) {
    bool happened = true;
    int64_t successes = 0;
    for (; happened; ++successes) {
      Outcomes outcomes;
      {
        const HeapFault fault(successes, lasting);
        attempt(outcomes);
        happened = fault.happened();
      }
      // A few allocations are optional, such as a stable sort's buffer.
      ASSERT_EQ(outcomes.code().value_or(ErrorCode::kOutOfMemory), ErrorCode::kOutOfMemory)
          << "allocation " << successes;
    }
    EXPECT_GT(successes, 10);
    EXPECT_EQ(liveHeapBytes(), liveBefore);
  }
}

void buildSmallModel(TestModel& model) {
  const ValueId weights = model.constant(randomTensor({4, 3, 1, 1}, 1));
  const ValueId sums = model.add("Conv", {model.input(kFloat32, {1, 3, -1, 4}), weights});
  model.output(model.add("NonZero", {model.add("Relu", {sums})}));
}

TEST(FailedAllocation, WhileLoadingAndSaving) {
  const TemporaryFolder folder;
  const std::string saved = folder.path() + "/model.lnn";
  const std::string source = LINNET_SOURCE_FOLDER "/examples/digits/digits.onnx";
  failEachAllocation([&](Outcomes& outcomes) {
    const Result<Interpreter> model = Interpreter::fromFile(source);
    if (outcomes.add(model) && outcomes.add(model->save(saved))) {
      outcomes.add(Interpreter::fromFile(saved));
    }
  });
  EXPECT_EQ(folder.entries(), Texts{saved});
}

TEST(FailedAllocation, WhileMakingARuntime) {
  failEachAllocation([](Outcomes& outcomes) { outcomes.add(Runtime::create({.threads = 3})); });
}

TEST(FailedAllocation, WhilePlanningAndRunningLeavesTheSessionWorking) {
  TestModel model;
  buildSmallModel(model);
  const Constant input = randomTensor({1, 3, 4, 4}, 2);
  const Constant expected = model.run({input})[0];
  const ModelReader read = [graph = model.graph()](const OperatorRegistry&) {
    return ModelFile{graph, "", ""};
  };
  failEachAllocation([&](Outcomes& outcomes) {
    const Result<Interpreter> loaded = guarded([&] { return makeInterpreter(read, {}); });
    if (!outcomes.add(loaded)) {
      return;
    }
    if (Result<Session> session = loaded->createSession({.threads = 2});
        outcomes.add(session) && outcomes.add(session->setInput(0, viewOf(input))) &&
        (outcomes.add(session->run()) || session->run())) {
      const std::span<const int64_t> found = session->output(0)->values<int64_t>();
      EXPECT_TRUE(std::ranges::equal(found, expected.values<int64_t>()));
    }
  });
}

}  // namespace
}  // namespace linnet::test
