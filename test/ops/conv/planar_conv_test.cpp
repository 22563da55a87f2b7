/// Convolutions whose vectors run along the pixels, from and to either layout.
#include <gmock/gmock.h>

#include "ops/conv/window.h"
#include "support/plain_windows.h"

namespace linnet::test {
namespace {

Constant withChannelsLast(const Constant& tensor) {
  return runOperator("Transpose", {tensor}, {{"perm", toChannelsLast(tensor.dims().size())}});
}

TEST(PlanarConv, MatchesThePlainOneInEveryLayoutAndOnAnyThreads) {
  std::mt19937 random(1);
  int planarTrials = 0;
  for (int trial = 0; trial < 96; ++trial) {
    const int rank = 1 + trial % 3;
    const bool inputIsLast = trial / 3 % 2 == 0;
    const bool outputIsLast = trial / 6 % 2 == 0;
    const PlainWindow window = PlainWindow::random(rank, random);
    const int64_t groups = trial % 5 == 0 ? 7 : 1;
    Dims dims =
        window.randomInput(1 + trial / 12 % 2, groups * (groups > 1 ? 3 : 1 + trial % 7), random);
    dims.back() += rank == 1 ? 1200 : 60;
    Dims weightDims(window.kernel);
    weightDims.insert(0, dims[1] / groups);
    weightDims.insert(0, groups * (1 + trial / 24));
    const Constant image = randomTensor(dims, 1);
    const Constant weights = randomTensor(weightDims, 2);
    const Constant bias = randomTensor({weightDims[0]}, 3);
    const Constant input = inputIsLast ? withChannelsLast(image) : image;

    TestModel model;
    ValueId value = model.input(kFloat32, input.dims());
    Attributes attributes = window.attributes();
    attributes.set("group", groups);
    value = model.add("Conv",
                      {inputIsLast ? model.transpose(value, toChannelsFirst(rank + 2)) : value,
                       model.constant(weights), model.constant(bias)},
                      attributes);
    model.output(outputIsLast ? model.transpose(value, toChannelsLast(rank + 2)) : value);

    const Constant expected = plainConv(image, weights, bias, window);
    const Constant actual = model.run({input})[0];
    ASSERT_TRUE(matches(actual, outputIsLast ? withChannelsLast(expected) : expected)) << trial;
    ASSERT_EQ(model.run({input}, {.threads = 3})[0], actual) << trial;
    const Texts algorithms = model.executedOperators({input}, &OperatorProfile::algorithm);
    planarTrials += static_cast<int>(std::ranges::count(algorithms, "gemm along pixels"));
  }
  // With one lane no channels are few, and only the lone layers count.
  EXPECT_GE(planarTrials, 10);
}

TEST(PlanarConv, DividesManyOutputsOfALineAmongThreads) {
  for (const int64_t length : {700, 1024 * 3 + 9}) {
    TestModel model;
    model.output(model.add("Relu", {model.add("Conv", {model.input(kFloat32, {2, 2, length}),
                                                       model.constant(randomTensor({301, 2, 3}, 1)),
                                                       model.constant(randomTensor({301}, 2))})}));
    const std::vector inputs{randomTensor({2, 2, length}, 3)};
    EXPECT_THAT(model.executedOperators(inputs), testing::ElementsAre("PlanarConv"));
    const Constant divided = model.run(inputs, {.threads = 3})[0];
    EXPECT_EQ(divided, model.run(inputs, {.threads = 1})[0]);
    EXPECT_TRUE(matches(divided, model.run(inputs, {.optimize = false})[0], 1e-5));
  }
}

TEST(PlanarConv, ReordersTransposedWeightsWhetherOrNotTheyAreConstant) {
  const Constant image = randomTensor({1, 12, 20, 32}, 1);
  const Constant weights = randomTensor({12, 9, 2, 2}, 2);
  for (const bool isConstant : {true, false}) {
    TestModel model;
    const ValueId input = model.input(kFloat32, image.dims());
    model.output(model.add(
        "ConvTranspose",
        {input, isConstant ? model.constant(weights) : model.input(kFloat32, weights.dims())},
        {{"strides", Integers{2, 2}}, {"group", int64_t{2}}}));
    const auto inputs = isConstant ? std::vector{image} : std::vector{image, weights};
    EXPECT_THAT(model.executedOperators(inputs), testing::Contains("PlanarConv"));
    EXPECT_TRUE(matches(model.run(inputs)[0], model.run(inputs, {.optimize = false})[0]));
  }
}

TEST(PlanarConv, TakesALoneShallowLayerWithItsScaleAndActivation) {
  for (const char* op : {"Conv", "ConvTranspose"}) {
    const bool scales = op == std::string_view("Conv");
    TestModel model;
    ValueId value = model.add(
        op,
        {model.input(kFloat32, {2, 13, 40, 50}), model.constant(randomTensor({13, 13, 3, 3}, 1))},
        PlainWindow::square(3, 2, 1).attributes());
    if (scales) {
      value = model.add("Mul", {value, model.constant(randomTensor({13, 1, 1}, 2))});
    }
    model.output(model.add("Tanh", {value}));
    const std::vector inputs{randomTensor({2, 13, 40, 50}, 3)};
    EXPECT_THAT(model.executedOperators(inputs), testing::ElementsAre("PlanarConv"));
    EXPECT_TRUE(
        matches(model.run(inputs)[0], model.run(inputs, {.threads = 1, .optimize = false})[0]));
  }
}

}  // namespace
}  // namespace linnet::test
