#include "support/test_model.h"

namespace linnet::test {
namespace {

class ShapeArithmetic : public testing::Test {
 protected:
  ValueId with(const char* op, ValueId left, const Integers& right) {
    return model_.add(op, {left, model_.integers(right)});
  }

  std::optional<SymbolicShape> elementsOf(ValueId id) const { return model_.value(id).elements; }

  TestModel model_;
  ValueId input_ = model_.input(kFloat32, {-1, 12});
  ValueId shape_ = model_.add("Shape", {input_});
  Dim rows_ = model_.value(input_).shape.value_or(SymbolicShape{0})[0];
};

TEST_F(ShapeArithmetic, KeepsSymbols) {
  const ValueId scaled = with("Div", with("Mul", shape_, {6, 1}), {3});
  const ValueId narrow = model_.cast(with("Add", scaled, {1}), kInt32);
  EXPECT_EQ(elementsOf(model_.cast(narrow, kInt64)), (SymbolicShape{rows_ * 2 + 1, 5}));
  EXPECT_EQ(elementsOf(model_.add("ReduceProd", {shape_})), SymbolicShape{rows_ * 12});
}

TEST_F(ShapeArithmetic, DecidesTheTestThatPyTorchWritesForExpand) {
  const ValueId wanted =
      model_.add("Concat", {shape_, model_.integers({-1})}, {{"axis", int64_t{0}}});
  const ValueId sizes =
      model_.add("Where", {with("Equal", wanted, {-1}), model_.integers({1}), wanted});
  EXPECT_EQ(elementsOf(sizes), (SymbolicShape{rows_, 12, 1}));
}

TEST_F(ShapeArithmetic, ClaimsNothingThatDependsOnTheRun) {
  EXPECT_EQ(elementsOf(with("Equal", shape_, {12})), std::nullopt);
  const ValueId isMinusOne = with("Equal", with("Sub", shape_, {2}), {-1});
  model_.output(isMinusOne);
  EXPECT_EQ(model_.run({randomTensor({1, 12}, 1)})[0], tensor(kBool, {2}, {1, 0}));
}

}  // namespace
}  // namespace linnet::test
