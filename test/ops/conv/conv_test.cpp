#include <gmock/gmock.h>

#include <cmath>

#include "support/plain_windows.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

/// Runs a convolution whose outputs have about unit variance, beside the plain one.
testing::AssertionResult convolvesRightly(const Dims& dims, int64_t outputs, int64_t groups,
                                          const PlainWindow& window) {
  Dims weightDims(window.kernel);
  weightDims.insert(0, dims[1] / groups);
  const float bound = 3 / std::sqrt(static_cast<float>(elementCount(weightDims)));
  weightDims.insert(0, outputs);
  const Constant input = randomTensor(dims, 1);
  const Constant weights = randomTensor(weightDims, 2, -bound, bound);
  const Constant bias = randomTensor({outputs}, 3);
  Attributes attributes = window.attributes();
  attributes.set("group", groups);
  return matches(runOperator("Conv", {input, weights, bias}, attributes),
                 plainConv(input, weights, bias, window), 2e-5)
         << concat(" for input ", dims, " and weights ", weightDims);
}

TEST(Conv, MatchesThePlainOneOnRandomWindows) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 90; ++trial) {
    const PlainWindow window = PlainWindow::random(1 + trial % 3, random);
    const int64_t groups = trial % 4 == 0 ? 3 : 1;
    const Dims dims = window.randomInput(1 + trial % 2, groups * (1 + trial % 7), random);
    ASSERT_TRUE(convolvesRightly(dims, groups * (1 + trial * 5 % 19), groups, window));
  }
}

TEST(Conv, SmallGroupsShareBlocksOfPixels) {
  EXPECT_TRUE(convolvesRightly({2, 32, 19, 23}, 48, 8, PlainWindow::square(3, 1, 1)));
  EXPECT_TRUE(convolvesRightly({1, 40, 27, 25}, 45, 5, PlainWindow::square(3, 2, 1)));
  EXPECT_TRUE(convolvesRightly({3, 18, 11, 13}, 21, 3, PlainWindow::square(1, 1, 0)));
}

TEST(Conv, LongPlanarLinesAreReadAndWrittenWhereTheyLie) {
  EXPECT_TRUE(convolvesRightly({2, 40, 2051}, 2, 1, {.kernel = {7}, .pads = {3, 3}}));
  EXPECT_TRUE(convolvesRightly({2, 60, 1600}, 6, 3, {.kernel = {3}, .dilations = {9}}));
  EXPECT_TRUE(convolvesRightly({2, 30, 90, 50}, 2, 1, {.kernel = {3, 2}, .pads = {1, 0, 2, 0}}));
  EXPECT_TRUE(convolvesRightly({1, 20, 40, 9, 11}, 3, 1, {.kernel = {1, 1, 1}}));
  EXPECT_TRUE(convolvesRightly({1, 1, 10260}, 53, 1, {.kernel = {10}, .strides = {5}}));
}

TEST(Conv, DepthwiseMatchesThePlainOne) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t kernel = 3 + trial % 3 * 2;
    const PlainWindow window = trial < 36 ? PlainWindow::square(kernel, 1 + trial % 2, trial / 12)
                                          : PlainWindow::random(1 + trial % 2, random);
    const int64_t channels = 2 + trial * 11 % 70;
    const Dims dims = window.randomInput(1 + trial % 5 / 4, channels, random);
    ASSERT_TRUE(convolvesRightly(dims, channels, channels, window));
  }
  EXPECT_TRUE(convolvesRightly({1, 5, 9, 9}, 10, 5, PlainWindow::square(3, 1, 1)));
}

TEST(Conv, DepthwiseMatchesThePlainOneOnARowThatIsCutIntoStretches) {
  EXPECT_TRUE(convolvesRightly({1, 2, 1, 5400}, 2, 2, PlainWindow::square(7, 1, 3)));
}

