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
  void SetUp() override { setenv("LINNET_ISA", std::string(GetParam().name()).c_str(), 1); }
  void TearDown() override { unsetenv("LINNET_ISA"); }

  static Constant randomOf(DataType type, const Dims& dims, int low, int high) {
    const auto values = randomIntegers<int32_t>(elementCount(dims), high, low, high);
    return tensor(type, dims, {values.data(), values.data() + values.size()});
  }

  /// Expects tiles of `side`, or the direct product if it is 0 or the tier has no such tiles.
  static Constant runInTiles(int side, const TestModel& model, const Constant& input) {
    Session session = check(model.load().createSession({.threads = 3}));
    Constant result = run(session, {input})[0];
    const bool tiled = side > 0 && std::ranges::count(kernels().integerWinograd.tilings, side,
                                                      &kernels::IntegerTiling::outputSide) > 0;
    const std::string algorithm = tiled ? concat("int8 winograd ", side, "x", side) : "int8 gemm";
    EXPECT_EQ(std::ranges::count_if(check(session.profile()).operators,
                                    [&](const auto& op) { return op.algorithm == algorithm; }),
              1);
    EXPECT_TRUE(matches(result, model.run({input}, {.memory = MemoryMode::kLow})[0], 0));
    return result;
  }
};

TEST_P(IntegerWinogradTest, GivesTheDirectSums) {
  struct Case {
    int side;
    Dims input;
    int64_t columns;
    Integers pads;
  };
  for (const Case& each :
       {Case{2, {1, 32, 12, 12}, 16, {1, 1, 1, 1}}, Case{2, {2, 33, 9, 11}, 21, {0, 0, 0, 0}},
        Case{2, {1, 47, 3, 50}, 75, {2, 0, 1, 3}}, Case{4, {1, 32, 24, 24}, 16, {1, 1, 1, 1}},
        Case{4, {2, 33, 17, 21}, 21, {0, 0, 0, 0}}, Case{4, {1, 47, 3, 128}, 75, {2, 0, 1, 3}}}) {
    SCOPED_TRACE(concat(each.input));
    TestModel model;
    model.output(
        model.add("ConvInteger",
                  {model.input(kUInt8, each.input),
                   model.constant(randomOf(kInt8, {each.columns, each.input[1], 3, 3}, -128, 127)),
                   model.scalar(kUInt8, 201)},
                  {{"pads", each.pads}}));
    runInTiles(each.side, model, randomOf(kUInt8, each.input, 0, 255));
  }
}

TEST_P(IntegerWinogradTest, AddsBiasAndRequantizesUnsignedWeights) {
  const Dims dims{1, 40, 23, 21};
  TestModel model;
  model.output(model.add(
      "QLinearConv",
      {model.input(kUInt8, dims), model.scalar(kFloat32, 0.01), model.scalar(kUInt8, 90),
       model.constant(randomOf(kUInt8, {19, 40, 3, 3}, 0, 255)), model.scalar(kFloat32, 0.01),
       model.scalar(kUInt8, 128), model.scalar(kFloat32, 0.3), model.scalar(kUInt8, 120),
       model.constant(randomOf(kInt32, {19}, -90000, 90000))},
      {{"pads", Integers{1, 1, 1, 1}}}));
  runInTiles(4, model, randomOf(kUInt8, dims, 0, 254));
}

TEST_P(IntegerWinogradTest, TakesATileOnlyIfItHoldsTheLargestSums) {
  struct Case {
    int side;
    int64_t channels;
    int weight;
    int64_t height;
  };
  for (const Case& each : {Case{4, 114, -128, 32}, Case{2, 115, -128, 32}, Case{4, 115, 127, 32},
                           Case{2, 116, 127, 32}, Case{2, 1827, -128, 8}, Case{0, 1828, -128, 8}}) {
    SCOPED_TRACE(each.channels);
    const Dims dims{1, each.channels, each.height + 2, 18};
    TestModel model;
    model.output(model.add("ConvInteger", {model.input(kUInt8, dims),
                                           model.constant(randomOf(kInt8, {16, each.channels, 3, 3},
                                                                   each.weight, each.weight))}));
    const auto sum = static_cast<int>(each.channels * 9 * 255 * each.weight);
    EXPECT_TRUE(matches(runInTiles(each.side, model, randomOf(kUInt8, dims, 255, 255)),
                        randomOf(kInt32, {1, 16, each.height, 16}, sum, sum)));
  }
}

TEST_P(IntegerWinogradTest, HoldsTheLargestTransformedInputs) {
  const Dims dims{1, 32, 26, 26};
  std::vector<int32_t> extremes = randomIntegers<int32_t>(elementCount(dims), 1, 0, 1).values();
  std::ranges::for_each(extremes, [](int32_t& value) { value *= 255; });
  for (const int zeroPoint : {0, 255}) {
    TestModel model;
    model.output(model.add(
        "ConvInteger",
        {model.input(kUInt8, dims), model.constant(randomOf(kInt8, {16, 32, 3, 3}, -128, -127)),
         model.scalar(kUInt8, zeroPoint)}));
    runInTiles(4, model,
               tensor(kUInt8, dims, {extremes.data(), extremes.data() + extremes.size()}));
  }
}

LINNET_ON_EVERY_INTEGER_TIER(IntegerWinogradTest);

}  // namespace
}  // namespace linnet::test
