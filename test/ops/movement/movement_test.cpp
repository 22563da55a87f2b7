#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

/// One type of each size, as elements are moved by size.
constexpr DataType kTypes[] = {kUInt8, kInt16, kFloat32, kInt64};

/// The tensor whose element at each index is `valueAt(index)`.
template <typename ValueAt>
Constant tabulated(DataType type, const Dims& dims, const ValueAt& valueAt) {
  std::vector<double> values;
  for (int64_t flat = 0; flat < elementCount(dims); ++flat) {
    values.push_back(valueAt(unflatten(flat, dims)));
  }
  return tensor(type, dims, values);
}

Constant numbered(DataType type, const Dims& dims) {
  return tabulated(type, dims, [&](const Dims& index) {
    return static_cast<double>(offsetOf(index, denseStrides(dims)) % 251);
  });
}

double at(const Constant& tensor, const Dims& index) {
  return tensor.real(offsetOf(index, denseStrides(tensor.dims())));
}

TEST(Transpose, TakesEveryOrderOfFourAxes) {
  Integers order{0, 1, 2, 3};
  size_t turn = 0;
  do {
    const Constant x = numbered(kTypes[turn++ % 4], {2, 19, 1, 35});
    Dims dims;
    for (const int64_t axis : order) {
      dims.pushBack(x.dims()[axis]);
    }
    EXPECT_EQ(runOperator("Transpose", {x}, {{"perm", order}}),
              tabulated(x.type(), dims, [&](const Dims& index) {
                Dims source = index;
                for (int axis = 0; axis < 4; ++axis) {
                  source[order[axis]] = index[axis];
                }
                return at(x, source);
              }));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Slice, ClampsItsEndsInEitherDirection) {
  const Constant x = int64s({5}, {0, 1, 2, 3, 4});
  const auto slice = [&](int64_t start, int64_t end, int64_t step) {
    const Constant result = runOperator(
        "Slice", {x, int64s({1}, {start}), int64s({1}, {end}), std::nullopt, int64s({1}, {step})});
    return std::vector(result.values<int64_t>().begin(), result.values<int64_t>().end());
  };
  EXPECT_EQ(slice(INT64_MIN, INT64_MAX, 2), Integers({0, 2, 4}));
  EXPECT_EQ(slice(INT64_MAX, INT64_MIN, -3), Integers({4, 1}));
  EXPECT_EQ(slice(-2, 0, -1), Integers({3, 2, 1}));
  EXPECT_EQ(slice(1, 4, INT64_MAX), Integers({1}));
  EXPECT_EQ(slice(3, 0, INT64_MIN), Integers({3}));
  EXPECT_EQ(slice(4, 2, 1), Integers());
  EXPECT_THAT(refusal([&] { slice(0, 1, 0); }), HasSubstr("step"));
}

TEST(Pad, FillsOrCutsInEachMode) {
  for (const DataType type : kTypes) {
    const auto pad = [&](const std::string& mode, int64_t before, int64_t after) {
      return runOperator("Pad", {tensor(type, {3}, {1, 2, 3}), int64s({2}, {before, after})},
                         {{"mode", mode}});
    };
    EXPECT_EQ(pad("constant", 2, -1), tensor(type, {4}, {0, 0, 1, 2}));
    EXPECT_EQ(pad("edge", 1, 2), tensor(type, {6}, {1, 1, 2, 3, 3, 3}));
    EXPECT_EQ(pad("reflect", 2, 1), tensor(type, {6}, {3, 2, 1, 2, 3, 2}));
    EXPECT_EQ(pad("wrap", 1, 4), tensor(type, {8}, {3, 1, 2, 3, 1, 2, 3, 1}));
  }
}

TEST(Pad, FillsAroundAnInputThatIsEmptyOrCutAway) {
  const Constant zeros = floats({3, 4}, std::vector<float>(12));
  EXPECT_EQ(runOperator("Pad", {floats({0, 4}, {}), int64s({4}, {1, 0, 2, 0})}), zeros);
  EXPECT_EQ(runOperator("Pad", {floats({2, 0}, {}), int64s({4}, {1, 3, 0, 1})}), zeros);
  EXPECT_EQ(runOperator("Pad", {floats({1, 2}, {1, 2}), int64s({4}, {1, -2, 1, 4})}), zeros);
}

TEST(Pad, JoinsTheBandsOfALargeTensor) {
  const Dims dims{2, 151, 40, 3};
  const Dims before{1, 4, -2, 5};
  const Constant x = numbered(kFloat32, dims);
  const Constant pads = int64s({8}, {1, 4, -2, 5, 0, 7, 3, 1});
  for (const std::string mode : {"constant", "edge", "reflect", "wrap"}) {
    const auto valueAt = [&](Dims index) {
      for (int axis = 0; axis < dims.size(); ++axis) {
        const int64_t cropped = std::max<int64_t>(-before[axis], 0);
        const int64_t size = dims[axis] - cropped;
        int64_t place = index[axis] - before[axis] - cropped;
        if (mode == "constant" && (place < 0 || place >= size)) {
          return 0.0;
        }
        if (mode == "reflect") {
          place = size - 1 - std::abs(std::abs(place) % (2 * size - 2) - (size - 1));
        } else if (mode == "wrap") {
          place = (place % size + size) % size;
        }
        index[axis] = cropped + std::clamp<int64_t>(place, 0, size - 1);
      }
      return at(x, index);
    };
    EXPECT_EQ(runOperator("Pad", {x, pads}, {{"mode", mode}}),
              tabulated(kFloat32, {3, 162, 41, 9}, valueAt))
        << mode;
  }
}

TEST(Concat, UndoesASplitIntoPiecesOfManyBlocksAndOfFew) {
  const Constant x = numbered(kFloat32, {300, 300});
  for (const int64_t axis : {0, 1}) {
    const std::vector<Constant> pieces =
        runOperatorWithOutputs(3, "Split", {x, int64s({3}, {1, 250, 49})}, {{"axis", axis}});
    EXPECT_EQ(runOperator("Concat", {pieces[0], pieces[1], pieces[2]}, {{"axis", axis}}), x);
  }
}

TEST(Concat, UndoesASplitWithEmptyPieces) {
  for (const DataType type : kTypes) {
    const Constant x = numbered(type, {7, 7, 7});
    for (const int64_t axis : {0, 1, -1}) {
      const std::vector<Constant> pieces =
          runOperatorWithOutputs(3, "Split", {x, int64s({3}, {2, 0, 5})}, {{"axis", axis}});
      EXPECT_EQ(pieces[2].count(), 5 * 49);
      EXPECT_EQ(runOperator("Concat", {pieces[0], pieces[1], pieces[2]}, {{"axis", axis}}), x);
    }
  }
}

TEST(Tile, RepeatsAsExpandBroadcasts) {
  const Constant x = numbered(kInt16, {2, 1, 3});
  const auto wrapped = [&](const Dims& index) { return at(x, {index[0] % 2, 0, index[2] % 3}); };
  EXPECT_EQ(runOperator("Tile", {x, int64s({3}, {2, 3, 2})}),
            tabulated(kInt16, {4, 3, 6}, wrapped));
  EXPECT_EQ(runOperator("Expand", {x, int64s({2}, {4, 1})}), tabulated(kInt16, {2, 4, 3}, wrapped));
}

TEST(Indices, CountFromTheEndAndAreChecked) {
  const Constant x = floats({3}, {10, 20, 30});
  for (const char* op : {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}) {
    const auto use = [&, name = std::string_view(op)](int64_t index) {
      const Constant indices = int64s(name.ends_with("ND") ? Dims{1, 1} : Dims{1}, {index});
      return name.starts_with("Gather") ? runOperator(name, {x, indices})
                                        : runOperator(name, {x, indices, floats({1}, {7})});
    };
    EXPECT_EQ(use(-3), op[0] == 'G' ? floats({1}, {10}) : floats({3}, {7, 20, 30})) << op;
    for (const int64_t outside : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN}) {
      EXPECT_THAT(refusal([&] { use(outside); }), HasSubstr(std::to_string(outside))) << op;
    }
  }
}