TEST(Conv, NarrowGroupsMatchThePlainOne) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 60; ++trial) {
    const PlainWindow window = trial < 36 ? PlainWindow::square(3, 1 + trial / 4 % 2, trial / 12)
                                          : PlainWindow::random(1 + trial / 4 % 2, random);
    const int64_t groups = 2 + trial * 5 % 11;
    const int64_t channels = groups * (2 << trial % 4);
    const Dims dims = window.randomInput(1 + trial % 5 / 4, channels, random);
    ASSERT_TRUE(convolvesRightly(dims, channels, groups, window));
  }
  EXPECT_TRUE(convolvesRightly({2, 44, 19, 23}, 44, 11, PlainWindow::square(3, 1, 1)));
}

TEST(Conv, AGroupIsUntouchedByTheInfinityOfAnother) {
  const Constant input = floats({1, 4, 1}, {INFINITY, 1, 2, 3});
  const Constant weights = floats({4, 2, 1}, {1, 1, -1, 1, 1, 10, 10, 1});
  EXPECT_TRUE(matches(runOperator("Conv", {input, weights}, {{"group", int64_t{2}}}),
                      floats({1, 4, 1}, {INFINITY, -INFINITY, 32, 23})));
}

/// How a convolution with constant weights runs.
Texts algorithmsFor(const Dims& dims, int64_t outputs, const PlainWindow& window) {
  TestModel model;
  Dims weightDims(window.kernel);
  weightDims.insert(0, dims[1]);
  weightDims.insert(0, outputs);
  const Constant weights = randomTensor(weightDims, 2);
  model.output(model.add("Conv", {model.input(kFloat32, dims), model.constant(weights)},
                         window.attributes()));
  return model.executedOperators({randomTensor(dims, 1)}, &OperatorProfile::algorithm);
}

TEST(Conv, WinogradIsChosenForTheShapesThatTestIt) {
  using testing::Contains;
  EXPECT_THAT(algorithmsFor({3, 48, 14, 13}, 40, PlainWindow::square(3, 1, 1)),
              Contains("winograd 4x4"));
  EXPECT_THAT(algorithmsFor({3, 48, 7, 7}, 40, PlainWindow::square(3, 1, 1)),
              Contains("winograd 2x2"));
  EXPECT_THAT(algorithmsFor({2, 17, 16, 19}, 35, PlainWindow::square(5, 1, 2)),
              Contains("winograd 2x2 by 5x5"));
  EXPECT_THAT(algorithmsFor({1, 136, 19, 24}, 130, PlainWindow::square(3, 2, 1)),
              Contains("winograd 2x2 strided"));
}

TEST(Conv, WinogradMatchesThePlainOneAtEveryEdge) {
  for (const int64_t size : {7, 13, 18}) {
    for (const int64_t pad : {0, 1, 2}) {
      EXPECT_TRUE(convolvesRightly({1, 33, size, size + 3}, 35, 1, PlainWindow::square(3, 1, pad)));
    }
  }
  EXPECT_TRUE(convolvesRightly({2, 24, 15, 16}, 70, 1, PlainWindow::square(3, 1, 1)));
}

TEST(Conv, WinogradTransformsFedWeightsAnewInEachRun) {
  const PlainWindow window = PlainWindow::square(3, 1, 1);
  const Constant image = randomTensor({1, 32, 40, 40}, 1);
  const Constant bias = floats({16}, std::vector<float>(16));
  TestModel model;
  model.output(model.add(
      "Conv", {model.input(kFloat32, image.dims()), model.input(kFloat32, {16, 32, 3, 3})},
      window.attributes()));
  Session session = check(model.load().createSession({.threads = 3}));
  for (const uint32_t seed : {2U, 3U}) {
    const Constant weights = randomTensor({16, 32, 3, 3}, seed, -0.1F, 0.1F);
    EXPECT_THAT(model.executedOperators({image, weights}, &OperatorProfile::algorithm),
                testing::Contains(HasSubstr("winograd")));
    EXPECT_TRUE(
        matches(run(session, {image, weights})[0], plainConv(image, weights, bias, window), 2e-5));
  }
}

