#include <gmock/gmock.h>

#include <cmath>

#include "support/plain_windows.h"

namespace linnet::test {
namespace {

TEST(Pool, MatchesThePlainOneOnRandomWindows) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 72; ++trial) {
    const PlainWindow window = trial % 4 == 3
                                   ? PlainWindow::square(2 + trial % 3 / 2, 2, trial / 40)
                                   : PlainWindow::random(1 + trial % 4, random);
    const Constant input =
        randomTensor(window.randomInput(1 + trial % 2, 1 + trial * 13 % 75, random), trial);
    const auto kind = static_cast<PlainPool>(trial % 3);
    Attributes attributes = window.attributes();
    if (kind == PlainPool::kAverageWithPadding) {
      attributes.set("count_include_pad", int64_t{1});
    }
    const char* op = kind == PlainPool::kMax ? "MaxPool" : "AveragePool";
    ASSERT_TRUE(matches(runOperator(op, {input}, attributes), plainPool(input, window, kind)))
        << "trial " << trial;
  }
}

TEST(AveragePool, MatchesThePlainOneOnARowThatIsCutIntoStretches) {
  const PlainWindow window = PlainWindow::square(65, 2, 32);
  const Constant input = randomTensor({1, 1, 2, 400}, 1);
  EXPECT_TRUE(matches(runOperator("AveragePool", {input}, window.attributes()),
                      plainPool(input, window, PlainPool::kAverage)));
}

TEST(AveragePool, CountsDeclaredPaddingButNotWhatCeilModeAdds) {
  const Constant output = runOperator("AveragePool", {floats({1, 1, 9}, std::vector<float>(9, 1))},
                                      {{"ceil_mode", int64_t{1}},
                                       {"count_include_pad", int64_t{1}},
                                       {"kernel_shape", Integers{7}},
                                       {"pads", Integers{3, 3}},
                                       {"strides", Integers{3}}});
  EXPECT_TRUE(matches(output, floats({1, 1, 4}, {4.0F / 7, 1, 6.0F / 7, 0.5F})));
}

TEST(MaxPool, CeilModeDropsAWindowThatStartsInThePadding) {
  const Constant output = runOperator("MaxPool", {floats({1, 1, 4}, {-4, -3, -2, -1})},
                                      {{"ceil_mode", int64_t{1}},
                                       {"kernel_shape", Integers{2}},
                                       {"pads", Integers{0, 1}},
                                       {"strides", Integers{2}}});
  EXPECT_TRUE(matches(output, floats({1, 1, 2}, {-3, -1})));
}

TEST(MaxPool, GivesIndicesThatMaxUnpoolTakes) {
  const Attributes window = PlainWindow::square(2, 2, 0).attributes();
  const std::vector<Constant> pooled = runOperatorWithOutputs(
      2, "MaxPool", {floats({1, 2, 2, 2}, {1, 4, 2, 3, 5, 6, 8, 7})}, window);
  EXPECT_TRUE(matches(pooled[0], floats({1, 2, 1, 1}, {4, 8})));
  EXPECT_TRUE(matches(pooled[1], int64s({1, 2, 1, 1}, {1, 6})));
  EXPECT_TRUE(matches(runOperator("MaxUnpool", {pooled[0], pooled[1]}, window),
                      floats({1, 2, 2, 2}, {0, 4, 0, 0, 0, 0, 8, 0})));
  EXPECT_NE(refusal([&] {
              runOperator("MaxUnpool", {pooled[0], int64s({1, 2, 1, 1}, {1, 8})}, window);
            }),
            "");
}

TEST(MaxPool, GivesTheSameIndicesInVectorsAsOneAtATime) {
  std::mt19937 random(4);
  const std::vector<double> choices{-INFINITY, -INFINITY, -1, 0, 2, 2, 5, NAN};
  for (int trial = 0; trial < 36; ++trial) {
    const PlainWindow window = PlainWindow::random(1 + trial % 3, random);
    Dims dims = window.randomInput(1 + trial % 2, 2, random);
    dims.back() += trial % 4 * 11;
    std::vector<double> values(elementCount(dims));
    for (double& value : values) {
      value = choices[random() % (2 + trial % 7)];
    }
    Attributes attributes = window.attributes();
    attributes.set("storage_order", int64_t{trial / 3 % 2});
    attributes.set("ceil_mode", int64_t{trial / 6 % 2});
    const auto pool = [&](DataType type) {
      return runOperatorWithOutputs(2, "MaxPool", {tensor(type, dims, values)}, attributes);
    };
    const std::vector<Constant> narrow = pool(kFloat32);
    const std::vector<Constant> wide = pool(kFloat64);
    ASSERT_TRUE(matches(runOperator("Cast", {narrow[0]}, {{"to", static_cast<int64_t>(kFloat64)}}),
                        wide[0], 0));
    ASSERT_TRUE(matches(narrow[1], wide[1])) << "trial " << trial;
  }
}

