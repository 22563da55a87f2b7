#include "support/tabulate.h"

namespace linnet::test {
namespace {

TEST(QuantizeLinear, RoundsTiesToEvenAndSaturates) {
  const Constant input = floats({6}, {1, 3, -5, 1e30F, -1e30F, 600});
  const auto quantize = [&](DataType type) {
    return runOperator("QuantizeLinear", {input, floats({}, {2}), tensor(type, {}, {1})});
  };
  EXPECT_EQ(quantize(kUInt8), tensor(kUInt8, {6}, {1, 3, 0, 255, 0, 255}));
  EXPECT_EQ(quantize(kInt8), tensor(kInt8, {6}, {1, 3, -1, 127, -128, 127}));
  EXPECT_EQ(quantize(kUInt16), tensor(kUInt16, {6}, {1, 3, 0, 65535, 0, 301}));
  EXPECT_EQ(quantize(kInt16), tensor(kInt16, {6}, {1, 3, -1, 32767, -32768, 301}));
}

TEST(Quantization, FindsEachElementsScaleOnAnyAxisAndInBlocks) {
  const Dims dims{7, 9, 13};
  for (const DataType type : {kInt8, kInt4}) {
    for (const int64_t axis : {0, 1, 2}) {
      for (const int64_t block : {0, 4}) {
        Dims scaleDims{dims[axis]};
        if (block > 0) {
          scaleDims = dims;
          scaleDims[axis] = (dims[axis] + block - 1) / block;
        }
        const Constant scales = randomTensor(scaleDims, 1, 1, 9);
        const Constant exact = tabulate(dims, [&](Dims index) {
          const int64_t level = offsetOf(index, {5, 3, 1}) % 16 - 8;
          index[axis] /= std::max<int64_t>(block, 1);
          return static_cast<double>(level) * at(scales, block > 0 ? index : Dims{index[axis]});
        });
        TestModel model;
        const ValueId input = model.input(kFloat32, dims);
        const ValueId scale = model.input(kFloat32, scaleDims);
        const ValueId levels = model.add(
            "QuantizeLinear", {input, scale},
            {{"axis", axis}, {"block_size", block}, {"output_dtype", static_cast<int64_t>(type)}});
        model.output(model.add("DequantizeLinear", {levels, scale},
                               {{"axis", axis}, {"block_size", block}}));
        EXPECT_TRUE(matches(model.run({exact, scales})[0], exact)) << axis << " " << block;
      }
    }
  }
}

TEST(DequantizeLinear, GivesTheTypeOfItsScale) {
  EXPECT_EQ(runOperator("DequantizeLinear",
                        {tensor(kUInt8, {2, 2}, {0, 10, 255, 20}), tensor(kFloat16, {2}, {0.5, 2}),
                         tensor(kUInt8, {2}, {1, 12})}),
            tensor(kFloat16, {2, 2}, {-0.5, -4, 127, 16}));
}

TEST(DynamicQuantizeLinear, SpansItsInputAndZero) {
  const auto outputs =
      runOperatorWithOutputs(3, "DynamicQuantizeLinear", {floats({3}, {-10, 1, 500})});
  EXPECT_EQ(outputs[0], tensor(kUInt8, {3}, {0, 5, 255}));
  EXPECT_EQ(outputs[1], floats({}, {2}));
  EXPECT_EQ(outputs[2], tensor(kUInt8, {}, {5}));
}

TEST(IntegerProducts, NeverSaturateTheirSums) {
  const Constant left = tensor(kUInt8, {1, 64}, std::vector<double>(64, 255));
  for (const double weight : {127, -128}) {
    EXPECT_EQ(runOperator("MatMulInteger", {left, tensor(kInt8, {64, 1}, std::vector(64, weight))}),
              tensor(kInt32, {1, 1}, {64 * 255 * weight}));
  }
}

TEST(IntegerProducts, AreExactForOneRowByManyPanels) {
  constexpr double kCodes[] = {0, 0, 255, 255, 128, 127, 1, 77, 0, 255, 200};
  const auto codes = [&](const Dims& dims) {
    std::vector<double> values(elementCount(dims));
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = kCodes[index * index / 5 % std::size(kCodes)];
    }
    return tensor(kUInt8, dims, values);
  };
  for (const auto& [depth, columns] :
       {std::pair<int64_t, int64_t>{64, 48}, {37, 1075}, {8197, 32}}) {
    const Constant row = codes({1, depth});
    const Constant weights = codes({depth, columns});
    for (const double weightZero : {128, 9}) {
      std::vector<double> sums(columns);
      for (int64_t index = 0; index < weights.count(); ++index) {
        sums[index % columns] +=
            (row.real(index / columns) - 3) * (weights.real(index) - weightZero);
      }
      TestModel model;
      model.output(
          model.add("MatMulInteger", {model.input(kUInt8, row.dims()), model.constant(weights),
                                      model.constant(tensor(kUInt8, {}, {3})),
                                      model.constant(tensor(kUInt8, {}, {weightZero}))}));
      EXPECT_EQ(model.run({row}, {.threads = 1})[0], tensor(kInt32, {1, columns}, sums)) << depth;
    }
  }
}

TEST(IntegerProducts, TakeEitherSignOfWeightsThatAreKnownOnlyInARun) {
  const auto bytes = [](DataType type, int64_t rows, int64_t columns) {
    std::vector<double> values;
    for (int64_t index = 0; index < rows * columns; ++index) {
      values.push_back(static_cast<double>(index * index * 7 % 256 - (type == kInt8 ? 128 : 0)));
    }
    return tensor(type, {rows, columns}, values);
  };
  for (const DataType type : {kInt8, kUInt8}) {
    for (const int64_t rows : {7, 300}) {
      const Constant left = bytes(kUInt8, rows, 37);
      const Constant right = bytes(type, 37, 43);
      std::vector<double> sums(rows * 43);
      for (int64_t cell = 0; cell < rows * 43; ++cell) {
        for (int64_t step = 0; step < 37; ++step) {
          sums[cell] +=
              (left.real(cell / 43 * 37 + step) - 3) * (right.real(step * 43 + cell % 43) - 5);
        }
      }
      EXPECT_EQ(runOperator("MatMulInteger",
                            {left, right, tensor(kUInt8, {}, {3}), tensor(type, {}, {5})}),
                tensor(kInt32, {rows, 43}, sums));
    }
  }
}

TEST(IntegerProducts, GiveEachGroupOfRunTimeFiltersItsOwnZeroPoints) {
  TestModel model;
  const ValueId input = model.input(kUInt8, {1, 4, 1, 2});
  const ValueId filters = model.input(kUInt8, {4, 2, 1, 1});
  model.output(
      model.add("ConvInteger",
                {input, filters, kNoValue, model.constant(tensor(kUInt8, {4}, {1, 2, 3, 255}))},
                {{"group", int64_t{2}}}));
  EXPECT_EQ(model.run({tensor(kUInt8, {1, 4, 1, 2}, {1, 2, 3, 4, 5, 6, 7, 8}),
                       tensor(kUInt8, {4, 2, 1, 1}, {2, 1, 2, 3, 4, 4, 0, 255})})[0],
            tensor(kInt32, {1, 4, 1, 2}, {1, 2, 3, 4, 12, 14, -1275, -1530}));
}

TEST(IntegerProducts, PadWithTheZeroPointAndRequantize) {
  const auto bytes = [](const Dims& dims, const std::vector<double>& values) {
    return tensor(kUInt8, dims, values);
  };
  const Constant input = bytes({1, 1, 2}, {11, 14});
  const Constant weights = bytes({2, 1, 2}, {3, 4, 0, 9});
  const Constant ten = bytes({}, {10});
  const Constant weightZeros = bytes({2}, {1, 5});
  const Attributes padded{{"pads", Integers{1, 0}}};
  EXPECT_EQ(runOperator("ConvInteger", {input, weights, ten, weightZeros}, padded),
            tensor(kInt32, {1, 2, 2}, {3, 14, 4, 11}));
  EXPECT_EQ(runOperator("QLinearConv",
                        {input, floats({}, {2}), ten, weights, floats({2}, {1, 4}), weightZeros,
                         floats({}, {2}), ten, tensor(kInt32, {2}, {-1, 1})},
                        padded),
            bytes({1, 2, 2}, {12, 23, 30, 58}));
  const Constant half = floats({}, {0.5F});
  EXPECT_EQ(
      runOperator("QLinearMatMul", {input.reshaped({1, 2}), half, ten, weights.reshaped({2, 2}),
                                    half, bytes({}, {1}), half, ten}),
      bytes({1, 2}, {9, 28}));
}

}  // namespace
}  // namespace linnet::test