TEST(Conv, WinogradSkipsOnlyWhatOverhangingTilesDoNotNeed) {
  for (const int64_t height : {1, 3, 7, 8, 14, 37}) {
    for (const int64_t width : {2, 7, 13, 16}) {
      EXPECT_TRUE(convolvesRightly({3, 48, height, width}, 40, 1, PlainWindow::square(3, 1, 1)));
    }
  }
}

TEST(Conv, WinogradTakesFiveTapsAndAStrideOfTwo) {
  for (const int64_t size : {13, 16, 22}) {
    for (const int64_t pad : {0, 1, 2}) {
      EXPECT_TRUE(convolvesRightly({2, 17, size, size + 3}, 35, 1, PlainWindow::square(5, 1, pad)));
    }
  }
  for (const int64_t size : {19, 21, 22}) {
    EXPECT_TRUE(
        convolvesRightly({1, 136, size, size + 5}, 130, 1, PlainWindow::square(3, 2, size % 3)));
  }
}

struct ConvCase {
  Dims input;
  int64_t outputs;
  PlainWindow window;
  const char* algorithm;
};

void expectEachRunsRightly(const std::vector<ConvCase>& cases) {
  for (const auto& [input, outputs, window, algorithm] : cases) {
    EXPECT_THAT(algorithmsFor(input, outputs, window), testing::Contains(algorithm))
        << concat(input, " by ", Dims(window.kernel));
    EXPECT_TRUE(convolvesRightly(input, outputs, 1, window));
  }
}

TEST(Conv, WinogradTakesLinesOfAnyWidthAndDilation) {
  expectEachRunsRightly({
      {{2, 130, 141}, 120, {.kernel = {2}, .pads = {1, 0}}, "winograd 1x7"},
      {{2, 67, 125}, 70, {.kernel = {3}, .pads = {1, 1}}, "winograd 1x6"},
      {{1, 64, 203}, 64, {.kernel = {3}, .dilations = {5}, .pads = {10, 0}}, "winograd 1x6"},
      {{1, 50, 99}, 48, {.kernel = {5}, .dilations = {2}, .pads = {4, 4}}, "winograd 1x4"},
      {{3, 49, 101}, 48, {.kernel = {7}, .dilations = {3}, .pads = {9, 9}}, "winograd 1x5"},
      {{1, 40, 97}, 35, {.kernel = {11}, .pads = {5, 5}}, "winograd 1x5"},
      {{1, 33, 150}, 35, {.kernel = {31}, .pads = {30, 0}}, "winograd 1x5"},
      {{1, 256, 104}, 256, {.kernel = {3}, .strides = {2}, .pads = {1, 1}}, "winograd 1x3 strided"},
  });
}

TEST(Conv, WinogradTakesStridesApartIntoPhases) {
  expectEachRunsRightly({
      {{2, 100, 403}, 96, {.kernel = {8}, .strides = {4}, .pads = {2, 2}}, "winograd 1x7"},
      {{1, 65, 190}, 64, {.kernel = {5}, .strides = {2}, .pads = {2, 2}}, "winograd 1x6"},
      {{1, 96, 24, 28}, 96, PlainWindow::square(4, 2, 1), "winograd 1x7"},
  });
}

TEST(Conv, WinogradTakesAnyAxes) {
  expectEachRunsRightly({
      {{2, 48, 5, 19}, 48, {.kernel = {1, 7}, .pads = {0, 3, 0, 3}}, "winograd 1x5"},
      {{2, 48, 19, 5}, 48, {.kernel = {7, 1}, .pads = {3, 0, 3, 0}}, "winograd 1x5"},
      {{1, 40, 9, 14},
       48,
       {.kernel = {7, 7}, .strides = {2, 1}, .pads = {3, 3, 3, 3}},
       "winograd 1x5"},
      {{2, 19, 3, 8, 11}, 30, {.kernel = {3, 3, 3}, .pads = {1, 1, 1, 3, 1, 1}}, "winograd 4x4"},
      {{1, 64, 12, 3, 4}, 64, {.kernel = {3, 1, 1}, .pads = {1, 0, 0, 1, 0, 0}}, "winograd 1x6"},
      {{2, 35, 21, 23},
       30,
       {.kernel = {3, 3}, .dilations = {2, 3}, .pads = {2, 3, 2, 3}},
       "winograd 4x4"},
  });
}

