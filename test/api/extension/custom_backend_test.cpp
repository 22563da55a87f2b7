#include <gmock/gmock.h>

#include "sample_extensions.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

using RuntimeResult = Result<std::shared_ptr<const ext::BackendRuntime>>;

/// A name that this process has not used, as a backend stays registered.
std::string freshBackendName() {
  static int count = 0;
  return concat("backend", count++);
}

class CustomBackend : public testing::Test {
 protected:
  CustomBackend() {
    check(ext::registerBackend(options_.backend, {[transfers = transfers_] {
                                 return RuntimeResult(sample::mirrorRuntime(transfers));
                               }}));
  }

  std::shared_ptr<sample::Transfers> transfers_ = std::make_shared<sample::Transfers>();
  SessionOptions options_ = {.threads = 1, .backend = freshBackendName()};
  TestModel model_;
};

TEST_F(CustomBackend, CopiesEachValueOnceAndLeavesTheRestToTheCpu) {
  const ValueId input = model_.input(kFloat32, {-1});
  const ValueId chain = model_.add("Relu", {model_.add("Neg", {input})});
  const ValueId leaky = model_.add("LeakyRelu", {input}, {{"alpha", 0.5F}});
  const ValueId sum = model_.add("Add", {chain, leaky});
  model_.output(model_.add("Neg", {model_.add("Mul", {sum, chain})}));
  Session session = check(model_.load().createSession(options_));
  EXPECT_TRUE(matches(run(session, {floats({3}, {-4, 2, -2})})[0], floats({3}, {-8, 0, -2}), 0));
  EXPECT_EQ(transfers_->uploads, 2);
  EXPECT_EQ(transfers_->downloads, 3);

  session.releaseMemory();
  const Constant longer = randomTensor({1000}, 1);
  EXPECT_TRUE(matches(run(session, {longer})[0], model_.run({longer})[0]));
}

TEST_F(CustomBackend, WorksAmongTheCpusFusedLayouts) {
  buildImageModel(model_);
  const Constant image = randomTensor({2, 3, 9, 11}, 1);
  EXPECT_TRUE(matches(model_.run({image}, options_)[0], model_.run({image})[0]));
  EXPECT_EQ(transfers_->uploads, 6);
}

TEST_F(CustomBackend, WorksAcrossSegmentsAndInSubgraphs) {
  const ValueId negated = model_.add("Neg", {model_.input(kFloat32, {-1})});
  const auto branch = [](const char* op) {
    return subgraph({kFloat32}, [op](GraphBuilder& body, const std::vector<ValueId>& inputs) {
      return std::vector{body.add(op, inputs)};
    });
  };
  model_.output(model_.add("If", {model_.input(kBool, {}), negated},
                           {{"then_branch", branch("Relu")}, {"else_branch", branch("Abs")}}));
  model_.output(model_.add("Relu", {negated}));
  const std::vector<Constant> outputs =
      model_.run({floats({2}, {-1, 2}), tensor(kBool, {}, {1})}, options_);
  EXPECT_TRUE(matches(outputs[0], floats({2}, {1, 0}), 0));
  EXPECT_TRUE(matches(outputs[1], floats({2}, {1, 0}), 0));
  EXPECT_EQ(transfers_->uploads, 3);
}

TEST_F(CustomBackend, TheRegistryRefusesDuplicatesAndProbesOnRequest) {
  const auto absent = [] { return RuntimeResult(Error(ErrorCode::kUnsupported, "no device")); };
  EXPECT_TRUE(failsWith(ext::registerBackend(options_.backend, {absent}), ErrorCode::kBadOption));
  EXPECT_TRUE(failsWith(ext::registerBackend("cpu", {absent}), ErrorCode::kBadOption));

  const std::string probed = freshBackendName();
  const std::string trusted = freshBackendName();
  check(ext::registerBackend(probed, {.create = absent, .probe = true}));
  check(ext::registerBackend(trusted, {.create = absent}));
  const Texts available = check(ext::availableBackends());
  EXPECT_THAT(available, testing::IsSupersetOf(Texts{"cpu", options_.backend, trusted}));
  EXPECT_THAT(available, testing::Not(testing::Contains(probed)));

  model_.output(model_.input(kFloat32, {1}));
  EXPECT_TRUE(failsWith(model_.load().createSession({.backend = trusted}), ErrorCode::kUnsupported,
                        {trusted, "no device"}));
}

}  // namespace
}  // namespace linnet::test