TEST(GatherElements, FollowsAndChecksLongRowsOfIndices) {
  const Dims sizes{2, 3, 4500};
  for (const DataType type : {kInt16, kFloat32, kInt64}) {
    const Constant x = numbered(type, {3, 4, 4600});
    for (const int axis : {0, 1, 2}) {
      const int64_t size = x.dims()[axis];
      Integers indices(elementCount(sizes));
      for (int64_t entry = 0; entry < std::ssize(indices); ++entry) {
        indices[entry] = entry * entry / 7 % (2 * size) - size;
      }
      const auto gather = [&] {
        return runOperator("GatherElements", {x, int64s(sizes, indices)},
                           {{"axis", int64_t{axis}}});
      };
      EXPECT_EQ(gather(), tabulated(type, sizes, [&](Dims index) {
                  index[axis] = (indices[offsetOf(index, denseStrides(sizes))] + size) % size;
                  return at(x, index);
                }));
      for (const int64_t outside : {size, -size - 1}) {
        indices[20001] = outside;
        EXPECT_THAT(refusal(gather), HasSubstr("index " + std::to_string(outside)));
      }
    }
  }
}

TEST(TopK, BreaksTiesByPosition) {
  const std::vector<Constant> top =
      runOperatorWithOutputs(2, "TopK", {floats({6}, {1, 5, 3, 5, -0.0F, 3}), int64s({1}, {3})});
  EXPECT_EQ(top[0], floats({3}, {5, 5, 3}));
  EXPECT_EQ(top[1], int64s({3}, {1, 3, 2}));
}

