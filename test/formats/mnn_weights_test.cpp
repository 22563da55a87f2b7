#include <gmock/gmock.h>

#include "mnn_builder.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

using stored::WeightCoding;

struct Coded {
  WeightCoding coding = WeightCoding::Table;
  std::vector<uint8_t> code{};
  Reals scales{};
  int32_t lowest = 0;
  bool asymmetric = false;
  float factor = 1;
  std::vector<uint32_t> positions{};
  std::vector<uint16_t> halfScales{};
};

flatbuffers::Offset<stored::CodedWeights> addCoded(MnnModel& model, const Coded& coded) {
  const std::vector<int8_t> code(coded.code.begin(), coded.code.end());
  const auto storage =
      coded.halfScales.empty() ? stored::ScaleStorage::Float32 : stored::ScaleStorage::Float16;
  return stored::CreateCodedWeightsDirect(
      model, &code, &coded.scales, coded.coding, coded.factor, 0.5F, 0.25F, coded.lowest,
      coded.asymmetric ? 1 : 0, false, false, 4, &coded.positions, &coded.halfScales, storage);
}

flatbuffers::Offset<stored::Window> addPointwiseWindow(MnnModel& model, int32_t outputs) {
  stored::WindowBuilder window(model);
  window.add_output_channels(outputs);
  return window.Finish();
}

