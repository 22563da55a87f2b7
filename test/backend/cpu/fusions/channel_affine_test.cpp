#include "support/tabulate.h"

namespace linnet::test {
namespace {

Texts affineOperators(const Dims& dims, const Dims& scale, const Dims& bias,
                      const char* after = "Identity") {
  TestModel model;
  const ValueId product =
      model.add("Mul", {model.constant(randomTensor(scale, 1)), model.input(kFloat32, dims)});
  model.output(
      model.add(after, {model.add("Add", {product, model.constant(randomTensor(bias, 2))})}));
  const Constant input = randomTensor(dims, 3);
  EXPECT_TRUE(matches(model.run({input}, {.threads = 2})[0],
                      model.run({input}, {.optimize = false})[0], 1e-6));
  return model.executedOperators({input});
}

TEST(ChannelAffine, TakesAnyAxisAndLargePlanes) {
  const Texts fused{"ChannelAffine"};
  EXPECT_EQ(affineOperators({2, 5, 7, 7}, {5, 1, 1}, {1, 5, 1, 1}), fused);
  EXPECT_EQ(affineOperators({9, 37}, {37}, {37}), fused);
  EXPECT_EQ(affineOperators({2, 3, 20001}, {3, 1}, {3, 1}), fused);
  EXPECT_EQ(affineOperators({2, 3, 9, 9}, {}, {3, 1, 1}), fused);
}

TEST(ChannelAffine, LeavesOtherBroadcastsAndLongerChains) {
  const auto unfused = testing::Not(testing::Contains("ChannelAffine"));
  EXPECT_THAT(affineOperators({20, 20}, {20, 1}, {20}), unfused);
  EXPECT_THAT(affineOperators({20, 20}, {20, 20}, {20, 20}), unfused);
  EXPECT_THAT(affineOperators({1, 20}, {20, 1}, {20, 1}), unfused);
  EXPECT_THAT(affineOperators({20, 20}, {1, 1, 1}, {20, 1}), unfused);
  EXPECT_THAT(affineOperators({9, 37}, {37}, {37}, "Sin"), unfused);
}

}  // namespace
}  // namespace linnet::test
