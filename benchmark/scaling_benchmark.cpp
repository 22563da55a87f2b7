/// How the time to load, plan and run a graph once grows with its size. Each should be about
/// linear, which the rows that end in BigO show.

#include <benchmark/benchmark.h>

#include <memory>

#include "expect_success.h"
#include "graph_model.h"

namespace linnet {
namespace {

using Ids = std::vector<ValueId>;

/// Returns the outputs. All inputs are float32 of a fixed shape.
using Builder = Ids (*)(Graph& graph, GraphBuilder& builder, int64_t size);

void firstRun(benchmark::State& state, Builder build) {
  Graph graph;
  GraphBuilder builder(graph, builtinOperators());
  const Ids outputs = build(graph, builder, state.range(0));
  for ([[maybe_unused]] auto iteration : state) {
    Session session = expectSuccess(loadGraph(graph, outputs).createSession({.threads = 1}));
    for (const ValueId id : graph.inputs) {
      const Dims dims = *toConcrete(*graph.values[id].shape);
      const Shape shape(std::span<const int64_t>(dims.begin(), dims.end()));
      expectSuccess(
          session.setInput(graph.values[id].name, expectSuccess(Tensor::zeros(kFloat32, shape))));
    }
    expectSuccess(session.resize());
    expectSuccess(session.run());
  }
  state.SetComplexityN(state.range(0));
}

/// Values that all read one input, and no two of which are alike.
Ids fanOut(Graph& graph, GraphBuilder& builder, int64_t size) {
  const ValueId input = addInput(graph, kFloat32, {2, 4});
  Ids values;
  for (int64_t index = 0; index < size; ++index) {
    values.push_back(
        builder.add("Add", {input, builder.scalar(kFloat32, static_cast<double>(index + 1))}));
  }
  return values;
}

Ids wideConcat(Graph& graph, GraphBuilder& builder, int64_t size) {
  return {builder.add(
      "Neg", {builder.add("Concat", fanOut(graph, builder, size), {{"axis", int64_t{1}}})})};
}

Ids wideSum(Graph& graph, GraphBuilder& builder, int64_t size) {
  return {builder.add("Sum", fanOut(graph, builder, size))};
}

Ids wideSplit(Graph& graph, GraphBuilder& builder, int64_t size) {
  const ValueId whole = builder.add("Neg", {addInput(graph, kFloat32, {2, size})});
  Ids pieces =
      builder.addWithOutputs(static_cast<int>(size), "Split",
                             {whole, builder.integers(Integers(size, 1))}, {{"axis", int64_t{1}}});
  for (ValueId& piece : pieces) {
    piece = builder.add("Relu", {piece});
  }
  return {builder.add("Concat", pieces, {{"axis", int64_t{0}}})};
}

Ids manyInputsAndOutputs(Graph& graph, GraphBuilder& builder, int64_t size) {
  Ids outputs;
  for (int64_t index = 0; index < size; ++index) {
    outputs.push_back(builder.add("Neg", {addInput(graph, kFloat32, {4})}));
  }
  return outputs;
}

/// Each value of a chain is read again at its end, as training graphs do.
Ids thereAndBack(Graph& graph, GraphBuilder& builder, int64_t size) {
  Ids chain = {addInput(graph, kFloat32, {4})};
  for (int64_t index = 0; index < size; ++index) {
    chain.push_back(builder.add("Sin", {chain.back()}));
  }
  ValueId result = chain.back();
  for (int64_t index = size - 1; index >= 0; --index) {
    result = builder.add("Sub", {result, chain[index]});
  }
  return {result};
}

/// A table of 4 KB for each turn is passed on unchanged, and one entry of it is stacked.
Ids loopOverTable(Graph& graph, GraphBuilder& builder, int64_t size) {
  auto body = std::make_shared<Graph>();
  GraphBuilder turn(*body, builtinOperators());
  const ValueId counter = addInput(*body, kInt64, {});
  const ValueId condition = addInput(*body, kBool, {});
  const ValueId table = addInput(*body, kFloat32, {size * 1024});
  body->outputs = {condition, turn.add("Identity", {table}), turn.add("Gather", {table, counter})};
  const Ids inputs = {builder.scalar(kInt64, static_cast<double>(size)), kNoValue,
                      addInput(graph, kFloat32, {size * 1024})};
  return builder.addWithOutputs(2, "Loop", inputs, {{"body", GraphPtr(body)}});
}

template <int64_t kLargest>
void sizesUpTo(benchmark::internal::Benchmark* runs) {
  runs->Arg(kLargest / 4)->Arg(kLargest / 2)->Arg(kLargest);
  runs->Iterations(1)->Complexity()->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(firstRun, wide_concat, wideConcat)->Apply(sizesUpTo<50'000>);
BENCHMARK_CAPTURE(firstRun, wide_sum, wideSum)->Apply(sizesUpTo<50'000>);
BENCHMARK_CAPTURE(firstRun, wide_split, wideSplit)->Apply(sizesUpTo<50'000>);
BENCHMARK_CAPTURE(firstRun, many_inputs_and_outputs, manyInputsAndOutputs)
    ->Apply(sizesUpTo<50'000>);
BENCHMARK_CAPTURE(firstRun, there_and_back, thereAndBack)->Apply(sizesUpTo<50'000>);
BENCHMARK_CAPTURE(firstRun, loop_over_table, loopOverTable)->Apply(sizesUpTo<5'000>);

}  // namespace
}  // namespace linnet