/// Four images that each have one channel set, so a pointwise convolution gives its own weights.
Constant unitImages() {
  return floats({4, 4, 1, 1}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
}

Reals decodedWeights(const Coded& coded) {
  const Constant result = runMnn(stored::OpType::Convolution, {unitImages()}, [&](MnnModel& model) {
    return stored::CreateConvolution(model, addPointwiseWindow(model, 1), 0, 0,
                                     addCoded(model, coded));
  });
  return {result.values<float>().begin(), result.values<float>().end()};
}

/// The shape [1, 4], the table -2 to 1, and the 2-bit indices 0, 1, 2, 3.
std::vector<uint8_t> twoBitCode() {
  return {2, 1, 0, 4, 0, 4, 0xfe, 0xff, 0, 1, 0x1b};
}

TEST(MnnWeights, TableCodesAreSymmetricAsymmetricOrBlockWise) {
  EXPECT_EQ(decodedWeights({.code = twoBitCode(), .scales = {2}, .factor = 3}),
            (Reals{-12, -6, 0, 6}));
  EXPECT_EQ(decodedWeights({.code = twoBitCode(), .halfScales = {0x4000}}), (Reals{-4, -2, 0, 2}));
  EXPECT_EQ(decodedWeights(
                {.code = twoBitCode(), .scales = {-1, 0.5F}, .lowest = -2, .asymmetric = true}),
            (Reals{-1, -0.5F, 0, 0.5F}));
  EXPECT_EQ(decodedWeights(
                {.code = twoBitCode(), .scales = {0, 1, 10, 2}, .lowest = -2, .asymmetric = true}),
            (Reals{0, 1, 14, 16}));
}

TEST(MnnWeights, IndicesCrossBytesAndPointIntoTheSortedTable) {
  // Five samples take 3 bits: 100 000 011 001.
  EXPECT_EQ(decodedWeights({.code = {1, 4, 0, 5, 9, 7, 5, 3, 1, 0x81, 0x90}, .scales = {1}}),
            (Reals{9, 1, 7, 3}));
}

TEST(MnnWeights, SparseCodesFillTheirGapsWithZero) {
  // Two entries, with the 4-bit steps 1 and 2, and the 1-bit indices 1 and 0.
  const std::vector<uint8_t> code{2, 1, 0, 4, 0, 2, 0, 0, 0, 4, 0x12, 2, 3, 5, 0x80};
  EXPECT_EQ(decodedWeights({WeightCoding::SparseTable, code, {1}}), (Reals{0, 5, 0, 3}));
  EXPECT_EQ(decodedWeights({WeightCoding::SparseTable, code, {-4, 2}, -1, true}),
            (Reals{0, 8, 0, 4}));
  EXPECT_EQ(decodedWeights({.scales = {7, 8}, .positions = {3, 1}}), (Reals{0, 8, 0, 7}));
}

TEST(MnnWeights, HalvesAndBytesHaveNoHeader) {
  EXPECT_EQ(decodedWeights({WeightCoding::Float16, {0, 0x3c, 0, 0xc0, 0, 0, 0, 0x38}}),
            (Reals{1, -2, 0, 0.5F}));
  EXPECT_EQ(decodedWeights({WeightCoding::Int8, {1, 2, 3, 0xff}, {2}}), (Reals{2, 4, 6, -2}));
  // With no factor, they are asymmetric from -128.
  EXPECT_EQ(decodedWeights({.coding = WeightCoding::Int8,
                            .code = {0x80, 0x81, 0, 1},
                            .scales = {5, 1},
                            .factor = 0}),
            (Reals{5, 6, 133, 134}));
}

TEST(MnnWeights, DamagedCodesAreRefused) {
  const auto refusalOf = [](const Coded& coded) { return refusal([&] { decodedWeights(coded); }); };
  EXPECT_THAT(refusalOf({.code = {1, 4, 0, 3, 1, 2, 3}, .scales = {1}}),
              testing::HasSubstr("cut short"));
  EXPECT_THAT(refusalOf({.code = {1, 4, 0, 3, 1, 2, 3, 0xff}, .scales = {1}}),
              testing::HasSubstr("outside their table"));
  EXPECT_THAT(refusalOf({.code = twoBitCode(), .scales = {1, 1, 1}}),
              testing::HasSubstr("cannot share 3 scales"));
  EXPECT_THAT(refusalOf({.scales = {1}, .positions = {4}}),
              testing::HasSubstr("outside their shape"));
}

TEST(MnnWeights, MayLieInAWeightFile) {
  MnnModel model;
  const int32_t x = model.input(unitImages());
  const auto pieces = model.CreateVector(std::vector<int64_t>{3, 16, 4});
  model.add(stored::OpType::Convolution, {x},
            stored::CreateConvolution(model, addPointwiseWindow(model, 1), 0, 0, 0, 0, pieces));
  const TemporaryFolder folder;
  const std::string bytes = model.bytes();
  const std::string path = folder.write("net.mnn", bytes);
  EXPECT_TRUE(isRefused(bytes, ErrorCode::kUnsupported, "opened by its path"));
  EXPECT_TRUE(
      isRefused(Interpreter::fromFile(path), ErrorCode::kIo, "'net.mnn.weight' is missing"));
  folder.write("net.mnn.weight", "abc" + contentOf(counting({5})));
  EXPECT_EQ(runModel(check(Interpreter::fromFile(path)), model.fed())[0],
            floats({4, 1, 1, 1}, {4, 5, 6, 7}));
}

TEST(MnnInt8, CalibratedTensorsAreRoundedAroundCodedConvolutions) {
  MnnModel model;
  const int32_t x = model.input(floats({3, 1, 1, 1}, {0.3F, 1.1F, 9}));
  const auto coded = addCoded(model, {WeightCoding::Int8, {3}, {1}});
  const int32_t y =
      model.add(stored::OpType::Convolution, {x},
                stored::CreateConvolution(model, addPointwiseWindow(model, 1), 0, 0, coded));
  model.calibrate(x, 0.5F);
  model.calibrate(y, 0.8F, 1, 11);
  // The input becomes 0.5, 1 and 9, and the output ends at (11 - 1) * 0.8.
  EXPECT_TRUE(matches(model.run()[0], floats({3, 1, 1, 1}, {1.6F, 3.2F, 8})));
}

/// Quantises 0.4 and 100 in steps of 0.5 up to 20, convolves, and reads the integers.
template <typename MakeConvolution>
Constant runInt8Convolution(const MakeConvolution& makeConvolution) {
  MnnModel model;
  const int32_t x = model.input(floats({2, 1, 1, 1}, {0.4F, 100}));
  const int32_t steps =
      model.add(stored::OpType::FloatToInt8, {x},
                stored::CreateInt8Parameters(model, 0, 0, 0, model.reals({2}), 0, 0, -20, 20));
  const int32_t sums = model.add(stored::OpType::ConvInt8, {steps}, makeConvolution(model));
  model.add(stored::OpType::Int8ToFloat, {sums},
            stored::CreateInt8Parameters(model, 0, 0, 0, model.reals({1})));
  return model.run()[0];
}

TEST(MnnInt8, ExplicitOperatorsHaveAnOldFormAndANewOne) {
  EXPECT_EQ(runInt8Convolution([&](MnnModel& model) {
              const auto table =
                  stored::CreateInt8Parameters(model, model.CreateVector(std::vector<int8_t>{4}),
                                               model.ints({8}), model.reals({0.25F}));
              return stored::CreateConvolution(model, addPointwiseWindow(model, 1), 0, 0, 0, table);
            }),
            floats({2, 1, 1, 1}, {3, 22}));
  EXPECT_EQ(runInt8Convolution([&](MnnModel& model) {
              return stored::CreateConvolution(
                  model, addPointwiseWindow(model, 1), 0, model.reals({1}),
                  addCoded(model, {WeightCoding::Int8, {2}, {2}}),
                  stored::CreateInt8Parameters(model, 0, 0, 0, 0, 0, 5));
            }),
            floats({2, 1, 1, 1}, {17, 127}));
}

}  // namespace
}  // namespace linnet::test
