#include "mnn_builder.h"

namespace linnet::test {
namespace {

TEST(MnnReader, ExposesInputsThatAreReadAndOutputsThatAreNot) {
  MnnModel model;
  model.input(counting({1}));
  const int32_t x = model.input(counting({2}), stored::Layout::Nchw, false);
  model.add(stored::OpType::ReLU, {model.add(stored::OpType::TanH, {x})});
  model.add(stored::OpType::ReLU6, {x});
  const Interpreter loaded = loadBytes(model.bytes());
  EXPECT_EQ(loaded.summary().format, "mnn");
  ASSERT_EQ(loaded.inputs().size(), 1U);
  EXPECT_EQ(loaded.inputs()[0].name, "t1");
  ASSERT_EQ(loaded.outputs().size(), 2U);
  EXPECT_EQ(loaded.outputs()[0].name, "t3");
  EXPECT_EQ(runModel(loaded, {floats({3}, {-1, 2, 9})})[1], floats({3}, {0, 2, 6}));
}

TEST(MnnReader, ABatchOfOneVariesBesideAnotherSizeThatDoes) {
  const auto batchOf = [](const MnnModel::Indices& dims) {
    MnnModel model;
    model.add(stored::OpType::ReLU,
              {model.add(stored::OpType::Input, {}, stored::CreateInput(model, model.ints(dims)))});
    return loadBytes(model.bytes()).inputs()[0].shape.value_or(std::vector<Dimension>(1))[0].size;
  };
  EXPECT_EQ(batchOf({1, -1}), std::nullopt);
  EXPECT_EQ(batchOf({1, 8}), 1);
  EXPECT_EQ(batchOf({2, -1}), 2);
}

TEST(MnnReader, TakesListedOutputsInTheirOrder) {
  MnnModel model;
  model.add(stored::OpType::ReLU6,
            {model.add(stored::OpType::ReLU, {model.input(floats({2}, {-1, 9}))})});
  EXPECT_EQ(runModel(loadBytes(model.bytes({"t2", "t1"})), model.fed()),
            (std::vector{floats({2}, {0, 6}), floats({2}, {0, 9})}));
}

TEST(MnnReader, ListsAllUnknownOperatorsAtOnce) {
  MnnModel model;
  const int32_t boxes = model.add(stored::OpType::PriorBox, {model.input(counting({1}))});
  model.add(stored::OpType::DetectionOutput,
            {model.add(static_cast<stored::OpType>(999), {boxes})});
  EXPECT_TRUE(isRefused(model.bytes(), ErrorCode::kUnsupported,
                        "'DetectionOutput', 'MNN operator 999', 'PriorBox'"));
}

TEST(MnnReader, RefusesMalformedAndStaticModels) {
  const auto fileWith = [](stored::OpType type, int32_t input, stored::Usage usage = {}) {
    MnnModel model;
    model.input(counting({1}));
    model.add(type, {input});
    return model.bytes({}, usage);
  };
  EXPECT_TRUE(
      isRefused(fileWith(stored::OpType::ReLU, 7), ErrorCode::kInvalidModel, "no tensor 7"));
  EXPECT_TRUE(isRefused(fileWith(stored::OpType::ReLU, 1), ErrorCode::kInvalidModel,
                        "'t1' is read before it is written"));
  EXPECT_TRUE(isRefused(fileWith(stored::OpType::Pooling, 0), ErrorCode::kInvalidModel,
                        "'op1' (Pooling): its parameters are missing"));
  EXPECT_TRUE(isRefused(fileWith(stored::OpType::ReLU, 0, stored::Usage::Frozen),
                        ErrorCode::kUnsupported, "static"));
  EXPECT_TRUE(isRefused(fileWith(stored::OpType::ReLU, 0).substr(0, 100), ErrorCode::kInvalidModel,
                        "cut short"));
}

TEST(MnnReader, MakesUpMissingWeightsOnlyWhenAsked) {
  MnnModel model;
  const int32_t x = model.input(counting({1, 4, 2, 2}), stored::Layout::Packed);
  stored::WindowBuilder window(model);
  window.add_output_channels(3);
  const int32_t sums = model.add(stored::OpType::Convolution, {x},
                                 stored::CreateConvolution(model, window.Finish()));
  model.add(stored::OpType::Scale, {sums}, stored::CreateScale(model, 3));
  const std::string bytes = model.bytes();
  EXPECT_TRUE(isRefused(bytes, ErrorCode::kInvalidModel, "no weights"));

  const auto load = [&] {
    return check(
        Interpreter::fromBuffer(std::as_bytes(std::span(bytes)), {.makeUpMissingWeights = true}));
  };
  EXPECT_TRUE(load().summary().madeUpWeights);
  EXPECT_EQ(runModel(load(), model.fed()), runModel(load(), model.fed()));
  int64_t weights = 0;
  for (const Value& value : readBytes(bytes, {.makeUpMissingWeights = true}).graph.values) {
    for (int64_t index = 0; value.constant && index < value.constant->count(); ++index) {
      weights += value.constant->real(index) != 0 ? 1 : 0;
    }
  }
  EXPECT_EQ(weights, 4 * 3 + 3 + 3 + 3);
}

TEST(MnnReader, UnpacksConstantsOfBlockedChannels) {
  MnnModel model;
  // Two images of two channels, each in a block of four.
  const auto elements = model.reals({0, 1, -1, -1, 2, 3, -1, -1});
  model.add(stored::OpType::Identity,
            {model.add(stored::OpType::Const, {},
                       stored::CreateTensor(model, model.ints({2, 2, 1, 1}), stored::Layout::Packed,
                                            stored::ElementType::Float32, 0, 0, 0, elements))});
  EXPECT_EQ(model.run()[0], counting({2, 2, 1, 1}));
}

TEST(MnnReader, FollowsRanksThroughIndexArithmetic) {
  MnnModel model;
  const int32_t x = model.input(counting({2, 3, 4}), stored::Layout::Nchw, false);
  const auto binary = [&](stored::BinaryKind kind, int32_t left, int32_t right) {
    return model.add(stored::OpType::BinaryOp, {left, right}, stored::CreateBinary(model, kind));
  };
  const int32_t rank = model.add(stored::OpType::Rank, {x});
  const int32_t kept =
      binary(stored::BinaryKind::Mod, binary(stored::BinaryKind::Min, rank, model.integers({5})),
             model.integers({2}));
  const int32_t batch = model.add(
      stored::OpType::SliceTf, {model.add(stored::OpType::Shape, {x}), model.integers({0}), kept});
  const int32_t rows =
      model.add(stored::OpType::Reshape,
                {x, model.add(stored::OpType::Concat, {batch, model.integers({-1, 1})},
                              stored::CreateAxis(model))});
  // This needs the rank of its input.
  model.add(stored::OpType::ConvertTensor, {rows},
            stored::CreateConvert(model, stored::Layout::Nhwc));
  EXPECT_EQ(model.run()[0], counting({2, 1, 12}));
}

TEST(MnnReader, SurvivesDamage) {
  MnnModel model;
  const int32_t x = model.input(counting({1, 1, 3, 3}), stored::Layout::Nhwc);
  stored::WindowBuilder window(model);
  window.add_output_channels(2);
  const auto geometry = window.Finish();
  const int32_t sums =
      model.add(stored::OpType::Convolution, {x},
                stored::CreateConvolution(model, geometry, model.reals({1, 2, 3, 4, 5, 6})));
  const int32_t pooled = model.add(stored::OpType::Pooling, {sums},
                                   stored::CreatePool(model, 1, 1, false, 2, 2, 2, 2));
  model.add(stored::OpType::Slice, {pooled}, stored::CreateSplit(model, 3, model.ints({1})), 2);
  expectToSurviveDamage(model.bytes(), model.fed());
}

}  // namespace
}  // namespace linnet::test
