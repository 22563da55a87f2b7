/// Inputs that the model as written would refuse stay refused, and the others run.
#include <gmock/gmock.h>

#include <cmath>

#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

Constant zerosOf(const Dims& dims) {
  return floats(dims, std::vector<float>(elementCount(dims)));
}

/// Runs the model with and without optimisation, and after conversion.
void expectVerdicts(const TestModel& model, const std::vector<Constant>& valid,
                    const std::vector<Constant>& invalid, const std::string& reason) {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/converted.lnn";
  const Interpreter net = model.load();
  check(net.save(path));
  for (const Interpreter& each : {net, check(Interpreter::fromFile(path))}) {
    for (const bool optimize : {false, true}) {
      Session session = check(each.createSession({.threads = 1, .optimize = optimize}));
      EXPECT_THAT(refusal([&] { run(session, invalid); }), HasSubstr(reason));
      EXPECT_EQ(refusal([&] { run(session, valid); }), "");
    }
  }
}

ValueId withColumns(TestModel& model, ValueId rows, int64_t columns) {
  return model.add("Concat", {rows, model.integers({columns})}, {{"axis", int64_t{0}}});
}

TEST(ShapeCheck, OutlivesAReshapeWhoseOneUnknownSizeFollowsFromTheRest) {
  for (const char* reader : {"Relu", "Shape", "Size", "Flatten"}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, {-1, 6});
    const ValueId rows = model.add("Shape", {model.input(kFloat32, {-1})});
    model.nameNodes("regroup");
    const ValueId reshaped = model.add("Reshape", {x, withColumns(model, rows, 3)});
    model.output(model.add(reader, {reshaped}));
    expectVerdicts(model, {zerosOf({2, 6}), zerosOf({4})}, {zerosOf({2, 6}), zerosOf({5})},
                   "node 'regroup' (Reshape) with inputs float32 [2, 6]");
  }
}

TEST(ShapeCheck, ReadsASizeThatIsGivenOrComputedAsData) {
  for (const bool computed : {false, true}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, {2, 6});
    const ValueId given = model.input(kInt64, {1});
    const ValueId target = computed ? withColumns(model, model.add("Abs", {given}), 1) : given;
    model.output(model.add("Shape", {model.add("Reshape", {x, target})}));
    expectVerdicts(model, {zerosOf({2, 6}), int64s({1}, {12})}, {zerosOf({2, 6}), int64s({1}, {5})},
                   "cannot be reshaped");
  }
}

TEST(ShapeCheck, OutlivesABroadcastThatIsOnlyMeasuredOrNotReadAtAll) {
  for (const bool measured : {false, true}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, {-1});
    const ValueId sum = model.add("Add", {x, model.constant(zerosOf({4}))});
    model.output(model.add("Shape", {measured ? sum : x}));
    expectVerdicts(model, {zerosOf({1})}, {zerosOf({3})}, "do not broadcast");
  }
}

TEST(ShapeCheck, ReadsAShapeThatDependsOnData) {
  TestModel model;
  const ValueId found = model.add("NonZero", {model.input(kFloat32, {3})});
  const ValueId sum = model.add("Add", {found, model.integers({1, 2})});
  model.output(model.add("Shape", {sum}));
  expectVerdicts(model, {floats({3}, {1, 0, 1})}, {floats({3}, {1, 1, 1})}, "do not broadcast");
}

TEST(ShapeCheck, KeepsAGatherWhoseShapeAloneIsWanted) {
  TestModel model;
  const ValueId x = model.input(kFloat32, {3});
  model.output(model.add("Shape", {model.add("Gather", {x, model.input(kInt64, {1})})}));
  expectVerdicts(model, {zerosOf({3}), int64s({1}, {2})}, {zerosOf({3}), int64s({1}, {3})},
                 "index 3 is out of range");
}

