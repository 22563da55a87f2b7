#include <gmock/gmock.h>

#include <future>
#include <set>

#include "support/sample_models.h"

namespace linnet::test {
namespace {

using Ids = std::vector<ValueId>;

Constant truth(bool value) {
  return tensor(kBool, {}, {value ? 1.0 : 0.0});
}

GraphPtr unaryBranch(const char* op) {
  return subgraph({kFloat32}, [op](GraphBuilder& body, const Ids& inputs) {
    return Ids{body.add(op, inputs)};
  });
}

ValueId addIf(GraphBuilder& model, ValueId condition, ValueId value, const GraphPtr& whenTrue,
              const GraphPtr& whenFalse) {
  return model.add("If", {condition, value},
                   {{"then_branch", whenTrue}, {"else_branch", whenFalse}});
}

TEST(If, TakesEitherBranchWithItsOwnShape) {
  TestModel model;
  const ValueId condition = model.input(kBool, {});
  const ValueId chosen = addIf(model, condition, model.input(kFloat32, {-1}),
                               unaryBranch("Identity"), unaryBranch("ReduceSum"));
  model.output(model.add("Neg", {chosen}));
  model.output(chosen);
  Session session = check(model.load().createSession({.threads = 1}));
  std::vector<float> bound(3);
  check(session.bindOutput(1, {bound, {3}}));
  for (const bool value : {true, false, true}) {
    EXPECT_EQ(run(session, {truth(value), floats({3}, {1, 2, 3})})[0],
              value ? floats({3}, {-1, -2, -3}) : floats({1}, {-6}));
    EXPECT_EQ(bound[0], value ? 1 : 6);
  }
}

TEST(If, VanishesWhenFixedSizesDecideIt) {
  for (const int64_t declared : {1, -1}) {
    TestModel model;
    const ValueId input = model.input(kFloat32, {declared, -1});
    const ValueId rows = model.add("Gather", {model.add("Shape", {input}), model.integers({0})});
    model.output(addIf(model, model.add("Equal", {rows, model.integers({1})}), input,
                       unaryBranch("Neg"), unaryBranch("Abs")));
    const std::vector<OperatorCount> operators = model.load().summary().operators;
    EXPECT_EQ(operators.size() == 1, declared == 1);
    EXPECT_EQ(model.run({floats({1, 2}, {1, -2})})[0], floats({1, 2}, {-1, 2}));
    if (declared < 0) {
      EXPECT_EQ(model.run({floats({2, 1}, {1, -2})})[0], floats({2, 1}, {1, 2}));
    }
  }
}

TEST(If, ABranchThatCannotFitFailsOnlyIfItIsTaken) {
  TestModel model;
  const GraphPtr misfit = subgraph({kFloat32}, [](GraphBuilder& body, const Ids& inputs) {
    return Ids{body.add("Reshape", {inputs[0], body.integers({5})})};
  });
  const ValueId condition = model.input(kBool, {});
  model.output(addIf(model, condition, model.input(kFloat32, {2}), misfit, unaryBranch("Neg")));
  Session session = check(model.load().createSession({.threads = 1}));
  EXPECT_THAT(refusal([&] {
                run(session, {truth(true), floats({2}, {1, 2})});
              }),
              testing::HasSubstr("Reshape"));
  EXPECT_EQ(run(session, {truth(false), floats({2}, {1, 2})})[0], floats({2}, {-1, -2}));
}

/// Steps two Fibonacci numbers while the second is below an outer limit, and stacks the first.
void buildFibonacci(TestModel& model) {
  const GraphPtr body =
      subgraph({kInt64, kBool, kInt64, kInt64, kInt64}, [](GraphBuilder& step, const Ids& inputs) {
        const ValueId next = step.add("Add", {inputs[2], inputs[3]});
        return Ids{step.add("Less", {next, inputs[4]}), inputs[3], next, inputs[2], inputs[0]};
      });
  const Ids inputs = {model.input(kInt64, {}), model.constant(truth(true)), model.integers({0}),
                      model.integers({1}), model.input(kInt64, {1})};
  for (const ValueId id :
       model.addWithOutputs(4, "Loop", inputs, {{"body", body}, {"outer_inputs", int64_t{1}}})) {
    model.output(id);
  }
}

TEST(Loop, EndsByItsCountOrItsCondition) {
  TestModel model;
  buildFibonacci(model);
  Session session = check(model.load().createSession({.threads = 1}));
  EXPECT_EQ(run(session, {int64s({}, {3}), int64s({1}, {100})}),
            (std::vector{int64s({1}, {2}), int64s({1}, {3}), int64s({3, 1}, {0, 1, 1}),
                         int64s({3}, {0, 1, 2})}));
  EXPECT_EQ(run(session, {int64s({}, {100}), int64s({1}, {20})})[2],
            int64s({7, 1}, {0, 1, 1, 2, 3, 5, 8}));
  session.releaseMemory();
  EXPECT_EQ(run(session, {int64s({}, {0}), int64s({1}, {20})}),
            (std::vector{int64s({1}, {0}), int64s({1}, {1}), int64s({0, 1}, {}), int64s({0}, {})}));
}

TEST(Loop, AStateMayGrowAndTheBodyMayBranch) {
  TestModel model;
  const GraphPtr body =
      subgraph({kInt64, kBool, kFloat32}, [](GraphBuilder& step, const Ids& inputs) {
        const ValueId isFirst = step.add("Equal", {inputs[0], step.scalar(kInt64, 0)});
        const ValueId more =
            addIf(step, isFirst, inputs[2], unaryBranch("Neg"), unaryBranch("Abs"));
        return Ids{inputs[1], step.add("Concat", {inputs[2], more}, {{"axis", int64_t{0}}})};
      });
  model.output(model.add("Loop", {model.scalar(kInt64, 2), kNoValue, model.input(kFloat32, {1})},
                         {{"body", body}}));
  EXPECT_EQ(model.run({floats({1}, {3})})[0], floats({4}, {3, -3, 3, 3}));
}

/// The addresses at which the Gathers of a run read their tables.
std::set<const void*> gatheredTables(Session& session) {
  std::set<const void*> tables;
  check(session.run({.before = [&](const OperatorEvent& event) {
    if (event.op == "Gather") {
      tables.insert(event.inputs[0].data());
    }
    return true;
  }}));
  return tables;
}

TEST(Loop, CopiesNoStateThatATurnPassesOn) {
  // The states are passed directly, through Identity, through an If, and from outside.
  const GraphPtr same =
      subgraph({kFloat32}, [](GraphBuilder&, const Ids& inputs) { return inputs; });
  const GraphPtr body =
      subgraph({kInt64, kBool, kFloat32, kFloat32, kFloat32, kFloat32, kFloat32},
               [&](GraphBuilder& step, const Ids& inputs) {
                 Ids entries;
                 for (int state = 2; state < 6; ++state) {
                   entries.push_back(step.add("Gather", {inputs[state], inputs[0]}));
                 }
                 const ValueId isFirst = step.add("Equal", {inputs[0], step.scalar(kInt64, 0)});
                 return Ids{inputs[1],
                            inputs[2],
                            step.add("Identity", {inputs[3]}),
                            addIf(step, isFirst, inputs[4], same, same),
                            inputs[6],
                            step.add("Sum", entries)};
               });
  TestModel model;
  const ValueId table = model.input(kFloat32, {3});
  for (const ValueId id : model.addWithOutputs(
           5, "Loop", {model.scalar(kInt64, 3), kNoValue, table, table, table, table, table},
           {{"body", body}, {"outer_inputs", int64_t{1}}})) {
    model.output(id);
  }
  Session session = check(model.load().createSession({.threads = 1}));
  std::vector<float> values = {1, 2, 3};
  check(session.bindInput(0, {values, {3}}));
  EXPECT_EQ(gatheredTables(session), std::set<const void*>{values.data()});
  values = {0, 0, 0};
  for (size_t state = 0; state < 4; ++state) {
    EXPECT_EQ(copyOf(check(session.output(state))), floats({3}, {1, 2, 3}));
  }
  EXPECT_EQ(copyOf(check(session.output(4))), floats({3}, {4, 8, 12}));
}

TEST(Loop, StatesMayTakeEachOthersPlacesOrTheCounters) {
  // (a, b, c, turn) becomes (b + 10, a, b, the turn's number), and the old c is stacked.
  const GraphPtr body = subgraph(
      {kInt64, kBool, kInt64, kInt64, kInt64, kInt64}, [](GraphBuilder& step, const Ids& inputs) {
        return Ids{inputs[1], step.add("Add", {inputs[3], step.scalar(kInt64, 10)}),
                   inputs[2], inputs[3],
                   inputs[0], inputs[4]};
      });
  TestModel model;
  const Ids inputs = {model.scalar(kInt64, 5), kNoValue,
                      model.input(kInt64, {}), model.scalar(kInt64, 2),
                      model.scalar(kInt64, 3), model.scalar(kInt64, -1)};
  for (const ValueId id : model.addWithOutputs(5, "Loop", inputs, {{"body", body}})) {
    model.output(id);
  }
  EXPECT_EQ(model.run({int64s({}, {1})}),
            (std::vector{int64s({}, {32}), int64s({}, {21}), int64s({}, {22}), int64s({}, {4}),
                         int64s({5}, {3, 2, 1, 12, 11})}));
}

TEST(Scan, AStateMayBeTheLastSlice) {
  const GraphPtr body = subgraph({kFloat32, kFloat32}, [](GraphBuilder&, const Ids& inputs) {
    return Ids{inputs[1], inputs[0]};
  });
  TestModel model;
  for (const ValueId id :
       model.addWithOutputs(2, "Scan", {model.scalar(kFloat32, 9), model.input(kFloat32, {3})},
                            {{"body", body}, {"num_scan_inputs", int64_t{1}}})) {
    model.output(id);
  }
  EXPECT_EQ(model.run({floats({3}, {1, 2, 3})}),
            (std::vector{floats({}, {3}), floats({3}, {9, 1, 2})}));
}

TEST(Loop, OneWithoutEndCanBeCancelled) {
  TestModel model;
  const GraphPtr body =
      subgraph({kInt64, kBool, kFloat32}, [](GraphBuilder& step, const Ids& inputs) {
        return Ids{inputs[1], step.add("Neg", {inputs[2]})};
      });
  model.output(model.add("Loop",
                         {kNoValue, model.constant(truth(true)), model.input(kFloat32, {1})},
                         {{"body", body}}));
  Session session = check(model.load().createSession({.threads = 1}));
  check(session.setInput(0, viewOf(floats({1}, {1}))));
  std::future<Status> status = std::async(std::launch::async, [&] { return session.run(); });
  while (status.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    session.cancel();
  }
  EXPECT_TRUE(failsWith(status.get(), ErrorCode::kCancelled));
}

TEST(Scan, FollowsItsAxesAndDirections) {
  TestModel model;
  const GraphPtr body = subgraph({kFloat32, kFloat32}, [](GraphBuilder& step, const Ids& inputs) {
    const ValueId sum = step.add("Add", inputs);
    return Ids{sum, sum, sum};
  });
  const Ids inputs = {model.constant(floats({2}, {0, 100})), model.input(kFloat32, {2, -1})};
  for (const ValueId id : model.addWithOutputs(3, "Scan", inputs,
                                               {{"body", body},
                                                {"num_scan_inputs", int64_t{1}},
                                                {"scan_input_axes", Integers{1}},
                                                {"scan_input_directions", Integers{1}},
                                                {"scan_output_axes", Integers{0, -1}},
                                                {"scan_output_directions", Integers{0, 1}}})) {
    model.output(id);
  }
  EXPECT_EQ(model.run({floats({2, 3}, {1, 2, 3, 4, 5, 6})}),
            (std::vector{floats({2}, {6, 115}), floats({3, 2}, {3, 106, 5, 111, 6, 115}),
                         floats({2, 3}, {6, 5, 3, 115, 111, 106})}));
  EXPECT_EQ(model.run({floats({2, 0}, {})}),
            (std::vector{floats({2}, {0, 100}), floats({0, 2}, {}), floats({2, 0}, {})}));
}

}  // namespace
}  // namespace linnet::test
