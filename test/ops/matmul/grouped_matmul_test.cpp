#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

TEST(GroupedMatMul, MultipliesEachTokenByItsChoices) {
  for (const auto& [tokens, depth, columns, transposed] : std::vector<std::array<int64_t, 4>>{
           {1, 5, 3, 0}, {70, 33, 50, 0}, {41, 20, 17, 1}, {3, 0, 4, 1}}) {
    const Constant input = randomTensor({tokens, depth}, 1);
    const Constant weights =
        randomTensor(transposed != 0 ? Dims{4, columns, depth} : Dims{4, depth, columns}, 2);
    const Constant bias = randomTensor({4, columns}, 3);
    Integers groups(2 * tokens);
    for (int64_t choice = 0; choice < 2 * tokens; ++choice) {
      groups[choice] = choice * choice % 7 % 4;
    }
    const Constant expected =
        tabulate({tokens, 2, columns}, [&, depth = depth, transposed = transposed](const Dims& i) {
          const int64_t group = groups[2 * i[0] + i[1]];
          double sum = at(bias, {group, i[2]});
          for (int64_t step = 0; step < depth; ++step) {
            sum += at(input, {i[0], step}) *
                   at(weights, transposed != 0 ? Dims{group, i[2], step} : Dims{group, step, i[2]});
          }
          return sum;
        });
    EXPECT_TRUE(
        matches(runOperator("GroupedMatMul", {input, weights, int64s({tokens, 2}, groups), bias},
                            {setting("transB", transposed)}),
                expected));
  }
}

TEST(GroupedMatMul, RefusesAGroupThatIsNotThere) {
  for (const int64_t group : {-1, 2}) {
    EXPECT_THAT(refusal([&] {
                  runOperator("GroupedMatMul", {randomTensor({1, 3}, 1), randomTensor({2, 3, 4}, 2),
                                                int64s({1, 1}, {group})});
                }),
                testing::HasSubstr(concat("index ", group)));
  }
}

}  // namespace
}  // namespace linnet::test
