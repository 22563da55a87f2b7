#include "support/plain_windows.h"
#include "support/tabulate.h"

namespace linnet::test {
namespace {

struct TransposeCase {
  Dims input;
  Dims weights;
  int64_t groups;
  Integers strides;
  Integers dilations;
  Integers pads;
  Integers outputPadding;
};

/// Scatters each input element through each tap.
Constant plainConvTranspose(const TransposeCase& test, const Constant& input,
                            const Constant& weights, const Constant& bias) {
  const int rank = test.input.size() - 2;
  Dims dims{test.input[0], bias.count()};
  for (int axis = 0; axis < rank; ++axis) {
    dims.pushBack((test.input[axis + 2] - 1) * test.strides[axis] +
                  (test.weights[axis + 2] - 1) * test.dilations[axis] + 1 +
                  test.outputPadding[axis] - test.pads[axis] - test.pads[rank + axis]);
  }
  std::vector<double> sums;
  forEachPosition(dims, [&](const Dims& index) { sums.push_back(bias.real(index[1])); });
  const Dims strides = denseStrides(dims);
  const Dims filter = test.weights.slice(1, rank + 2);
  forEachPosition(test.input, [&](const Dims& from) {
    const double value = at(input, from);
    int64_t weight = from[1] * elementCount(filter);
    forEachPosition(filter, [&](const Dims& tap) {
      int64_t offset = from[0] * strides[0] +
                       (from[1] / (test.input[1] / test.groups) * filter[0] + tap[0]) * strides[1];
      bool inside = true;
      for (int axis = 0; axis < rank; ++axis) {
        const int64_t to = from[axis + 2] * test.strides[axis] +
                           tap[axis + 1] * test.dilations[axis] - test.pads[axis];
        inside = inside && to >= 0 && to < dims[axis + 2];
        offset += to * strides[axis + 2];
      }
      if (inside) {
        sums[offset] += value * weights.real(weight);
      }
      ++weight;
    });
  });
  return tensor(kFloat32, dims, sums);
}

void expectEachMatchesAScatter(const std::vector<TransposeCase>& cases, float largestWeight = 1) {
  for (const TransposeCase& test : cases) {
    const Constant input = randomTensor(test.input, 1);
    const Constant weights = randomTensor(test.weights, 2, -largestWeight, largestWeight);
    const Constant bias = randomTensor({test.weights[1] * test.groups}, 3);
    EXPECT_TRUE(matches(runOperator("ConvTranspose", {input, weights, bias},
                                    {{"group", test.groups},
                                     {"strides", test.strides},
                                     {"dilations", test.dilations},
                                     {"pads", test.pads},
                                     {"output_padding", test.outputPadding}}),
                        plainConvTranspose(test, input, weights, bias)))
        << toString(test.input);
  }
}

TEST(ConvTranspose, MatchesAScatterInOneToThreeDimensions) {
  expectEachMatchesAScatter({
      {{2, 3, 9}, {3, 17, 16}, 1, {8}, {1}, {4, 4}, {0}},
      {{5, 4, 5, 6}, {4, 3, 3, 2}, 2, {2, 3}, {2, 1}, {1, 0, 2, 1}, {1, 2}},
      {{1, 3, 4, 4}, {3, 1, 1, 1}, 3, {3, 2}, {1, 1}, {0, 0, 0, 0}, {2, 1}},
      {{1, 2, 3, 2, 4}, {2, 5, 2, 3, 2}, 1, {1, 2, 2}, {1, 1, 3}, {0, 1, 0, 1, 0, 2}, {0, 1, 0}},
      // These have enough rows for several bands.
      {{1, 1, 60, 40}, {1, 8, 4, 4}, 1, {2, 2}, {1, 1}, {1, 1, 1, 1}, {0, 0}},
      {{1, 1, 3000}, {1, 12, 5}, 1, {3}, {2}, {7, 2}, {1}},
  });
}

TEST(ConvTranspose, MatchesAScatterWhereSmallImagesAreMultipliedTogether) {
  expectEachMatchesAScatter({
      {{101, 9, 1, 1}, {9, 7, 4, 4}, 1, {1, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
      {{27, 6, 4, 4}, {6, 5, 4, 4}, 2, {2, 2}, {1, 1}, {1, 1, 1, 1}, {0, 0}},
      // The padding cuts off all that the first and last rows add.
      {{7, 4, 6, 3}, {4, 6, 3, 3}, 1, {2, 2}, {1, 2}, {4, 0, 5, 1}, {1, 0}},
  });
}

TEST(ConvTranspose, MatchesAScatterWhereItIsAConv) {
  expectEachMatchesAScatter({
      {{2, 5, 11}, {5, 19, 6}, 1, {2}, {1}, {3, 2}, {1}},
      {{1, 5, 1}, {5, 16, 3}, 1, {3}, {1}, {0, 0}, {0}},
      {{2, 6, 7, 8}, {6, 10, 3, 2}, 2, {1, 1}, {2, 3}, {1, 0, 3, 2}, {1, 0}},
      // These cut off too much to be one.
      {{1, 2, 9}, {2, 16, 3}, 1, {1}, {1}, {3, 1}, {0}},
      {{1, 2, 2}, {2, 16, 4}, 1, {1}, {1}, {2, 3}, {0}},
  });
}

TEST(ConvTranspose, MatchesAScatterWhereItIsAConvOfItsPhases) {
  expectEachMatchesAScatter(
      {
          {{2, 33, 13, 17}, {33, 9, 4, 4}, 1, {2, 2}, {1, 1}, {1, 1, 1, 1}, {0, 0}},
          {{1, 32, 12, 14}, {32, 5, 3, 6}, 1, {1, 3}, {1, 1}, {0, 2, 2, 1}, {0, 1}},
          {{1, 32, 14, 12}, {32, 6, 4, 2}, 1, {2, 2}, {1, 1}, {3, 0, 0, 0}, {0, 0}},
          // Their phases differ in size.
          {{2, 33, 12, 15}, {33, 7, 3, 3}, 1, {2, 2}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
          {{1, 32, 13, 12}, {32, 5, 5, 4}, 1, {2, 3}, {1, 1}, {3, 0, 1, 0}, {0, 2}},
          {{1, 32, 12, 12, 12},
           {32, 5, 2, 1, 4},
           1,
           {2, 1, 2},
           {1, 1, 1},
           {0, 0, 1, 1, 0, 1},
           {0, 0, 0}},
      },
      /*largestWeight=*/0.1F);
}

TEST(ConvTranspose, IsAConvOfItsPhasesAtOpenSizes) {
  TestModel model;
  model.output(model.add("ConvTranspose",
                         {model.input(kFloat32, {-1, 32, -1, -1}),
                          model.constant(randomTensor({32, 8, 4, 4}, 1, -0.1F, 0.1F))},
                         PlainWindow::square(4, 2, 1).attributes()));
  EXPECT_THAT(model.executedOperators({randomTensor({1, 32, 5, 6}, 2)}),
              testing::Contains("ChannelsLastConv"));
  for (const Dims& dims : {Dims{2, 32, 5, 19}, Dims{1, 32, 1, 1}, Dims{0, 32, 3, 3}}) {
    const std::vector inputs{randomTensor(dims, 2)};
    EXPECT_TRUE(matches(model.run(inputs)[0], model.run(inputs, {.optimize = false})[0]));
  }
}

TEST(ConvTranspose, MatchesAScatterWhereTheKernelEqualsTheStride) {
  expectEachMatchesAScatter({
      // Too few pixels for planes.
      {{2, 7, 5, 13}, {7, 37, 2, 2}, 1, {2, 2}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
      {{1, 5, 1, 210}, {5, 20, 3, 1}, 1, {3, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
      {{2, 3, 3, 2, 12}, {3, 10, 2, 3, 4}, 1, {2, 3, 4}, {1, 1, 1}, {0, 0, 0, 0, 0, 0}, {0, 0, 0}},
      // Planes that are written in place.
      {{2, 6, 21, 32}, {6, 7, 2, 2}, 1, {2, 2}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
      {{1, 6, 9, 47}, {6, 4, 5, 2}, 2, {3, 2}, {1, 1}, {1, 0, 1, 0}, {0, 0}},
      {{2, 5, 4099}, {5, 2, 4}, 1, {2}, {1}, {2, 0}, {0}},
  });
}

TEST(ConvTranspose, MatchesAScatterWhereItsPixelsAreJoined) {
  expectEachMatchesAScatter({
      {{2, 5, 40}, {5, 1, 64}, 1, {32}, {1}, {16, 16}, {0}},
      {{1, 3, 30}, {3, 2, 40}, 1, {16}, {1}, {0, 4}, {12}},
      {{1, 3, 6, 7}, {3, 11, 3, 6}, 1, {2, 4}, {1, 1}, {1, 2, 0, 2}, {1, 2}},
  });
}

TEST(ConvTranspose, MatchesAScatterOnRandomWindowsToFewChannels) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const int rank = 1 + trial % 3;
    const PlainWindow window = PlainWindow::random(rank, random);
    const int64_t groups = trial % 4 == 0 ? 3 : 1;
    Dims input = window.randomInput(1 + trial % 2, groups * (1 + trial % 5), random);
    input.back() += rank == 1 ? 600 : 30;
    Dims weights(window.kernel);
    weights.insert(0, 1 + trial / 3 % 4);
    weights.insert(0, input[1]);
    Integers added = window.strides;
    for (int64_t& size : added) {
      size = trial / 2 % size;
    }
    expectEachMatchesAScatter(
        {{input, weights, groups, window.strides, window.dilations, window.pads, added}});
  }
}

TEST(ConvTranspose, AnInfiniteWeightReachesOnlyItsOwnOutputs) {
  for (const int64_t stride : {1, 2}) {
    std::vector<float> values(128, 1);
    values[0] = INFINITY;
    const TransposeCase test{{1, 2, 80}, {2, 16, 4}, 1, {stride}, {1}, {0, 0}, {0}};
    const Constant input = randomTensor(test.input, 1);
    const Constant weights = floats(test.weights, values);
    const Constant bias = randomTensor({16}, 2);
    EXPECT_TRUE(
        matches(runOperator("ConvTranspose", {input, weights, bias}, {{"strides", test.strides}}),
                plainConvTranspose(test, input, weights, bias)));
  }
}

TEST(ConvTranspose, CutsItsResultToTheSizeAsked) {
  const auto sized = [](const Attribute& attribute) {
    return runOperator("ConvTranspose", {floats({1, 1, 2}, {1, 10}), floats({1, 1, 3}, {1, 2, 3})},
                       {{"strides", Integers{2}}, attribute});
  };
  EXPECT_EQ(sized({"auto_pad", "SAME_UPPER"}), floats({1, 1, 4}, {1, 2, 13, 20}));
  EXPECT_EQ(sized({"auto_pad", "SAME_LOWER"}), floats({1, 1, 4}, {2, 13, 20, 30}));
  EXPECT_EQ(sized({"output_shape", Integers{6}}), floats({1, 1, 6}, {1, 2, 13, 20, 30, 0}));
  EXPECT_THAT(refusal([&] { sized({"pads", Integers{3, 3}}); }), testing::HasSubstr("pads"));
}

TEST(ConvTranspose, AbsorbsItsActivationAndIgnoresTheThreadCount) {
  TestModel model;
  const ValueId result = model.add(
      "ConvTranspose",
      {model.input(kFloat32, {1, 4, -1, -1}), model.constant(randomTensor({4, 16, 3, 3}, 1))},
      {{"strides", Integers{2, 2}}});
  model.output(model.add("Relu", {result}));
  for (const int64_t height : {5, 31, 90}) {
    const std::vector inputs{randomTensor({1, 4, height, 30}, 2)};
    EXPECT_THAT(model.executedOperators(inputs), testing::Not(testing::Contains("Relu")));
    EXPECT_EQ(model.run(inputs, {.threads = 3}),
              model.run(inputs, {.threads = 1, .optimize = false}));
  }
}

TEST(ConvTranspose, WritesInPlaceWithItsActivationOnAnyThreads) {
  for (const int64_t height : {7, 16}) {
    TestModel model;
    const ValueId result = model.add("ConvTranspose",
                                     {model.input(kFloat32, {3, 24, height, 32}),
                                      model.constant(randomTensor({24, 40, 2, 2}, 1))},
                                     {{"strides", Integers{2, 2}}});
    model.output(model.add("Tanh", {result}));
    const std::vector inputs{randomTensor({3, 24, height, 32}, 2)};
    EXPECT_THAT(model.executedOperators(inputs, &OperatorProfile::algorithm),
                testing::Contains(height < 8 ? "gemm in place" : "gemm along pixels"));
    const Constant actual = model.run(inputs, {.threads = 3})[0];
    EXPECT_EQ(actual, model.run(inputs, {.threads = 1})[0]);
    EXPECT_TRUE(matches(actual, model.run(inputs, {.optimize = false})[0]));
  }
}

TEST(DeformConv, IsAConvolutionWhenNothingIsShifted) {
  const Constant input = randomTensor({2, 4, 5, 6}, 1);
  const Constant weights = randomTensor({6, 2, 3, 2}, 2);
  const Constant bias = randomTensor({6}, 3);
  Attributes attributes{
      setting("group", 2), {"pads", Integers{1, 0, 1, 0}}, {"strides", Integers{1, 2}}};
  const Constant expected = runOperator("Conv", {input, weights, bias}, attributes);
  attributes.set("offset_group", int64_t{2});
  EXPECT_TRUE(
      matches(runOperator("DeformConv",
                          {input, weights, randomTensor({2, 24, 5, 3}, 4, 0, 0), bias}, attributes),
              expected));
}

TEST(DeformConv, ShiftsAndMasksEachSample) {
  const Constant shifts = floats({1, 2, 2, 2}, {0.5F, 0, 0.5F, -9, 0.5F, -1, 0, 0});
  EXPECT_TRUE(matches(
      runOperator("DeformConv", {floats({1, 1, 2, 2}, {1, 2, 3, 6}), floats({1, 1, 1, 1}, {1}),
                                 shifts, std::nullopt, floats({1, 1, 2, 2}, {1, 7, 1, 1})}),
      floats({1, 1, 2, 2}, {3, 7, 1.5F, 0})));
}

TEST(ConvTranspose, OfOnePixelMultipliesNoPadding) {
  TestModel model;
  model.output(model.add("ConvTranspose", {model.input(kFloat32, {-1, 20, 1, 1}),
                                           model.constant(randomTensor({20, 24, 4, 4}, 1))}));
  EXPECT_THAT(model.executedOperators({randomTensor({3, 20, 1, 1}, 2)}),
              testing::Contains("ChannelsLastConvTranspose"));
}

}  // namespace
}  // namespace linnet::test