TEST(MaxUnpool, CountsIndicesWithinTheShapeThatItIsGiven) {
  // The shape that the attributes imply is smaller than the first input and larger than the second.
  for (const int64_t ceilMode : {0, 1}) {
    const Attributes window = {{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}};
    Attributes pooling = window;
    pooling.set("ceil_mode", ceilMode);
    const Dims dims = {2, 3, 5, 3};
    std::vector<float> peaks(elementCount(dims));
    for (int plane = 0; plane < 6; ++plane) {
      peaks[plane * 15 + 1] = peaks[plane * 15 + 9] = static_cast<float>(plane + 1);
    }
    const std::vector<Constant> pooled =
        runOperatorWithOutputs(2, "MaxPool", {floats(dims, peaks)}, pooling);
    EXPECT_EQ(runOperator("MaxUnpool", {pooled[0], pooled[1], int64s({4}, {2, 3, 5, 3})}, window),
              floats(dims, peaks));
  }
}

TEST(MaxUnpool, TakesIndicesInAnyOrderAndChecksThem) {
  const auto unpool = [](int64_t last) {
    return runOperator("MaxUnpool",
                       {floats({1, 1, 4}, {1, 2, 3, 4}), int64s({1, 1, 4}, {7, 9000, 7, last}),
                        int64s({3}, {1, 1, 20'000})},
                       {{"kernel_shape", Integers{5000}}, {"strides", Integers{5000}}});
  };
  std::vector<float> expected(20'000);
  expected[7] = 3;
  expected[9000] = 2;
  expected[2048] = 4;
  EXPECT_EQ(unpool(2048), floats({1, 1, 20'000}, expected));
  for (const int64_t index : {-1, 20'000}) {
    EXPECT_THAT(refusal([&] { unpool(index); }), testing::HasSubstr("outside the shape"));
  }
}

TEST(MaxPool, GivesNanWhereverItsWindowHoldsOne) {
  for (const int outputs : {1, 2}) {
    const Constant maxima =
        runOperatorWithOutputs(outputs, "MaxPool", {floats({1, 1, 6}, {1, 9, NAN, 9, 2, 3})},
                               {{"kernel_shape", Integers{3}}})[0];
    EXPECT_TRUE(matches(maxima, floats({1, 1, 4}, {NAN, NAN, NAN, 9})));
  }
}

TEST(MaxPool, KeepsBytesAsBytes) {
  EXPECT_TRUE(matches(runOperator("MaxPool", {tensor(kInt8, {1, 1, 3}, {-128, -7, -9})},
                                  {{"kernel_shape", Integers{2}}}),
                      tensor(kInt8, {1, 1, 2}, {-7, -7})));
}

TEST(Pool, GlobalAndLpFormsReduceEachPlane) {
  const Constant input = floats({1, 2, 1, 2}, {3, -4, 5, 12});
  EXPECT_TRUE(
      matches(runOperator("GlobalAveragePool", {input}), floats({1, 2, 1, 1}, {-0.5, 8.5})));
  EXPECT_TRUE(matches(runOperator("GlobalMaxPool", {input}), floats({1, 2, 1, 1}, {3, 12})));
  EXPECT_TRUE(matches(runOperator("GlobalLpPool", {input}), floats({1, 2, 1, 1}, {5, 13})));
  EXPECT_TRUE(
      matches(runOperator("LpPool", {input}, {{"kernel_shape", Integers{1, 2}}, {"p", int64_t{1}}}),
              floats({1, 2, 1, 1}, {7, 17})));
}

}  // namespace
}  // namespace linnet::test
