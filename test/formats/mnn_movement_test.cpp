#include "mnn_builder.h"

namespace linnet::test {
namespace {

/// Runs one operator on `x` and constant lists.
template <typename MakeParameters>
std::vector<Constant> runWithLists(stored::OpType type, const Constant& x,
                                   const std::vector<MnnModel::Indices>& lists,
                                   const MakeParameters& makeParameters, int outputCount = 1) {
  MnnModel model;
  MnnModel::Indices inputs{model.input(x, stored::Layout::Nchw, false)};
  for (const MnnModel::Indices& list : lists) {
    inputs.push_back(model.integers(list));
  }
  model.add(type, inputs, makeParameters(model), outputCount);
  return model.run();
}

/// For operators that have no table, and ignore one of another kind.
flatbuffers::Offset<stored::Relu> otherTable(MnnModel& model) {
  return stored::CreateRelu(model);
}

Constant runWithLists(stored::OpType type, const Constant& x,
                      const std::vector<MnnModel::Indices>& lists) {
  return runWithLists(type, x, lists, otherTable).front();
}

TEST(MnnMovement, LayoutsMatterToConvertReshapeAndShape) {
  const Constant x = counting({1, 2, 1, 3});
  const Reals channelsLast{0, 3, 1, 4, 2, 5};
  EXPECT_EQ(
      runMnn(stored::OpType::ConvertTensor, {x},
             [&](MnnModel& model) { return stored::CreateConvert(model, stored::Layout::Nhwc); }),
      floats({1, 1, 3, 2}, channelsLast));
  EXPECT_EQ(
      runMnn(stored::OpType::ConvertTensor, {x},
             [&](MnnModel& model) { return stored::CreateConvert(model, stored::Layout::Packed); }),
      x);
  EXPECT_EQ(
      runMnn(
          stored::OpType::Reshape, {x},
          [&](MnnModel& model) {
            return stored::CreateReshape(model, model.ints({0, -1, 1, 1}), stored::Layout::Nhwc);
          },
          stored::Layout::Packed),
      floats({1, 6, 1, 1}, channelsLast));
  EXPECT_EQ(runMnn(
                stored::OpType::Reshape, {x},
                [&](MnnModel& model) {
                  return stored::CreateReshape(model, model.ints({0, -1}));
                },
                stored::Layout::Packed),
            counting({1, 6}));
  EXPECT_EQ(runMnn(stored::OpType::Shape, {x}, otherTable, stored::Layout::Packed),
            int32s({4}, {1, 1, 3, 2}));
  EXPECT_EQ(runMnn(stored::OpType::Shape, {x},
                   [&](MnnModel& model) { return stored::CreateShapeRange(model, true, -3); }),
            int32s({3}, {2, 1, 3}));
  EXPECT_EQ(runWithLists(stored::OpType::Size, x, {}), int32s({}, {6}));
}

TEST(MnnMovement, AxesComeFromTablesOrInputs) {
  const Constant x = counting({2, 1, 3});
  EXPECT_EQ(runWithLists(stored::OpType::Squeeze, x, {{1}}), counting({2, 3}));
  EXPECT_EQ(runMnn(stored::OpType::Unsqueeze, {x},
                   [&](MnnModel& model) { return stored::CreateSqueeze(model, model.ints({-1})); }),
            counting({2, 1, 3, 1}));
  EXPECT_EQ(runWithLists(stored::OpType::ExpandDims, x, {{0}}), counting({1, 2, 1, 3}));
  EXPECT_EQ(runMnn(stored::OpType::Flatten, {x},
                   [&](MnnModel& model) { return stored::CreateFlatten(model, 0, 1); }),
            counting({2, 3}));
  EXPECT_EQ(runMnn(stored::OpType::Flatten, {x},
                   [&](MnnModel& model) { return stored::CreateFlatten(model, 0); }),
            counting({1, 6}));
  EXPECT_EQ(runWithLists(stored::OpType::Transpose, x, {{1, 0, 2}}), counting({1, 2, 3}));
  EXPECT_EQ(runMnn(stored::OpType::Permute, {x},
                   [&](MnnModel& model) { return stored::CreatePermute(model); }),
            floats({3, 1, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(runWithLists(stored::OpType::GatherV2, x, {{2}, {-1}}), floats({2, 1, 1}, {2, 5}));
}

TEST(MnnMovement, SlicePointsDependOnTheFramework) {
  const auto lastPart = [](stored::Framework framework, const MnnModel::Indices& points,
                           int parts) {
    return runWithLists(
               stored::OpType::Slice, counting({6}), {},
               [&](MnnModel& model) {
                 return stored::CreateSplit(model, 0, model.ints(points), framework);
               },
               parts)
        .back();
  };
  EXPECT_EQ(lastPart(stored::Framework::Caffe, {1, 4}, 3), floats({2}, {4, 5}));
  EXPECT_EQ(lastPart(stored::Framework::TensorFlow, {-1, 1}, 2), floats({1}, {5}));
  EXPECT_EQ(lastPart(stored::Framework::TensorFlow, {2}, 2), floats({3}, {3, 4, 5}));
  EXPECT_EQ(lastPart(stored::Framework::Torch, {4}, 2), floats({2}, {4, 5}));
}

TEST(MnnMovement, Slices) {
  const Constant x = counting({2, 3});
  EXPECT_EQ(runWithLists(stored::OpType::SliceTf, x, {{1, -2}, {-1, 2}}), floats({1, 2}, {4, 5}));
  EXPECT_EQ(runWithLists(stored::OpType::StridedSlice, x, {{2}, {9}, {1}},
                         [&](MnnModel& model) {
                           return stored::CreateStridedSlice(model, 0, 0, 0, 0, 0, 1);
                         })[0],
            floats({2, 1}, {2, 5}));
  // x[-1, ::-2]
  EXPECT_EQ(runWithLists(stored::OpType::StridedSlice, x, {{-1, 0}, {0, 0}, {1, -2}},
                         [&](MnnModel& model) {
                           return stored::CreateStridedSlice(model, 2, 2, 0, 0, 1);
                         })[0],
            floats({2}, {5, 3}));
  // x[..., newaxis, 1:2]
  EXPECT_EQ(runWithLists(
                stored::OpType::StridedSlice, x, {{0, 0, 1}, {0, 0, 2}, {1, 1, 1}},
                [&](MnnModel& model) { return stored::CreateStridedSlice(model, 0, 0, 1, 2); })[0],
            floats({2, 1, 1}, {1, 4}));
  EXPECT_EQ(runWithLists(
                stored::OpType::Unpack, x, {},
                [&](MnnModel& model) { return stored::CreateAxis(model, 1); }, 2)[1],
            floats({2}, {1, 4}));
}

TEST(MnnMovement, PadsAreListedAxisByAxis) {
  const auto padded = [](stored::PadKind kind) {
    return runWithLists(stored::OpType::Padding, floats({1, 3}, {1, 2, 3}), {{0, 0, 2, 1}},
                        [&](MnnModel& model) { return stored::CreatePad(model, kind); })[0];
  };
  EXPECT_EQ(padded(stored::PadKind::Constant), floats({1, 6}, {0, 0, 1, 2, 3, 0}));
  EXPECT_EQ(padded(stored::PadKind::Reflect), floats({1, 6}, {3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(padded(stored::PadKind::Symmetric), floats({1, 6}, {2, 1, 1, 2, 3, 3}));
}

TEST(MnnMovement, JoinsAndRepeats) {
  const Constant x = counting({2});
  EXPECT_EQ(runMnn(stored::OpType::Pack, {x, x},
                   [&](MnnModel& model) { return stored::CreatePack(model, 1); }),
            floats({2, 2}, {0, 0, 1, 1}));
  EXPECT_EQ(runMnn(stored::OpType::Concat, {floats({0, 5}, {}), x},
                   [&](MnnModel& model) { return stored::CreateAxis(model); }),
            x);
  EXPECT_EQ(runWithLists(stored::OpType::Tile, x, {{2}}), floats({4}, {0, 1, 0, 1}));
  EXPECT_EQ(runWithLists(stored::OpType::BroadcastTo, x, {{2, 2}}), floats({2, 2}, {0, 1, 0, 1}));
  EXPECT_EQ(runWithLists(stored::OpType::BroadcastTo, x, {{2, 2}},
                         [&](MnnModel& model) { return stored::CreateAxis(model, 1); })[0],
            floats({2, 2}, {0, 0, 1, 1}));
  EXPECT_EQ(runWithLists(stored::OpType::Fill, int32s({1}, {2}), {{7}}), int32s({2}, {7, 7}));
  EXPECT_EQ(runWithLists(stored::OpType::Range, int32s({}, {1}), {{6}, {2}}),
            int32s({3}, {1, 3, 5}));
}

}  // namespace
}  // namespace linnet::test
