#include "formats/graph_validator.h"

#include <gmock/gmock.h>

#include <algorithm>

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

TEST(GraphValidator, RefusesInternalOperators) {
  const auto& entries = builtinOperators().entries();
  const auto internal = std::find_if(entries.begin(), entries.end(),
                                     [](const auto& entry) { return entry.second.internal; });
  ASSERT_NE(internal, entries.end());
  EXPECT_THAT(refusalAfter([&](Graph& graph) { graph.nodes[0].op = internal->first; }),
              HasSubstr("not supported: " + quote(internal->first)));
}

}  // namespace
}  // namespace linnet::test