TEST(Conv, WinogradTakesWideGroups) {
  EXPECT_TRUE(convolvesRightly({2, 54, 14, 13}, 90, 3, PlainWindow::square(3, 1, 1)));
  EXPECT_TRUE(convolvesRightly({1, 98, 101}, 140, 2, {.kernel = {7}, .pads = {3, 3}}));
}

TEST(Conv, LargeFiltersOfASequenceAreKeptOnceAtTheirOwnSize) {
  const Constant weights = randomTensor({400, 100, 7}, 1, -0.1F, 0.1F);
  TestModel model;
  const ValueId sums =
      model.add("Conv", {model.input(kFloat32, {1, 200, -1}), model.constant(weights)},
                {{"group", int64_t{2}}});
  model.output(model.add("Mul", {sums, model.constant(randomTensor({400, 1}, 2))}));
  const std::vector sequence{randomTensor({1, 200, 300}, 3)};
  EXPECT_THAT(model.executedOperators(sequence, &OperatorProfile::algorithm),
              testing::Contains("winograd 1x5"));

  Session session = check(model.load().createSession({.threads = 2}));
  const Constant actual = run(session, sequence)[0];
  run(session, {randomTensor({1, 200, 20}, 4)});
  EXPECT_LT(session.runtime().memoryUse().weights, weights.count() * sizeof(float) * 5 / 4);
  EXPECT_EQ(actual, model.run(sequence, {.threads = 1, .memory = MemoryMode::kHigh})[0]);
  EXPECT_TRUE(matches(actual, model.run(sequence, {.optimize = false})[0], 2e-5));
}

TEST(Conv, WideDilationsSkipTheirPadding) {
  const char* skips = "gemm without padding";
  expectEachRunsRightly({
      {{2, 33, 17, 19},
       70,
       {.kernel = {3, 3}, .dilations = {13, 12}, .pads = {13, 12, 13, 12}},
       skips},
      {{1, 32, 20, 70},
       20,
       {.kernel = {3, 3}, .dilations = {80, 80}, .pads = {80, 80, 80, 80}},
       skips},
      {{1, 32, 23, 21},
       20,
       {.kernel = {2, 3}, .strides = {2, 3}, .dilations = {11, 16}, .pads = {11, 16, 3, 17}},
       skips},
      {{1, 32, 700}, 20, {.kernel = {3}, .dilations = {512}, .pads = {1024, 0}}, skips},
  });
}

TEST(Conv, FirstLayersReadPlanes) {
  for (const int64_t channels : {1, 3, 4}) {
    EXPECT_TRUE(convolvesRightly({2, channels, 21, 30}, 24, 1, PlainWindow::square(3, 2, 1)));
    EXPECT_TRUE(convolvesRightly({1, channels, 23, 19}, 17, 1, PlainWindow::square(7, 2, 3)));
    EXPECT_TRUE(convolvesRightly({1, channels, 32, 48}, 40, 1, PlainWindow::square(16, 16, 0)));
  }
}

TEST(Conv, DeepSumsAreCutIntoBlocks) {
  EXPECT_TRUE(convolvesRightly({1, 2100, 3, 3}, 70, 1, PlainWindow::square(1, 1, 0)));
  EXPECT_TRUE(convolvesRightly({1, 300, 5, 5}, 20, 1, PlainWindow::square(3, 2, 1)));
}

