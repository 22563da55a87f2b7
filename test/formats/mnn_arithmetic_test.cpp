#include <cmath>

#include "mnn_builder.h"

namespace linnet::test {
namespace {

using stored::BinaryKind;
using stored::UnaryKind;

Constant runBinary(BinaryKind kind, const Constant& left, const Constant& right) {
  return runMnn(stored::OpType::BinaryOp, {left, right},
                [&](MnnModel& model) { return stored::CreateBinary(model, kind); });
}

TEST(MnnArithmetic, BinaryOperationsOnFloats) {
  const auto expect = [](BinaryKind kind, const Reals& expected) {
    EXPECT_TRUE(
        matches(runBinary(kind, floats({2}, {-7, 0}), floats({2}, {2, -1})), floats({2}, expected)))
        << EnumNameBinaryKind(kind);
  };
  expect(BinaryKind::RealDiv, {-3.5F, 0});
  expect(BinaryKind::FloorDiv, {-4, 0});
  expect(BinaryKind::Mod, {-1, 0});
  expect(BinaryKind::FloorMod, {1, 0});
  expect(BinaryKind::SquaredDifference, {81, 1});
  expect(BinaryKind::Atan2, {std::atan2(-7.0F, 2.0F), std::atan2(0.0F, -1.0F)});
  expect(BinaryKind::MulSilu, {-14 / (1 + std::exp(-2.0F)), 0});
}

TEST(MnnArithmetic, BinaryOperationsOnIntegers) {
  const auto expect = [](BinaryKind kind, const std::vector<int32_t>& expected) {
    EXPECT_EQ(runBinary(kind, int32s({2}, {-7, 0}), int32s({}, {2})), int32s({2}, expected))
        << EnumNameBinaryKind(kind);
  };
  expect(BinaryKind::RealDiv, {-3, 0});
  expect(BinaryKind::FloorDiv, {-4, 0});
  expect(BinaryKind::Mod, {1, 0});
  expect(BinaryKind::FloorMod, {-1, 0});
  expect(BinaryKind::Less, {1, 1});
  expect(BinaryKind::NotEqual, {1, 1});
  expect(BinaryKind::Xor, {0, 1});
}

Constant runUnary(UnaryKind kind, const Reals& values) {
  return runMnn(stored::OpType::UnaryOp, {floats({std::ssize(values)}, values)},
                [&](MnnModel& model) { return stored::CreateUnary(model, kind); });
}

TEST(MnnArithmetic, UnaryOperations) {
  const auto expect = [](UnaryKind kind, double expected) {
    EXPECT_TRUE(matches(runUnary(kind, {2}), tensor(kFloat32, {1}, {expected})))
        << EnumNameUnaryKind(kind);
  };
  expect(UnaryKind::Square, 4);
  expect(UnaryKind::Rsqrt, std::sqrt(0.5));
  expect(UnaryKind::Log1p, std::log1p(2));
  expect(UnaryKind::Expm1, std::expm1(2));
  expect(UnaryKind::Erfc, std::erfc(2));
  expect(UnaryKind::Silu, 2 / (1 + std::exp(-2)));
  expect(UnaryKind::Gelu, 1 + std::erf(std::sqrt(2)));
  expect(UnaryKind::TanhGelu, 1.9545977);
  EXPECT_TRUE(
      matches(runUnary(UnaryKind::Round, {0.5F, -2.5F, 0.49999997F}), floats({3}, {1, -3, 0})));
}

TEST(MnnArithmetic, EveryUnaryOperationButOneHasAnOperator) {
  for (const UnaryKind kind : stored::EnumValuesUnaryKind()) {
    EXPECT_EQ(refusal([&] { runUnary(kind, {1}); }).empty(), kind != UnaryKind::ErfInverse)
        << EnumNameUnaryKind(kind);
  }
}

TEST(MnnArithmetic, ElementwiseLayers) {
  const Constant x = floats({1, 2, 2}, {-1, -2, -3, 4});
  EXPECT_EQ(runMnn(stored::OpType::Eltwise, {x, x, x},
                   [&](MnnModel& model) {
                     return stored::CreateEltwise(model, stored::EltwiseKind::Difference);
                   }),
            floats({1, 2, 2}, {1, 2, 3, -4}));
  EXPECT_EQ(runMnn(stored::OpType::ReLU, {x},
                   [&](MnnModel& model) { return stored::CreateRelu(model, 2); }),
            floats({1, 2, 2}, {-2, -4, -6, 4}));
  EXPECT_EQ(runMnn(stored::OpType::PReLU, {x},
                   [&](MnnModel& model) {
                     return stored::CreatePRelu(model, 2, model.reals({2, 3}));
                   }),
            floats({1, 2, 2}, {-2, -4, -9, 4}));
  EXPECT_EQ(runMnn(
                stored::OpType::Scale, {x},
                [&](MnnModel& model) {
                  return stored::CreateScale(model, 2, model.reals({2, 3}), model.reals({0, 1}));
                },
                stored::Layout::Nhwc),
            floats({1, 2, 2}, {-2, -5, -6, 13}));
  EXPECT_EQ(
      runMnn(stored::OpType::Cast, {floats({2}, {0, -0.5F})},
             [&](MnnModel& model) { return stored::CreateCast(model, stored::ElementType::Bool); }),
      int32s({2}, {0, 1}));
  EXPECT_EQ(runMnn(stored::OpType::Select, {int32s({2}, {7, 0}), counting({2}), floats({}, {9})},
                   [&](MnnModel& model) { return stored::CreateAxis(model); }),
            floats({2}, {0, 9}));
}

TEST(MnnArithmetic, Normalizations) {
  const auto layerNorm = [](const Constant& x, int32_t groups, bool rootMeanSquare) {
    return runMnn(stored::OpType::LayerNorm, {x}, [&](MnnModel& model) {
      return stored::CreateLayerNorm(model, model.ints({-1}), 0, model.reals({1, 2}),
                                     model.reals({0, 10}), groups, 0, rootMeanSquare);
    });
  };
  EXPECT_TRUE(matches(layerNorm(floats({1, 2}, {3, 7}), 1, false), floats({1, 2}, {-1, 12})));
  EXPECT_TRUE(matches(layerNorm(floats({1, 2}, {1, 7}), 1, true), floats({1, 2}, {0.2F, 12.8F})));
  EXPECT_TRUE(
      matches(layerNorm(floats({1, 4}, {3, 7, 9, 1}), 2, false), floats({1, 4}, {-1, 12, 1, 8})));
  EXPECT_TRUE(matches(runMnn(stored::OpType::BatchNorm, {floats({1, 1, 1}, {7})},
                             [&](MnnModel& model) {
                               return stored::CreateBatchNorm(model, 1, model.reals({5}),
                                                              model.reals({1}), model.reals({3}),
                                                              model.reals({100}), 1);
                             }),
                      floats({1, 1, 1}, {115})));
}

TEST(MnnArithmetic, Products) {
  const Constant x = counting({2, 2});
  EXPECT_EQ(runMnn(stored::OpType::MatMul, {x, x, floats({2}, {0, 100})},
                   [&](MnnModel& model) { return stored::CreateMatMul(model, false, true); }),
            floats({2, 2}, {1, 103, 3, 113}));
  EXPECT_EQ(runMnn(stored::OpType::BatchMatMul, {x, x},
                   [&](MnnModel& model) { return stored::CreateBatchMatMul(model, true); }),
            floats({2, 2}, {4, 6, 6, 10}));
  EXPECT_EQ(runMnn(stored::OpType::InnerProduct, {counting({1, 1, 2})},
                   [&](MnnModel& model) {
                     return stored::CreateInnerProduct(model, 2, model.reals({1, 2, 3, 4}),
                                                       model.reals({0, 10}));
                   }),
            floats({1, 2, 1}, {2, 14}));
}

TEST(MnnArithmetic, Reductions) {
  const Constant x = floats({1, 3, 1}, {4, 9, 5});
  EXPECT_EQ(runMnn(stored::OpType::Reduction, {x},
                   [&](MnnModel& model) {
                     return stored::CreateReduction(model, stored::ReductionKind::Sum);
                   }),
            floats({}, {18}));
  EXPECT_EQ(runMnn(stored::OpType::Reduction, {int32s({2, 2}, {3, 0, -1, 2})},
                   [&](MnnModel& model) {
                     return stored::CreateReduction(model, stored::ReductionKind::All,
                                                    model.ints({1}), true);
                   }),
            int32s({2, 1}, {0, 1}));
  EXPECT_EQ(runMnn(stored::OpType::ArgMin, {x},
                   [&](MnnModel& model) { return stored::CreateArgMax(model, 0, 0, 1); }),
            int32s({1, 1}, {0}));
  EXPECT_EQ(runMnn(
                stored::OpType::ArgMax, {x},
                [&](MnnModel& model) { return stored::CreateArgMax(model, 1, 2); },
                stored::Layout::Packed),
            floats({1, 4, 1}, {1, 2, 9, 5}));
  MnnModel model;
  model.add(stored::OpType::TopKV2, {model.input(x), model.integers({2}), model.integers({1})}, 2);
  EXPECT_EQ(model.run(), (std::vector{floats({1, 2, 1}, {9, 5}), int32s({1, 2, 1}, {1, 2})}));
}

}  // namespace
}  // namespace linnet::test
