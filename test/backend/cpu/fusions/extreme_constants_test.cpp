/// Constants at the ends of the float range keep their meaning beside a product.
#include <gmock/gmock.h>

#include <cmath>

#include "support/test_model.h"

namespace linnet::test {
namespace {

enum class ProductForm { kMatMul, kTransposed, kConv, kDepthwise };

constexpr ProductForm kProductForms[] = {ProductForm::kMatMul, ProductForm::kTransposed,
                                         ProductForm::kConv, ProductForm::kDepthwise};

/// Multiplies two channels by 1 and by `weight`.
class DiagonalProduct : public TestModel {
 public:
  DiagonalProduct(ProductForm form, float weight)
      : dims_(form >= ProductForm::kConv ? Dims{1, 2, 1, 1} : Dims{1, 2}) {
    const ValueId x = input(kFloat32, dims_);
    const std::vector<float> diagonal{1, 0, 0, weight};
    if (form == ProductForm::kDepthwise) {
      result_ =
          add("Conv", {x, constant(floats({2, 1, 1, 1}, {1, weight}))}, {{"group", int64_t{2}}});
    } else if (form == ProductForm::kConv) {
      result_ = add("Conv", {x, constant(floats({2, 2, 1, 1}, diagonal))});
    } else {
      result_ = add("Gemm", {x, constant(floats({2, 2}, diagonal))},
                    {{"transB", int64_t{form == ProductForm::kTransposed ? 1 : 0}}});
    }
  }

  /// The operand is for the second channel alone.
  DiagonalProduct& then(std::string_view op, float operand) {
    const float neutral = op == "Add" ? 0 : 1;
    result_ = add(op, {result_, constant(op == "Max" ? floats({}, {operand})
                                                     : floats(dims_, {neutral, operand}))});
    return *this;
  }

  /// The second channel's result.
  float of(float x) {
    output(result_);
    return run({floats(dims_, {1, x})})[0].values<float>()[1];
  }

  Texts operators() const { return executedOperators({floats(dims_, {1, 1})}); }

 private:
  Dims dims_;
  ValueId result_;
};

TEST(Scales, AreMergedIntoOrdinaryWeights) {
  for (const ProductForm form : kProductForms) {
    DiagonalProduct model(form, 1e-10F);
    EXPECT_FLOAT_EQ(model.then("Mul", 1e20F).of(3), 3e10F);
    EXPECT_THAT(model.operators(), testing::Not(testing::Contains("Mul")));
  }
}

TEST(Scales, StayApartWhereTheyWouldOverflowOrVanish) {
  for (const ProductForm form : kProductForms) {
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1e30F).then("Mul", 1e20F).of(1e-30F), 1e20F);
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1e-30F).then("Mul", 1e-20F).of(1e30F), 1e-20F);
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1e-30F).then("Div", 1e20F).of(1e30F), 1e-20F);
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1).then("Div", 2e38F).of(1e38F), 0.5F);
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1).then("Mul", 1e25F).then("Mul", 1e25F).of(1e-30F),
                    1e20F);
    EXPECT_EQ(DiagonalProduct(form, 1).then("Add", -0x1p100F).then("Mul", 0x1p100F).of(0x1p100F),
              0);
    EXPECT_FLOAT_EQ(DiagonalProduct(form, 1).then("Add", 3e38F).then("Add", 3e38F).of(-3e38F),
                    3e38F);
  }
}

TEST(Scales, StayApartFromTheScalesOfBlocksLikewise) {
  TestModel model;
  const ValueId product =
      model.add("com.microsoft.MatMulNBits",
                {model.input(kFloat32, {4, 1}),
                 model.constant(tensor(kUInt8, {1, 1, 8}, std::vector<double>(8, 9))),
                 model.constant(floats({1}, {1e-30F}))},
                {{"K", int64_t{1}}, {"N", int64_t{1}}, {"block_size", int64_t{16}}});
  model.output(model.add("Mul", {product, model.scalar(kFloat32, 1e-20)}));
  EXPECT_FLOAT_EQ(model.run({floats({4, 1}, {1e30F, 0, 0, 0})})[0].values<float>()[0], 1e-20F);
}

