#include <cmath>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

Constant resizeTo(const Constant& input, const Integers& sizes, const Attributes& attributes) {
  return runOperator("Resize", {input, std::nullopt, std::nullopt, Constant::ofIntegers(sizes)},
                     attributes);
}

Constant line(const std::vector<float>& values) {
  return floats({std::ssize(values)}, values);
}

/// Linear interpolation with half-pixel centres, along the axes from `axis`.
double interpolate(const Constant& input, const Dims& output, Dims index, int axis) {
  if (axis == index.size()) {
    return at(input, index);
  }
  const auto size = static_cast<double>(input.dims()[axis]);
  const double center = std::clamp(
      (static_cast<double>(index[axis]) + 0.5) * size / static_cast<double>(output[axis]) - 0.5,
      0.0, size - 1);
  index[axis] = static_cast<int64_t>(center);
  const double fraction = center - std::floor(center);
  const double lower = interpolate(input, output, index, axis + 1);
  ++index[axis];
  return fraction == 0 ? lower
                       : std::lerp(lower, interpolate(input, output, index, axis + 1), fraction);
}

TEST(Resize, WorksOnAnyAxesInAnyOrder) {
  const Constant input = randomTensor({2, 5, 6, 19}, 1);
  for (const Dims& output :
       {Dims{2, 5, 13, 40}, Dims{2, 11, 4, 19}, Dims{3, 2, 9, 7}, Dims{2, 5, 6, 19}}) {
    const Integers sizes{output[2], output[0], output[3], output[1]};
    const Attribute axes{"axes", Integers{2, 0, -1, 1}};
    EXPECT_TRUE(matches(
        resizeTo(input, sizes, {axes, {"mode", "linear"}}),
        tabulate(output, [&](const Dims& index) { return interpolate(input, output, index, 0); })));
    EXPECT_EQ(
        resizeTo(
            input, sizes,
            {axes, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}),
        tabulate(output, [&](Dims index) {
          for (int axis = 0; axis < index.size(); ++axis) {
            index[axis] = index[axis] * input.dims()[axis] / output[axis];
          }
          return at(input, index);
        }));
  }
}

TEST(Resize, MapsCoordinatesAndWeighsNeighbours) {
  const Constant ramp = line({0, 3, 6, 9});
  const Attribute linear{"mode", "linear"};
  const auto mapping = [](const char* name) {
    return Attribute{"coordinate_transformation_mode", name};
  };
  EXPECT_TRUE(matches(resizeTo(ramp, {3}, {linear, mapping("align_corners")}), line({0, 4.5F, 9})));
  EXPECT_TRUE(matches(resizeTo(ramp, {1}, {linear, mapping("pytorch_half_pixel")}), line({0})));
  EXPECT_TRUE(
      matches(resizeTo(ramp, {2}, {linear, setting("antialias", 1)}), line({1.875F, 7.125F})));
  EXPECT_TRUE(matches(resizeTo(ramp, {2}, {{"mode", "cubic"}}), line({1.21875F, 7.78125F})));
  EXPECT_TRUE(matches(resizeTo(ramp, {2}, {{"mode", "cubic"}, setting("exclude_outside", 1)}),
                      line({39.0F / 35, 276.0F / 35})));
  EXPECT_EQ(resizeTo(ramp, {2}, {}), line({0, 6}));
  EXPECT_EQ(resizeTo(ramp, {2}, {{"nearest_mode", "round_prefer_ceil"}}), line({3, 9}));
  EXPECT_TRUE(
      matches(runOperator("Resize", {ramp, line({0.5F, 1.5F}), std::nullopt, int64s({1}, {3})},
                          {linear, mapping("tf_crop_and_resize"), {"extrapolation_value", -1.0F}}),
              line({4.5F, 9, -1})));
  EXPECT_EQ(resizeTo(tensor(kUInt8, {2}, {0, 255}), {4}, {linear}),
            tensor(kUInt8, {4}, {0, 64, 191, 255}));
  EXPECT_THAT(refusal([&] {
                runOperator("Resize", {ramp, std::nullopt, line({-2})});
              }),
              testing::HasSubstr("a scale is -2"));
}

Constant rampOf(int64_t length) {
  return tabulate({length}, [](const Dims& index) { return static_cast<double>(index[0]); });
}

Constant resizeBy(const Constant& input, const std::vector<float>& scales,
                  const Attributes& attributes) {
  return runOperator("Resize", {input, std::nullopt, line(scales)}, attributes);
}

