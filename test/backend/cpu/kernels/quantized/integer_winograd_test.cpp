/// Whole convolutions on each tier, beside the direct product that low memory mode keeps.

#include "backend/cpu/kernels/integer_winograd.h"

#include <algorithm>
#include <cstdlib>

#include "byte_reference.h"
#include "support/test_model.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class IntegerWinogradTest : public TierTest {
 protected:
  void SetUp() override { setenv("LINNET_ISA", std::string(nameOf(GetParam())).c_str(), 1); }
  void TearDown() override { unsetenv("LINNET_ISA"); }

  static Constant randomOf(DataType type, const Dims& dims, int low, int high) {
    const auto values = randomIntegers<int32_t>(elementCount(dims), high, low, high);
    return tensor(type, dims, {values.data(), values.data() + values.size()});
  }

  static Constant runInTiles(const TestModel& model, const Constant& input) {
    Session session = check(model.load().createSession({.threads = 3}));
    Constant result = run(session, {input})[0];
    const bool tiled = std::ranges::any_of(check(session.profile()).operators, [](const auto& op) {
      return op.algorithm == "int8 winograd";
    });
    EXPECT_EQ(tiled, kernels().integerWinograd.pack != nullptr);
    EXPECT_TRUE(matches(result, model.run({input}, {.memory = MemoryMode::kLow})[0], 0));
    return result;
  }
};

TEST_P(IntegerWinogradTest, GivesTheDirectSums) {
  struct Case {
    Dims input;
    int64_t columns;
    Integers pads;
  };
  for (const Case& each :
       {Case{{1, 32, 12, 12}, 16, {1, 1, 1, 1}}, Case{{2, 33, 9, 11}, 21, {0, 0, 0, 0}},
        Case{{1, 47, 3, 70}, 75, {2, 0, 1, 3}}}) {
    SCOPED_TRACE(concat(each.input));
    TestModel model;
    model.output(
        model.add("ConvInteger",
                  {model.input(kUInt8, each.input),
                   model.constant(randomOf(kInt8, {each.columns, each.input[1], 3, 3}, -128, 127)),
                   model.scalar(kUInt8, 201)},
                  {{"pads", each.pads}}));
    runInTiles(model, randomOf(kUInt8, each.input, 0, 255));
  }
}

TEST_P(IntegerWinogradTest, AddsBiasAndRequantizesUnsignedWeights) {
  const Dims dims{1, 40, 13, 11};
  TestModel model;
  model.output(model.add(
      "QLinearConv",
      {model.input(kUInt8, dims), model.scalar(kFloat32, 0.01), model.scalar(kUInt8, 90),
       model.constant(randomOf(kUInt8, {19, 40, 3, 3}, 0, 255)), model.scalar(kFloat32, 0.01),
       model.scalar(kUInt8, 128), model.scalar(kFloat32, 0.3), model.scalar(kUInt8, 120),
       model.constant(randomOf(kInt32, {19}, -90000, 90000))},
      {{"pads", Integers{1, 1, 1, 1}}}));
  runInTiles(model, randomOf(kUInt8, dims, 0, 254));
}

TEST_P(IntegerWinogradTest, HoldsTheLargestSums) {
  constexpr int64_t kChannels = kernels::IntegerWinogradKernels::kMostChannels;
  const Dims dims{1, kChannels, 10, 18};
  TestModel model;
  model.output(model.add("ConvInteger",
                         {model.input(kUInt8, dims),
                          model.constant(randomOf(kInt8, {16, kChannels, 3, 3}, -128, -128))}));
  constexpr int kSum = -128 * 255 * 9 * kChannels;
  EXPECT_TRUE(matches(runInTiles(model, randomOf(kUInt8, dims, 255, 255)),
                      randomOf(kInt32, {1, 16, 8, 16}, kSum, kSum)));
}

LINNET_ON_EVERY_INTEGER_TIER(IntegerWinogradTest);

}  // namespace
}  // namespace linnet::test