TEST(Denormals, PassThroughAPoolWhoseMeanIsTaken) {
  TestModel model;
  const ValueId pooled = model.add("MaxPool", {model.input(kFloat32, {1, 2, 1, 2})},
                                   {{"kernel_shape", Integers{1, 2}}});
  model.output(model.add("GlobalAveragePool", {pooled}));
  EXPECT_EQ(model.run({floats({1, 2, 1, 2}, {0, 1e-40F, 1e-39F, 0})})[0],
            floats({1, 2, 1, 1}, {1e-40F, 1e-39F}));
}

TEST(Gates, DoNotOverflowOrVanishInTheWeights) {
  for (const float extreme : {1e25F, 1e-25F}) {
    TestModel model;
    const Dims dims{1, 2, 8, 8};
    const ValueId weights = model.constant(floats({2, 2, 1, 1}, {extreme, 0, 0, 1}));
    const ValueId identity = model.constant(floats({2, 2, 1, 1}, {1, 0, 0, 1}));
    const ValueId pixels = model.add("Conv", {model.input(kFloat32, dims), identity});
    const ValueId gate = model.add("Conv", {model.input(kFloat32, {1, 2, 1, 1}), identity});
    model.output(model.add("Conv", {model.add("Mul", {pixels, gate}), weights}));
    const Constant result = model.run({floats(dims, std::vector<float>(128, 1 / extreme)),
                                       floats({1, 2, 1, 1}, {extreme, 1})})[0];
    EXPECT_FLOAT_EQ(result.values<float>()[0], extreme);
  }
}

TEST(Denormals, KeepTheirValueAsAFloorAfterAProduct) {
  for (const ProductForm form : kProductForms) {
    for (const char* op : {"Add", "Max"}) {
      EXPECT_EQ(DiagonalProduct(form, 2).then(op, 1e-40F).of(0), 1e-40F) << op;
    }
    EXPECT_EQ(DiagonalProduct(form, 1).then("Mul", 1e-40F).of(1), 1e-40F);
  }
}

TEST(Denormals, KeepTheirValueAsAFloorThatComesWithTheRun) {
  for (const Dims& dims : {Dims{2, 2}, Dims{1, 2, 2, 1}}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, dims);
    const ValueId product =
        dims.size() == 2 ? model.add("MatMul", {x, model.constant(randomTensor({2, 2}, 1))})
                         : model.add("Conv", {x, model.constant(randomTensor({2, 2, 1, 1}, 1))});
    const ValueId sum = model.add("Add", {product, model.input(kFloat32, dims)});
    model.output(model.add("Log", {model.add("Relu", {sum})}));
    const auto filled = [&](float value) { return floats(dims, std::vector<float>(4, value)); };
    EXPECT_TRUE(matches(model.run({filled(0), filled(1e-40F)})[0], filled(std::log(1e-40F))));
  }
}

TEST(Denormals, AreFlushedOnlyWithinProductsAndOnEveryThread) {
  TestModel model;
  const Dims dims{512, 256};
  const ValueId x = model.input(kFloat32, dims);
  const ValueId product = model.add("MatMul", {x, model.constant(randomTensor({256, 256}, 1))});
  model.output(product);
  model.output(model.add("Log", {model.add("Max", {product, x})}));
  const size_t count = elementCount(dims);
  const std::vector<Constant> results =
      model.run({floats(dims, std::vector<float>(count, 1e-39F))}, {.threads = 3});
  EXPECT_TRUE(matches(results[0], floats(dims, std::vector<float>(count, 0)), 0));
  EXPECT_TRUE(matches(results[1], floats(dims, std::vector<float>(count, std::log(1e-39F)))));
}

}  // namespace
}  // namespace linnet::test
