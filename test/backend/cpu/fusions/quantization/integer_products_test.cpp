#include <gmock/gmock.h>

#include "quantized_model.h"

namespace linnet::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

/// The nodes that dynamic quantisation writes for one product.
ValueId addDynamicProduct(QuantizedModel& model, const char* op,
                          const std::vector<ValueId>& quantized, const Constant& weights,
                          const Dims& scales, const Attributes& attributes = {}) {
  const ValueId sums = model.add(op,
                                 {quantized[0], model.constant(weights), quantized[2],
                                  model.constant(randomBytes(weights.type(), scales, 5))},
                                 attributes);
  const ValueId scale =
      model.add("Mul", {quantized[1], model.constant(randomTensor(scales, 6, 0.001F, 0.002F))});
  return model.add("Mul", {model.cast(sums, kFloat32), scale});
}

std::vector<ValueId> quantizeDynamically(QuantizedModel& model, const Dims& dims) {
  return model.addWithOutputs(3, "DynamicQuantizeLinear", {model.feed(dims)});
}

TEST(IntegerProducts, MatMulIntegerNeverSaturates) {
  for (const auto& [weight, sum] : {std::pair{127.0, 2072640.0}, std::pair{-128.0, -2088960.0}}) {
    EXPECT_TRUE(
        matches(runOperator("MatMulInteger", {tensor(kUInt8, {1, 64}, std::vector(64, 255.0)),
                                              tensor(kInt8, {64, 1}, std::vector(64, weight))}),
                tensor(kInt32, {1, 1}, {sum})));
  }
}

TEST(IntegerProducts, MatMulIntegerIsExactForEverySignAndShape) {
  for (const DataType left : {kUInt8, kInt8}) {
    for (const DataType right : {kUInt8, kInt8}) {
      for (const Dims& sizes :
           {Dims{1, 37, 5}, Dims{53, 70, 131}, Dims{150, 8, 17}, Dims{3, 0, 4}}) {
        QuantizedModel model;
        const ValueId sums =
            model.add("MatMulInteger", {model.feed(randomBytes(left, {sizes[0], sizes[1]}, 1)),
                                        model.constant(randomBytes(right, {sizes[1], sizes[2]}, 2)),
                                        model.feed(randomBytes(left, {}, 3)),
                                        model.constant(randomBytes(right, {sizes[2]}, 4))});
        EXPECT_THAT(model.compare(sums), Contains("QuantizedMatMul"));
      }
    }
  }
}

TEST(IntegerProducts, TakeZeroPointsAndColumnsThatAreKnownOnlyInARun) {
  for (const DataType type : {kUInt8, kInt8}) {
    for (const Dims& zeroPoints : {Dims{}, Dims{21}}) {
      TestModel model;
      model.output(model.add("MatMulInteger",
                             {model.input(kUInt8, {-1, 1, -1, 40}), model.input(type, {-1, 40, -1}),
                              model.input(kUInt8, {}), model.input(type, zeroPoints)}));
      const std::vector inputs{randomBytes(kUInt8, {2, 1, 9, 40}, 1),
                               randomBytes(type, {3, 40, 21}, 2), randomBytes(kUInt8, {}, 3),
                               randomBytes(type, zeroPoints, 4)};
      EXPECT_THAT(model.executedOperators(inputs), Contains("QuantizedMatMul"));
      EXPECT_EQ(model.run(inputs), model.run(inputs, {.optimize = false}));
    }
  }
}

TEST(IntegerProducts, DynamicQuantizationBecomesOneOperator) {
  QuantizedModel model;
  const ValueId product =
      addDynamicProduct(model, "MatMulInteger", quantizeDynamically(model, {2, 9, 40}),
                        randomBytes(kInt8, {40, 70}, 1), {70});
  const ValueId biased = model.add("Add", {model.constant(randomTensor({70}, 2)), product});
  EXPECT_THAT(model.compare(model.add("Gelu", {biased}), 1e-6), ElementsAre("QuantizedMatMul"));
}

TEST(IntegerProducts, ProductsShareOneDynamicQuantization) {
  QuantizedModel model;
  const std::vector<ValueId> quantized = quantizeDynamically(model, {9, 40});
  const ValueId first =
      addDynamicProduct(model, "MatMulInteger", quantized, randomBytes(kInt8, {40, 7}, 1), {7});
  const ValueId second =
      addDynamicProduct(model, "MatMulInteger", quantized, randomBytes(kUInt8, {40, 7}, 2), {});
  EXPECT_THAT(model.compare(model.add("Add", {first, second}), 1e-6),
              ElementsAre("DynamicQuantizeBytes", "QuantizedMatMul", "QuantizedMatMul"));
}

TEST(IntegerProducts, SiblingsOfUnequalWidthsAreOneNode) {
  for (const int64_t rows : {1, 9, 150}) {
    QuantizedModel model;
    const std::vector<ValueId> quantized = quantizeDynamically(model, {rows, 42});
    std::vector<ValueId> products;
    for (const int64_t columns : {70, 3, 33}) {
      products.push_back(addDynamicProduct(model, "MatMulInteger", quantized,
                                           randomBytes(kInt8, {42, columns}, 1), {columns}));
    }
    EXPECT_THAT(model.compare(model.add("Concat", products, {{"axis", int64_t{1}}}), 1e-6),
                Contains("SiblingMatMuls").Times(1));
  }
}

TEST(IntegerProducts, DynamicConvolutions) {
  for (const int64_t groups : {1, 2, 6}) {
    QuantizedModel model;
    const ValueId result =
        addDynamicProduct(model, "ConvInteger", quantizeDynamically(model, {2, 6, 5, 7}),
                          randomBytes(kUInt8, {6, 6 / groups, 3, 3}, 1), {},
                          {{"group", groups}, {"pads", Integers{1, 1, 1, 1}}});
    EXPECT_THAT(model.compare(result, 1e-6), Contains("QuantizedConv").Times(groups == 6 ? 0 : 1));
  }
}

}  // namespace
}  // namespace linnet::test
