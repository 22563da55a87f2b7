#include <gmock/gmock.h>

#include "support/test_model.h"

namespace linnet::test {
namespace {

/// Both operands have at least two axes, and `batch` is their broadcast leading ones.
Constant plainMatMul(const Constant& left, const Constant& right, const Dims& batch) {
  const int leftRank = left.dims().size() - 2;
  const int rightRank = right.dims().size() - 2;
  const int64_t rows = left.dims()[leftRank];
  const int64_t depth = left.dims().back();
  const int64_t columns = right.dims().back();
  std::vector<float> values;
  for (int64_t index = 0; index < elementCount(batch); ++index) {
    const auto matrixOf = [&](const Constant& operand, int rank, int64_t size) {
      const Dims strides = broadcastStrides(operand.dims().slice(0, rank), batch);
      return operand.values<float>().data() + offsetOf(unflatten(index, batch), strides) * size;
    };
    const float* inputs = matrixOf(left, leftRank, rows * depth);
    const float* weights = matrixOf(right, rightRank, depth * columns);
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      double sum = 0;
      for (int64_t step = 0; step < depth; ++step) {
        sum += double{inputs[cell / columns * depth + step]} *
               weights[step * columns + cell % columns];
      }
      values.push_back(static_cast<float>(sum));
    }
  }
  Dims dims = batch;
  dims.pushBack(rows);
  dims.pushBack(columns);
  return floats(dims, values);
}

TEST(MatMul, MatchesThePlainOne) {
  struct Case {
    Dims left;
    Dims right;
    Dims batch{};
  };
  for (const Case& each : std::vector<Case>{{{1, 1}, {1, 1}},
                                            {{1, 300}, {300, 333}},
                                            {{1, 2500}, {2500, 209}},
                                            {{7, 5}, {5, 17}},
                                            {{130, 33}, {33, 65}},
                                            {{9, 2500}, {2500, 70}},
                                            {{600, 8}, {8, 700}},
                                            {{50, 70}, {70, 3}},
                                            {{1000, 3}, {3, 3}},
                                            {{1003, 2}, {2, 1}},
                                            {{1003, 3}, {3, 1}},
                                            {{1003, 4}, {4, 1}},
                                            {{1, 1237}, {1237, 1}},
                                            {{1, 512}, {512, 521}},
                                            {{901, 70}, {70, 1}},
                                            {{41, 2}, {2, 1100}},
                                            {{3, 3}, {3, 2100}},
                                            {{6, 4, 4}, {6, 4, 4}, {6}},
                                            {{3, 0}, {0, 4}},
                                            {{0, 3}, {3, 4}},
                                            {{2, 3, 5, 7}, {7, 9}, {2, 3}},
                                            {{5, 7}, {4, 7, 9}, {4}},
                                            {{2, 1, 13, 6}, {3, 6, 35}, {2, 3}}}) {
    const Constant left = randomTensor(each.left, 1);
    const Constant right = randomTensor(each.right, 2, -0.1F, 0.1F);
    EXPECT_TRUE(matches(runOperator("MatMul", {left, right}), plainMatMul(left, right, each.batch)))
        << concat(each.left, " by ", each.right);
  }
}

TEST(MatMul, IsExactInEveryTypeWhetherOrNotItPacks) {
  // A few rows read a right matrix that is not constant where it lies, if it has whole vectors.
  for (const Dims& sizes : {Dims{1, 1300, 80}, Dims{2, 9, 32}, Dims{2, 1300, 1}, Dims{1, 1300, 1},
                            Dims{2, 9, 37}, Dims{23, 9, 80}}) {
    const auto whole = [](DataType type, const Dims& dims) {
      std::vector<double> values(elementCount(dims));
      for (size_t index = 0; index < values.size(); ++index) {
        values[index] = static_cast<double>(index * index % 13);
      }
      return tensor(type, dims, values);
    };
    const Dims left{2, sizes[0], sizes[1]};
    const Dims right{2, sizes[1], sizes[2]};
    const Constant sums = plainMatMul(whole(kFloat32, left), whole(kFloat32, right), {2});
    for (const DataType type : {kFloat32, kFloat64, kInt32, kUInt64}) {
      EXPECT_TRUE(matches(
          runOperator("MatMul", {whole(type, left), whole(type, right)}),
          tensor(type, sums.dims(), {sums.values<float>().begin(), sums.values<float>().end()}), 0))
          << concat(type, sizes);
    }
  }
}

TEST(MatMul, WorkersPackSmallMatricesAnewInEachRun) {
  for (const auto& [count, rows] : {std::pair<int64_t, int64_t>{1, 700}, {3, 250}, {13, 23}}) {
    TestModel model;
    const Dims left{count, rows, 40};
    const Dims right{count, 40, 75};
    model.output(model.add("MatMul", {model.input(kFloat32, left), model.input(kFloat32, right)}));
    for (const int threads : {1, 2, 5}) {
      Session session = check(model.load().createSession({.threads = threads}));
      for (const uint32_t seed : {1U, 3U}) {
        const std::vector inputs{randomTensor(left, seed), randomTensor(right, seed + 1)};
        EXPECT_TRUE(matches(run(session, inputs)[0], plainMatMul(inputs[0], inputs[1], {count})))
            << concat(left, " on ", threads);
      }
    }
  }
}

TEST(Gemm, ReadsThinOperandsWhereTheyLie) {
  const auto transposed = [](const Constant& matrix) { return runOperator("Transpose", {matrix}); };
  for (const Dims& sizes : {Dims{1, 70, 130}, Dims{1, 601, 70}, Dims{1, 512, 521}, Dims{5, 133, 67},
                            Dims{37, 50, 1}, Dims{3, 3, 90}}) {
    const Constant left = randomTensor({sizes[0], sizes[1]}, 1);
    const Constant right = randomTensor({sizes[1], sizes[2]}, 2, -0.1F, 0.1F);
    for (const int64_t form : {0, 1, 2, 3}) {
      const Constant product = runOperator(
          "Gemm", {form % 2 == 1 ? transposed(left) : left, form > 1 ? transposed(right) : right},
          {{"transA", form % 2}, {"transB", form / 2}});
      EXPECT_TRUE(matches(product, plainMatMul(left, right, {}))) << concat(sizes, " ", form);
    }
  }
}

TEST(MatMul, SumsOfHalfFloatsMayPassTheirRangeOnTheWay) {
  std::vector<double> row(512, 1000);
  std::fill_n(row.begin() + 256, 255, -1000);
  EXPECT_EQ(runOperator("MatMul",
                        {tensor(kFloat16, {1, 512}, row),
                         tensor(kFloat16, {512, 512}, std::vector<double>(size_t{512} * 512, 2))}),
            tensor(kFloat16, {1, 512}, std::vector<double>(512, 4000)));
}

TEST(MatMul, VectorsLoseTheirAxis) {
  for (const DataType type : {kFloat32, kFloat64, kInt32, kInt64}) {
    const Constant vector = tensor(type, {2}, {1, 10});
    const Constant matrices = tensor(type, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
    EXPECT_TRUE(matches(runOperator("MatMul", {vector, vector}), tensor(type, {}, {101})));
    EXPECT_TRUE(
        matches(runOperator("MatMul", {matrices, vector}), tensor(type, {2, 2}, {21, 43, 65, 87})));
    EXPECT_TRUE(
        matches(runOperator("MatMul", {vector, matrices}), tensor(type, {2, 2}, {31, 42, 75, 86})));
  }
}

TEST(Gemm, RefusesAFractionOfIntegersAtLoad) {
  TestModel model;
  const ValueId matrix = model.input(kInt32, {2, 2});
  EXPECT_THAT(refusal([&] {
                model.output(model.add("Gemm", {matrix, matrix}, {{"alpha", 0.5F}}));
                model.load();
              }),
              testing::HasSubstr("whole numbers"));
}

TEST(MatMul, RefusesUnequalDepths) {
  EXPECT_THAT(refusal([] {
                runOperator("MatMul", {randomTensor({2, 3}, 1), randomTensor({4, 5}, 2)});
              }),
              testing::HasSubstr("inner dimensions"));
}

TEST(Gemm, TransposesScalesAndBroadcasts) {
  const Constant left = floats({2, 2}, {1, 2, 3, 4});
  const Constant right = floats({2, 2}, {1, 0, 10, 100});
  const Attributes attributes{
      {"alpha", 2.0F}, {"beta", 0.5F}, {"transA", int64_t{1}}, {"transB", int64_t{1}}};
  EXPECT_TRUE(matches(runOperator("Gemm", {left, right, floats({2}, {2, 4})}, attributes),
                      floats({2, 2}, {3, 622, 5, 842})));
  EXPECT_TRUE(matches(runOperator("Gemm", {left, right, floats({2, 1}, {2, 4})}, attributes),
                      floats({2, 2}, {3, 621, 6, 842})));
  EXPECT_TRUE(
      matches(runOperator("Gemm", {left, right, left}), floats({2, 2}, {22, 202, 46, 404})));
}

}  // namespace
}  // namespace linnet::test