TEST(Conv, OutputsAreDenseWhateverTheChannels) {
  for (const int64_t channels : {1, 3, 5, 17}) {
    EXPECT_TRUE(convolvesRightly({1, 8, 7, 5}, channels, 1, PlainWindow::square(3, 1, 1)));
    EXPECT_TRUE(convolvesRightly({2, 8, 3, 9}, channels, 1, PlainWindow::square(1, 1, 0)));
  }
}

TEST(Conv, SamePaddingPutsTheOddPixelWhereItIsAsked) {
  const Constant input = floats({1, 1, 4}, {1, 2, 3, 4});
  const Constant weights = floats({1, 1, 2}, {1, 10});
  EXPECT_TRUE(matches(runOperator("Conv", {input, weights}, {{"auto_pad", "SAME_UPPER"}}),
                      floats({1, 1, 4}, {21, 32, 43, 4})));
  EXPECT_TRUE(matches(runOperator("Conv", {input, weights}, {{"auto_pad", "SAME_LOWER"}}),
                      floats({1, 1, 4}, {10, 21, 32, 43})));
}

TEST(Conv, RunsOtherTypesAndEmptyBatches) {
  for (const DataType type : {kFloat64, kFloat16}) {
    EXPECT_TRUE(matches(
        runOperator("Conv", {tensor(type, {1, 1, 3}, {1, 2, 3}), tensor(type, {1, 1, 2}, {2, 1})}),
        tensor(type, {1, 1, 2}, {4, 7})));
  }
  EXPECT_EQ(runOperator("Conv", {floats({0, 2, 5, 5}, {}), randomTensor({4, 2, 3, 3}, 1)}).dims(),
            (Dims{0, 4, 3, 3}));
}

TEST(Conv, RefusesWeightsThatDoNotFit) {
  const auto refusalFor = [](const Dims& weights) {
    return refusal([&] {
      runOperator("Conv", {randomTensor({1, 4, 2, 2}, 1), randomTensor(weights, 2)});
    });
  };
  EXPECT_THAT(refusalFor({8, 3, 1, 1}), HasSubstr("4 channels, but the weights expect 3"));
  EXPECT_THAT(refusalFor({8, 4, 3, 3}), HasSubstr("kernel"));
}

TEST(Batches, GiveEachImageTheBitsThatItGetsAlone) {
  TestModel model;
  const auto convolve = [&](ValueId input, const Dims& weights, const PlainWindow& window) {
    Attributes attributes = window.attributes();
    attributes.set("group", weights[1] == 1 ? weights[0] : 1);
    const ValueId filter = model.constant(randomTensor(weights, weights[0], -0.2F, 0.2F));
    const ValueId output = model.add("Conv", {input, filter}, attributes);
    model.output(output);
    return output;
  };
  ValueId value = model.input(kFloat32, {-1, 3, 30, 26});
  value = convolve(value, {32, 3, 3, 3}, PlainWindow::square(3, 2, 1));
  value = convolve(value, {40, 32, 3, 3}, PlainWindow::square(3, 1, 1));
  value = convolve(value, {40, 1, 3, 3}, PlainWindow::square(3, 1, 1));
  value = model.add("MaxPool", {value}, PlainWindow::square(3, 2, 1).attributes());
  model.output(value);
  value = model.add("Flatten", {model.add("GlobalAveragePool", {value})});
  model.output(model.add("Gemm", {value, model.constant(randomTensor({40, 10}, 4))}));

  const Constant batch = randomTensor({5, 3, 30, 26}, 5);
  const std::vector<Constant> together = model.run({batch}, {.threads = 3});
  for (int64_t image = 0; image < 5; ++image) {
    const std::vector<Constant> alone = model.run({imageOf(batch, image)});
    for (size_t output = 0; output < alone.size(); ++output) {
      EXPECT_TRUE(matches(imageOf(together[output], image), alone[output], 0)) << output;
    }
  }
}

}  // namespace
}  // namespace linnet::test