Attributes nearestAsInPyTorch() {
  return {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
}

// The expected values of the next three tests are PyTorch's.

TEST(Resize, TakesAScaleAsTheFractionThatWasMeant) {
  const Attributes nearest = nearestAsInPyTorch();
  EXPECT_EQ(resizeBy(rampOf(12), {1.0F / 3}, nearest), line({0, 3, 6, 9}));
  EXPECT_EQ(resizeBy(rampOf(31), {0.1F}, nearest), line({0, 10, 20}));
  EXPECT_EQ(resizeBy(rampOf(10), {0.7F}, nearest), line({0, 1, 2, 4, 5, 7, 8}));
  EXPECT_EQ(resizeBy(rampOf(90), {0.7F}, nearest).count(), 62);
  Attributes exact = nearest;
  exact.set("size_arithmetic", std::string("exact"));
  EXPECT_EQ(resizeBy(rampOf(90), {63.0F / 90}, exact).count(), 63);
  EXPECT_EQ(resizeBy(rampOf(1999), {1009.0F / 1999}, exact).count(), 1009);
}

TEST(Resize, FindsTheNearestPixelByAFloat32Step) {
  // 41 times 2 / 82 is 1, but not in float32.
  EXPECT_EQ(resizeTo(rampOf(2), {82}, nearestAsInPyTorch()).real(41), 0);
}

TEST(Resize, GoesBySizesWhereAFractionalScaleIsLeftAside) {
  const Attribute linear{"mode", "linear"};
  EXPECT_TRUE(matches(
      resizeBy(rampOf(7), {0.5F}, {linear, {"coordinate_transformation_mode", "align_corners"}}),
      line({0, 3, 6})));
  EXPECT_EQ(resizeBy(rampOf(7), {1.1F}, {linear}), rampOf(7));
  EXPECT_EQ(resizeBy(rampOf(4), {1.1F}, nearestAsInPyTorch()), line({0, 0, 1, 2}));
  EXPECT_EQ(resizeBy(rampOf(3).reshaped({1, 1, 1, 3}), {1, 1, 1.1F, 2.1F}, nearestAsInPyTorch()),
            floats({1, 1, 1, 6}, {0, 0, 1, 1, 2, 2}));
}

TEST(Resize, RefusesToInterpolateWideTypesAtLoad) {
  TestModel model;
  const ValueId input = model.input(kFloat64, {-1});
  EXPECT_THAT(refusal([&] {
                model.output(model.add("Resize", {input, kNoValue, kNoValue, model.integers({4})},
                                       {{"mode", std::string("linear")}}));
                model.load();
              }),
              testing::HasSubstr("nearest mode"));
}

TEST(GridSample, PadsAsAsked) {
  const auto sample = [](const char* mode, const char* padding) {
    // At pixels 0.75, 3 and -0.5.
    return runOperator("GridSample",
                       {floats({1, 1, 3}, {4, 8, 16}), floats({1, 3, 1}, {-0.25F, 2, -1.5F})},
                       {{"mode", mode}, {"padding_mode", padding}, setting("align_corners", 1)})
        .reshaped({3});
  };
  EXPECT_TRUE(matches(sample("linear", "zeros"), line({7, 0, 2})));
  EXPECT_TRUE(matches(sample("linear", "border"), line({7, 16, 4})));
  EXPECT_TRUE(matches(sample("linear", "reflection"), line({7, 8, 6})));
  EXPECT_TRUE(matches(sample("nearest", "zeros"), line({8, 0, 4})));
  EXPECT_TRUE(matches(sample("cubic", "zeros"), line({6.390625F, 0, 1.625F})));
}

TEST(GridSample, AnAffineGridThatSwapsAxesTransposes) {
  const Constant image = randomTensor({1, 2, 3, 4}, 1);
  for (const int64_t align : {0, 1}) {
    const Attributes attributes{setting("align_corners", align)};
    const Constant grid =
        runOperator("AffineGrid",
                    {floats({1, 2, 3}, {0, 1, 0, 1, 0, 0}), int64s({4}, {1, 2, 4, 3})}, attributes);
    EXPECT_TRUE(matches(runOperator("GridSample", {image, grid}, attributes),
                        tabulate({1, 2, 4, 3}, [&](const Dims& i) {
                          return at(image, {0, i[1], i[3], i[2]});
                        })));
  }
}

Constant slopedImage() {
  return tabulate({2, 1, 6, 6},
                  [](const Dims& i) { return static_cast<double>(100 * i[0] + 10 * i[2] + i[3]); });
}

TEST(RoiAlign, AveragesASlopeToItsValueAtEachCentre) {
  const auto align = [](int64_t image) {
    return runOperator("RoiAlign",
                       {slopedImage(), floats({1, 4}, {2, 4, 10, 8}), int64s({1}, {image})},
                       {setting("output_width", 2), {"spatial_scale", 0.5F}});
  };
  EXPECT_TRUE(matches(align(1), floats({1, 1, 1, 2}, {126.5F, 128.5F})));
  EXPECT_THAT(refusal([&] { align(2); }), testing::HasSubstr("image 2 of a batch of 2"));
}

TEST(RoiAlign, TakesTheLargestOfFourTermsAtTheEdgeToo) {
  EXPECT_TRUE(matches(
      runOperator("RoiAlign",
                  {floats({1, 1, 1, 1}, {-3}), floats({1, 4}, {0, 0, 1, 1}), int64s({1}, {0})},
                  {{"mode", std::string("max")}}),
      floats({1, 1, 1, 1}, {0})));
}

TEST(MaxRoiPool, TakesTheLargestOfEachBin) {
  EXPECT_EQ(
      runOperator("MaxRoiPool", {slopedImage(), floats({2, 5}, {1, 0, 1, 3, 2, 0, 4, 4, 9, 9})},
                  {{"pooled_shape", Integers{1, 2}}}),
      floats({2, 1, 1, 2}, {121, 123, 55, 0}));
}

TEST(NonMaxSuppression, KeepsTheBestOfOverlappingBoxesInEachClass) {
  const auto suppress = [](int64_t most, float leastScore) {
    return runOperator("NonMaxSuppression",
                       {floats({1, 3, 4}, {0, 0, 1, 1, 1, 1.1F, 0, 0.1F, 5, 5, 6, 6}),
                        floats({1, 2, 3}, {0.8F, 0.9F, 0.3F, 0.5F, 0.5F, 0.7F}),
                        int64s({1}, {most}), line({0.5F}), line({leastScore})});
  };
  EXPECT_EQ(suppress(9, 0), int64s({4, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 2, 0, 1, 0}));
  EXPECT_EQ(suppress(1, 0), int64s({2, 3}, {0, 0, 1, 0, 1, 2}));
  EXPECT_EQ(suppress(9, 0.95F).dims(), (Dims{0, 3}));
}

}  // namespace
}  // namespace linnet::test
