#include <gmock/gmock.h>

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
    for (const NBitsCase each : {NBitsCase{rows, 96, 70}, NBitsCase{rows, 41, 3, 4, 16},
                                 NBitsCase{rows, 700, 17, 4, 256}, NBitsCase{rows, 75, 33, 8}}) {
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