TEST(Unique, FlattensItsInputUnlessAnAxisIsNamed) {
  const Constant x = floats({2, 3}, {2, 1, 2, 4, 3, 4});
  const std::vector<Constant> flat = runOperatorWithOutputs(4, "Unique", {x});
  EXPECT_EQ(flat[0], floats({4}, {1, 2, 3, 4}));
  EXPECT_EQ(flat[1], int64s({4}, {1, 0, 4, 3}));
  EXPECT_EQ(flat[2], int64s({6}, {1, 0, 1, 3, 2, 3}));
  EXPECT_EQ(flat[3], int64s({4}, {1, 2, 1, 2}));
  EXPECT_EQ(runOperator("Unique", {x}, {{"axis", int64_t{-1}}}), floats({2, 2}, {1, 2, 3, 4}));
  EXPECT_EQ(runOperator("Unique", {Constant::scalar(kFloat32, 7)}), floats({1}, {7}));
}

TEST(Scatter, CombinesBoolsAndNansAsElementwiseOperatorsDo) {
  const auto scatter = [](const Constant& data, const Constant& updates, const char* reduction) {
    return runOperator("ScatterElements", {data, int64s({3}, {0, 1, 2}), updates},
                       {{"reduction", std::string(reduction)}});
  };
  const Constant flags = tensor(kBool, {3}, {1, 0, 0});
  EXPECT_EQ(scatter(flags, tensor(kBool, {3}, {1, 1, 0}), "add"), tensor(kBool, {3}, {1, 1, 0}));
  EXPECT_EQ(scatter(flags, tensor(kBool, {3}, {1, 1, 0}), "mul"), flags);
  const Constant data = floats({3}, {NAN, 1, 2});
  const Constant updates = floats({3}, {0, NAN, 3});
  EXPECT_TRUE(matches(scatter(data, updates, "max"), floats({3}, {NAN, NAN, 3})));
  EXPECT_TRUE(matches(scatter(data, updates, "min"), floats({3}, {NAN, NAN, 2})));
}

TEST(Dropout, DropsOnlyInTraining) {
  const Constant ones = floats({4000}, std::vector<float>(4000, 1));
  const Constant ratio = Constant::scalar(kFloat32, 0.75);
  const std::vector<Constant> idle =
      runOperatorWithOutputs(2, "Dropout", {ones, ratio, Constant::scalar(kBool, 0)});
  EXPECT_EQ(idle[0], ones);
  EXPECT_EQ(idle[1], tensor(kBool, {4000}, std::vector<double>(4000, 1)));

  const std::vector<Constant> trained = runOperatorWithOutputs(
      2, "Dropout", {ones, ratio, Constant::scalar(kBool, 1)}, {{"seed", int64_t{7}}});
  double kept = 0;
  for (int64_t index = 0; index < ones.count(); ++index) {
    ASSERT_EQ(trained[0].real(index), 4 * trained[1].real(index));
    kept += trained[1].real(index);
  }
  EXPECT_NEAR(kept, 1000, 150);
}

TEST(Scatter, TheMeanOfIntegersIsExactAndRoundsDown) {
  const Constant data = int64s({3}, {INT64_MAX, INT64_MIN, 1});
  const Constant updates = int64s({6}, {INT64_MAX, INT64_MAX - 3, INT64_MAX, -4, 5, -9});
  EXPECT_EQ(runOperator("ScatterElements", {data, int64s({6}, {0, 0, 1, 2, -1, 2}), updates},
                        {{"reduction", std::string("mean")}}),
            int64s({3}, {INT64_MAX - 1, -1, -2}));
}

}  // namespace
}  // namespace linnet::test
