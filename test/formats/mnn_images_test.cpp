#include "mnn_builder.h"

namespace linnet::test {
namespace {

using stored::Padding;

Constant imageRow(const Reals& values) {
  return floats({1, 1, 1, std::ssize(values)}, values);
}

struct RowWindow {
  Reals weights;
  int32_t stride = 1;
  Padding padding = Padding::Explicit;
  MnnModel::Indices pads{};
  MnnModel::Indices outputPads{};
  bool relu6 = false;
};

Constant convolveRow(stored::OpType type, const Reals& pixels, const RowWindow& row) {
  return runMnn(type, {imageRow(pixels)}, [&](MnnModel& model) {
    const auto window = stored::CreateWindow(
        model, 0, 0, static_cast<int32_t>(row.weights.size()), 1, row.stride, 1, 1, 1, row.padding,
        1, 1, 1, false, row.relu6, model.ints(row.pads), model.ints(row.outputPads));
    return stored::CreateConvolution(model, window, model.reals(row.weights));
  });
}

TEST(MnnConvolution, Pads) {
  const auto convolve = [](const RowWindow& row) {
    return convolveRow(stored::OpType::Convolution, {1, 2, 3, 4}, row);
  };
  EXPECT_EQ(convolve({.weights = {1, 1}, .pads = {0, 1, 0, 0}}), imageRow({1, 3, 5, 7}));
  EXPECT_EQ(convolve({.weights = {1, 1}, .padding = Padding::Same}), imageRow({3, 5, 7, 4}));
  EXPECT_EQ(convolve({.weights = {1, 1}, .padding = Padding::Valid, .relu6 = true}),
            imageRow({3, 5, 6}));
  // Three pixels go unread, so one is skipped at the start.
  EXPECT_EQ(convolve({.weights = {1}, .stride = 4, .padding = Padding::Same}), imageRow({2}));
}

TEST(MnnConvolution, FindsChannelsByLayoutAndGroupsByWeights) {
  const auto twoGroups = [&](MnnModel& model) {
    stored::WindowBuilder window(model);
    window.add_output_channels(2);
    const auto geometry = window.Finish();
    return stored::CreateConvolution(model, geometry, model.reals({2, 3}), model.reals({0, 10}));
  };
  for (const stored::OpType type :
       {stored::OpType::Convolution, stored::OpType::ConvolutionDepthwise}) {
    EXPECT_EQ(runMnn(type, {counting({1, 2, 2})}, twoGroups, stored::Layout::Packed),
              floats({1, 2, 2}, {0, 2, 16, 19}));
    EXPECT_EQ(runMnn(type, {counting({1, 1, 2, 2})}, twoGroups, stored::Layout::Nhwc),
              floats({1, 1, 2, 2}, {0, 13, 4, 19}));
  }
}

TEST(MnnConvolution, Transposed) {
  const auto spread = [](const RowWindow& row) {
    return convolveRow(stored::OpType::Deconvolution, {1, 10}, row);
  };
  EXPECT_EQ(spread({.weights = {1, 2, 3}, .stride = 2}), imageRow({1, 2, 13, 20, 30}));
  EXPECT_EQ(spread({.weights = {1, 2, 3}, .stride = 2, .padding = Padding::Same}),
            imageRow({1, 2, 13, 20}));
  EXPECT_EQ(spread({.weights = {1, 2, 3}, .stride = 2, .pads = {0, 1, 0, 0}, .outputPads = {0, 1}}),
            imageRow({2, 13, 20, 30, 0}));
}

struct RowPool {
  stored::PoolKind kind = stored::PoolKind::Average;
  int32_t kernel = 3;
  int32_t pad = 0;
  Padding padding = Padding::Explicit;
  bool roundUp = true;
  stored::PoolDivisor divisor = stored::PoolDivisor::Default;
};

/// Pools with a stride of 2, with the size fixed and with it varying.
void expectPooled(const Reals& pixels, const RowPool& row, const Reals& expected) {
  for (const bool fixed : {true, false}) {
    MnnModel model;
    model.add(stored::OpType::Pooling,
              {model.input(imageRow(pixels), stored::Layout::Packed, fixed)},
              stored::CreatePool(model, row.pad, 0, false, row.kernel, 1, 2, 1, row.kind,
                                 row.padding, row.roundUp, 0, row.divisor));
    EXPECT_TRUE(matches(model.run()[0], imageRow(expected))) << (fixed ? "fixed" : "varying");
  }
}

TEST(MnnPooling, RoundsUpAndCountsPaddingAsMnnDoes) {
  const Reals pixels{3, 6, 9, 12};
  expectPooled(pixels, {}, {6, 10.5F});
  expectPooled(pixels, {.roundUp = false}, {6});
  expectPooled(pixels, {.pad = 1}, {3, 9, 6});
  expectPooled(pixels, {.pad = 1, .divisor = stored::PoolDivisor::WithoutPadding}, {4.5F, 9, 12});
  expectPooled(pixels, {.padding = Padding::Valid}, {6});
  expectPooled({3, 6, 9}, {.padding = Padding::Same}, {4.5F, 7.5F});
}

TEST(MnnPooling, AWindowPastTheImageTakesItsEdge) {
  expectPooled({-1, -2, -3}, {.kind = stored::PoolKind::Max, .kernel = 2, .pad = 1}, {-1, -2, -3});
}

TEST(MnnPooling, IsGlobalByFlagOrByAKernelThatIsTooLarge) {
  const Constant x = counting({1, 1, 2, 2});
  EXPECT_EQ(runMnn(stored::OpType::Pooling, {x},
                   [&](MnnModel& model) { return stored::CreatePool(model, 0, 0, true); }),
            imageRow({3}));
  EXPECT_EQ(runMnn(stored::OpType::Pooling, {x},
                   [&](MnnModel& model) {
                     return stored::CreatePool(model, 0, 0, false, 7, 7, 1, 1,
                                               stored::PoolKind::Average);
                   }),
            imageRow({1.5F}));
  EXPECT_EQ(runMnn(
                stored::OpType::Pooling3D, {x},
                [&](MnnModel& model) {
                  return stored::CreateVolumePool(model, stored::PoolKind::Max, true);
                },
                stored::Layout::Nhwc),
            floats({1, 1, 1, 2}, {2, 3}));
}

TEST(MnnInterp, MapsCoordinates) {
  using stored::Coordinates;
  using stored::Sampling;
  const auto resize = [](Sampling sampling, Coordinates coordinates, int32_t width) {
    return runMnn(stored::OpType::Interp, {imageRow({0, 6})}, [&](MnnModel& model) {
      return stored::CreateInterp(model, 0, 0, width, 1, sampling, false, false, coordinates);
    });
  };
  EXPECT_TRUE(matches(resize(Sampling::Linear, Coordinates::NotSet, 4), imageRow({0, 3, 6, 6})));
  EXPECT_TRUE(
      matches(resize(Sampling::Linear, Coordinates::AlignCorners, 4), imageRow({0, 2, 4, 6})));
  EXPECT_TRUE(
      matches(resize(Sampling::Linear, Coordinates::HalfPixel, 4), imageRow({0, 1.5F, 4.5F, 6})));
  EXPECT_EQ(resize(Sampling::Floor, Coordinates::Asymmetric, 3), imageRow({0, 0, 6}));
  EXPECT_EQ(resize(Sampling::Round, Coordinates::Asymmetric, 3), imageRow({0, 6, 6}));
  EXPECT_EQ(resize(Sampling::Floor, Coordinates::TensorFlowHalfPixel, 1), imageRow({6}));
}

TEST(MnnInterp, TakesItsSizeFromFieldsOrAnInput) {
  const auto nearest = [&](MnnModel& model) {
    return stored::CreateInterp(model, 2.4F, 1, 0, 0, stored::Sampling::Floor);
  };
  const Constant x = imageRow({0, 6});
  const Constant doubled = imageRow({0, 0, 6, 6});
  EXPECT_EQ(runMnn(stored::OpType::Interp, {x}, nearest), doubled);
  EXPECT_EQ(runMnn(stored::OpType::Interp, {x, int32s({2}, {1, 4})}, nearest), doubled);
  EXPECT_EQ(runMnn(stored::OpType::Interp, {x, floats({4}, {1, 1, 1, 2})}, nearest), doubled);
  EXPECT_EQ(runMnn(stored::OpType::Interp, {x.reshaped({1, 1, 2, 1}), int32s({4}, {1, 1, 4, 1})},
                   nearest, stored::Layout::Nhwc),
            doubled.reshaped({1, 1, 4, 1}));
  EXPECT_TRUE(matches(runMnn(stored::OpType::Resize, {x},
                             [&](MnnModel& model) { return stored::CreateResize(model, 2, 1); }),
                      imageRow({0, 3, 6, 6})));
}

}  // namespace
}  // namespace linnet::test
