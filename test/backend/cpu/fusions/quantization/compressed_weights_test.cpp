#include <gmock/gmock.h>

#include <cmath>

#include "base/arithmetic.h"
#include "quantized_model.h"

namespace linnet::test {
namespace {

using testing::ElementsAre;

struct NBitsCase {
  int64_t rows = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t blockSize = 32;
  int64_t accuracy = 0;
};

ValueId addNBits(QuantizedModel& model, ValueId input, const NBitsCase& each, bool hasZeroPoints) {
  const int64_t blocks = ceilDivide(each.depth, each.blockSize);
  const float step = 0.1F / static_cast<float>(1 << each.bits);
  return model.add(
      "com.microsoft.MatMulNBits",
      {input,
       model.constant(
           randomBytes(kUInt8, {each.columns, blocks, each.blockSize * each.bits / 8}, 1)),
       model.constant(randomTensor({each.columns * blocks}, 2, -step, step)),
       hasZeroPoints ? model.constant(randomBytes(
                           kUInt8, {each.columns, ceilDivide(blocks * each.bits, 8)}, 3))
                     : kNoValue,
       kNoValue, model.constant(randomTensor({each.columns}, 4))},
      {{"K", each.depth},
       {"N", each.columns},
       {"bits", each.bits},
       {"block_size", each.blockSize},
       {"accuracy_level", each.accuracy}});
}

TEST(CompressedWeights, MatMulNBitsEqualsItsExpandedForm) {
  for (const int64_t rows : {1, 2, 7}) {
    for (const NBitsCase each :
         {NBitsCase{rows, 96, 70}, NBitsCase{rows, 41, 3, 4, 16}, NBitsCase{rows, 700, 17, 4, 256},
          NBitsCase{rows, 75, 33, 8}, NBitsCase{rows, 160, 9, 4, 128}}) {
      QuantizedModel model;
      const ValueId product =
          addNBits(model, model.feed({rows, each.depth}), each, each.columns != 17);
      const ValueId scaled =
          model.add("Mul", {product, model.constant(randomTensor({each.columns}, 5))});
      const ValueId result =
          model.add("Relu", {model.add("Add", {scaled, model.feed({rows, each.columns})})});
      EXPECT_THAT(model.compare(result, 1e-5), ElementsAre("BlockMatMul"));
    }
  }
}

TEST(CompressedWeights, SiblingsOfUnequalWidthsAreOneNode) {
  for (const int64_t rows : {1, 7, 300}) {
    for (const int64_t accuracy : {0, 4}) {
      const auto siblings = [&](QuantizedModel& model, const std::vector<int64_t>& widths) {
        const ValueId input = model.feed(randomTensor({rows, 96}, 1));
        for (const int64_t columns : widths) {
          model.output(addNBits(model, input, {rows, 96, columns, 4, 32, accuracy}, columns != 5));
        }
        return model.run({randomTensor({rows, 96}, 1)}, {.threads = 3});
      };
      const std::vector<int64_t> widths{70, 5, 33};
      QuantizedModel merged;
      const std::vector<Constant> results = siblings(merged, widths);
      EXPECT_THAT(merged.executedOperators({randomTensor({rows, 96}, 1)}),
                  ElementsAre("SiblingMatMuls"));
      for (size_t index = 0; index < widths.size(); ++index) {
        QuantizedModel alone;
        EXPECT_TRUE(matches(results[index], siblings(alone, {widths[index]})[0], 0));
      }
    }
  }
}

/// One row of 32 equal values, by a column of weights of 15 and one of -15.
Constant productOfExtremes(float value, float scale) {
  std::vector<double> weights(32, 0);
  std::fill_n(weights.begin(), 16, 0xFF);
  TestModel model;
  model.output(model.add(
      "com.microsoft.MatMulNBits",
      {model.input(kFloat32, {1, 32}), model.constant(tensor(kUInt8, {2, 1, 16}, weights)),
       model.constant(floats({2}, {scale, scale})),
       model.constant(tensor(kUInt8, {2, 1}, {0, 15}))},
      {{"K", int64_t{32}}, {"N", int64_t{2}}, {"bits", int64_t{4}}, {"block_size", int64_t{32}}}));
  return model.run({floats({1, 32}, std::vector<float>(32, value))})[0];
}

TEST(CompressedWeights, OneRowKeepsItsPrecisionAtAnySize) {
  // The largest run, either way, and runs whose lower digits are all -128 or all 127.
  for (const float value : {0.0F, 1 - 0x1p-24F, -1 + 0x1p-24F, 0x2F7F80p-22F, 0x307F7Fp-22F}) {
    for (const float size : {0x1p-100F, 1.0F, 0x1p100F}) {
      EXPECT_TRUE(matches(productOfExtremes(value * size, 1 / size),
                          floats({1, 2}, {480 * value, -480 * value}), 3e-7))
          << value << " times " << size;
    }
  }
}

TEST(CompressedWeights, OneRowThatIsNotFiniteGivesNoFiniteSum) {
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    const Constant sums = productOfExtremes(value, 1);
    EXPECT_FALSE(std::isfinite(sums.real(0)) || std::isfinite(sums.real(1))) << value;
  }
}

/// Whole numbers with 127 in every run are rounded without error.
TEST(CompressedWeights, AccuracyLevelFourIsExactOnInputsThatFitBytes) {
  for (const NBitsCase each : {NBitsCase{1, 64, 5, 4, 32, 4}, NBitsCase{59, 160, 49, 4, 64, 4},
                               NBitsCase{300, 32, 16, 4, 32, 4}}) {
    const Constant bytes = randomBytes(kInt8, {each.rows, each.depth}, 6);
    std::vector<float> values(bytes.count());
    for (int64_t index = 0; index < bytes.count(); ++index) {
      values[index] = static_cast<float>(
                          index % 32 == 3 ? -127 : std::max<int64_t>(bytes.integer(index), -127)) /
                      64;
    }
    QuantizedModel model;
    EXPECT_THAT(
        model.compare(addNBits(model, model.feed(floats(bytes.dims(), values)), each, true), 1e-5),
        ElementsAre("BlockMatMul"));
  }
}

TEST(CompressedWeights, ALookupReadsTheTableThatTheOutputLayerHasPacked) {
  constexpr int64_t kWords = 75;
  for (const bool hasZeroPoints : {false, true}) {
    TestModel model;
    const Constant codes = randomBytes(kUInt8, {kWords, 3, 16}, 1);
    const ValueId scales = model.constant(randomTensor({kWords, 3}, 2));
    const ValueId zeroPoints =
        hasZeroPoints ? model.constant(randomBytes(kUInt8, {kWords, 2}, 3)) : kNoValue;
    const ValueId rows = model.add("com.microsoft.GatherBlockQuantized",
                                   {model.constant(codes.reshaped({kWords, 48})),
                                    model.input(kInt64, {-1}), scales, zeroPoints},
                                   {{"block_size", int64_t{32}}});
    model.output(rows);
    model.output(model.add("com.microsoft.MatMulNBits",
                           {rows, model.constant(codes), scales, zeroPoints},
                           {{"K", int64_t{96}},
                            {"N", kWords},
                            {"block_size", int64_t{32}},
                            {"accuracy_level", int64_t{4}}}));
    const Constant words = int64s({6}, {0, 40, kWords - 1, -kWords, kWords, -kWords - 1});
    EXPECT_THAT(model.executedOperators({words}), ElementsAre("PackedGather", "BlockMatMul"));
    EXPECT_TRUE(matches(model.run({words})[0], model.run({words}, {.optimize = false})[0], 0));
    Session session = check(model.load().createSession());
    run(session, {words});
    EXPECT_LT(session.runtime().memoryUse().weights, 2 * codes.count());
  }
}

TEST(CompressedWeights, ScalesThatFitSixteenBitsArePackedInThem) {
  const Constant input = randomTensor({1, 256}, 1);
  const auto runWith = [&](float lastScale) {
    std::vector<float> scales(size_t{64} * 8);
    for (size_t index = 0; index < scales.size(); ++index) {
      scales[index] = std::ldexp(static_cast<float>(index % 200) - 90, index % 3 == 0 ? -24 : -9);
    }
    scales.back() = lastScale;
    TestModel model;
    model.output(model.add(
        "com.microsoft.MatMulNBits",
        {model.input(kFloat32, {1, 256}), model.constant(randomBytes(kUInt8, {64, 8, 16}, 2)),
         model.constant(floats({64, 8}, scales))},
        {{"K", int64_t{256}},
         {"N", int64_t{64}},
         {"accuracy_level", int64_t{4}},
         {"bits", int64_t{4}},
         {"block_size", int64_t{32}}}));
    Session session = check(model.load().createSession({.threads = 1}));
    const Constant result = run(session, {input})[0];
    const std::span<const float> others = result.values<float>().first(63);
    return std::pair(std::vector(others.begin(), others.end()), session.memory().weights);
  };
  const auto [narrow, narrowBytes] = runWith(0.125F);
  const auto [wide, wideBytes] = runWith(0.1F);
  EXPECT_EQ(narrow, wide);
  EXPECT_EQ(wideBytes - narrowBytes, 64 * 8 * 2);
}

TEST(CompressedWeights, DequantizedWeightsStayCompressed) {
  for (const DataType type : {kInt4, kUInt4, kInt8, kUInt8}) {
    for (const int64_t blockSize : {0, 24}) {
      for (const int64_t transposed : {0, 1}) {
        SCOPED_TRACE(concat(type, " in blocks of ", blockSize, " transposed ", transposed));
        const auto matrix = [&](int64_t depth) {
          return transposed == 1 ? Dims{19, depth} : Dims{depth, 19};
        };
        const Dims scales = blockSize > 0 ? matrix(3) : Dims{19};
        QuantizedModel model;
        const ValueId weights = model.add(
            "DequantizeLinear",
            {model.constant(randomBytes(type, matrix(61), 1)),
             model.constant(randomTensor(scales, 2, 0, 0.01F)),
             transposed == 1 ? model.constant(randomBytes(type, scales, 3)) : kNoValue},
            {{"axis", blockSize > 0 ? transposed : 1 - transposed}, {"block_size", blockSize}});
        const ValueId result = model.add(
            "Gemm",
            {model.feed({1 + 4 * transposed, 61}), weights, model.constant(randomTensor({19}, 4))},
            {{"transB", transposed}});
        EXPECT_THAT(model.compare(result, 2e-5), ElementsAre("BlockMatMul"));
      }
    }
  }
}

}  // namespace
}  // namespace linnet::test