TEST(EmptyTensors, IndicesAreCheckedThoughNothingIsMoved) {
  const Constant data = zerosOf({3, 0});
  const Constant outside = int64s({1, 1}, {3});
  for (const char* op : {"Gather", "GatherND"}) {
    EXPECT_EQ(runOperator(op, {data, int64s({1, 1}, {2})}).count(), 0);
    EXPECT_THAT(refusal([&] { runOperator(op, {data, outside}); }), HasSubstr("index 3"));
  }
  EXPECT_THAT(refusal([&] {
                runOperator("Gather", {zerosOf({0, 3}), outside}, {{"axis", int64_t{1}}});
              }),
              HasSubstr("index 3"));
  EXPECT_THAT(refusal([&] {
                runOperator("ScatterND", {data, outside, zerosOf({1, 0})});
              }),
              HasSubstr("index 3"));
}

TEST(EmptyTensors, LengthsAreCheckedThoughNothingIsReversed) {
  EXPECT_THAT(refusal([&] {
                runOperator("ReverseSequence", {zerosOf({0, 1}), int64s({1}, {2})});
              }),
              HasSubstr("the length 2"));
}

TEST(EmptyTensors, HardmaxTakesAnEmptyAxisThoughArgMaxDoesNot) {
  EXPECT_EQ(runOperator("Hardmax", {zerosOf({2, 0})}), zerosOf({2, 0}));
  EXPECT_EQ(runOperator("Hardmax", {floats({2}, {-INFINITY, -INFINITY})}), floats({2}, {1, 0}));
}

TEST(EmptyTensors, MinusOneNeedsOtherSizesThatAreNotZero) {
  const Constant batch = zerosOf({0, 3, 4});
  EXPECT_EQ(runOperator("Reshape", {batch, int64s({2}, {-1, 12})}).dims(), (Dims{0, 12}));
  EXPECT_THAT(refusal([&] {
                runOperator("Reshape", {batch, int64s({2}, {0, -1})});
              }),
              HasSubstr("-1 could be any size"));
}

TEST(EmptyTensors, MergedReshapesTakeJustWhatTheOriginalsDid) {
  for (const bool inferred : {false, true}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, {-1, -1, 4});
    const ValueId flat =
        inferred ? model.add("Reshape", {x, model.integers({0, -1})}) : model.add("Flatten", {x});
    model.output(model.add("Unsqueeze", {flat, model.integers({2})}));
    if (inferred) {
      expectVerdicts(model, {zerosOf({2, 0, 4})}, {zerosOf({0, 3, 4})}, "-1 could be any size");
    } else {
      EXPECT_EQ(model.run({zerosOf({0, 3, 4})})[0].dims(), (Dims{0, 12, 1}));
    }
  }
}

TEST(EmptyTensors, AWindowNeedsPixelsWhichAPadMayGiveIt) {
  const Constant empty = zerosOf({1, 2, 0, 2});
  for (const bool padded : {false, true}) {
    TestModel model;
    const ValueId x = model.input(kFloat32, {-1, 2, -1, -1});
    const ValueId weights = model.constant(randomTensor({1, 2, 1, 1}, 1));
    const ValueId bias = model.constant(floats({1}, {7}));
    if (padded) {
      const ValueId wider = model.add("Pad", {x, model.integers({0, 0, 1, 0, 0, 0, 0, 0})});
      model.output(model.add("Conv", {wider, weights, bias}));
      EXPECT_EQ(model.run({empty})[0], floats({1, 1, 1, 2}, {7, 7}));
    } else {
      model.output(
          model.add("Conv", {x, weights, bias}, {{"auto_pad", std::string("SAME_UPPER")}}));
      expectVerdicts(model, {zerosOf({0, 2, 3, 3})}, {empty}, "no pixels");
    }
  }
  EXPECT_THAT(refusal([&] { runOperator("GlobalMaxPool", {empty}); }), HasSubstr("no pixels"));
  EXPECT_THAT(refusal([&] {
                runOperator("ConvTranspose", {empty, zerosOf({2, 1, 3, 3})});
              }),
              HasSubstr("no pixels"));
}

}  // namespace
}  // namespace linnet::test
