#include "formats/graph_validator.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

/// What the validator says of x -> Neg -> Abs -> y after `spoil`.
std::string refusalAfter(const std::function<void(Graph&)>& spoil) {
  TestModel model;
  model.output(model.add("Abs", {model.add("Neg", {model.input(kFloat32, {2})})}));
  spoil(model.graph());
  return refusal([&] { validateGraph(model.graph(), builtinOperators()); });
}

TEST(GraphValidator, FollowsTheFlowOfValues) {
  EXPECT_EQ(refusalAfter([](Graph&) {}), "");
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.nodes[0].inputs = {99}; }),
              HasSubstr("no value 99"));
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.outputs = {kNoValue}; }),
              HasSubstr("no value -1"));
  EXPECT_THAT(refusalAfter([](Graph& graph) { std::swap(graph.nodes[0], graph.nodes[1]); }),
              HasSubstr("read before it is written"));
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.nodes[0].outputs = graph.inputs; }),
              HasSubstr("written twice"));
}

TEST(GraphValidator, ChecksInputsAndOutputs) {
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.outputs.clear(); }), HasSubstr("no outputs"));
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.outputNames.clear(); }), HasSubstr("0 names"));
  EXPECT_THAT(refusalAfter([](Graph& graph) { graph.values[0].type = kUndefined; }),
              HasSubstr("no type"));
  EXPECT_THAT(refusalAfter([](Graph& graph) {
                graph.values[0].shape = SymbolicShape{0, INT64_MAX, 2};
              }),
              HasSubstr("impossible shape"));
}

TEST(GraphValidator, RefusesTheOperatorsOfABackend) {
  int refused = 0;
  for (const auto& entry : cpu::builtinCreators().operators().entries()) {
    const std::string& op = entry.first;
    if (builtinOperators().find(op) == nullptr) {
      EXPECT_THAT(refusalAfter([&](Graph& graph) { graph.nodes[0].op = op; }),
                  HasSubstr("not supported: " + quote(op)));
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace linnet::test
