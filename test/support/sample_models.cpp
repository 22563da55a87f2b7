#include "support/sample_models.h"

#include <cmath>
#include <memory>

namespace linnet::test {
namespace {

ValueId addSampleConv(GraphBuilder& model, ValueId input, const Dims& weights, int64_t groups,
                      uint32_t seed) {
  const float bound = 2 / std::sqrt(static_cast<float>(elementCount(weights, 1, 4)));
  const ValueId kernel = model.constant(randomTensor(weights, seed, -bound, bound));
  const ValueId bias = model.constant(randomTensor({weights[0]}, seed + 100));
  return model.add("Relu", {model.add("Conv", {input, kernel, bias},
                                      {{"pads", Integers(4, weights[2] / 2)}, {"group", groups}})});
}

}  // namespace

ValueId addDenseLayer(GraphBuilder& model, ValueId input, int64_t from, int64_t to, uint32_t seed) {
  const float bound = 2 / std::sqrt(static_cast<float>(from));
  const ValueId weights = model.constant(randomTensor({from, to}, seed, -bound, bound));
  return model.add("Tanh", {model.add("MatMul", {input, weights})});
}

void buildSequenceModel(TestModel& model) {
  const ValueId input = model.input(kFloat32, {-1, 16});
  const ValueId hidden = addDenseLayer(model, input, 16, 32, 1);
  const ValueId scores = model.add("MatMul", {hidden, model.transpose(hidden, {1, 0})});
  const ValueId mixed = model.add("MatMul", {model.add("Softmax", {scores}), hidden});
  const ValueId flat =
      model.add("Reshape", {addDenseLayer(model, mixed, 32, 16, 2), model.integers({-1})});
  const ValueId restored =
      model.add("Reshape", {model.add("Neg", {flat}), model.add("Shape", {input})});
  model.output(model.add("Add", {restored, input}));
}

void buildImageModel(TestModel& model) {
  const ValueId stem =
      addSampleConv(model, model.input(kFloat32, {-1, 3, -1, -1}), {24, 3, 3, 3}, 1, 1);
  const ValueId wide = addSampleConv(model, stem, {48, 24, 1, 1}, 1, 2);
  const ValueId filtered = addSampleConv(model, wide, {48, 1, 3, 3}, 48, 3);
  const ValueId sum =
      model.add("Add", {addSampleConv(model, filtered, {24, 48, 1, 1}, 1, 4), stem});
  const ValueId pooled =
      model.add("MaxPool", {sum}, {{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  const ValueId joined = model.add("Concat",
                                   {addSampleConv(model, pooled, {20, 24, 3, 3}, 1, 5),
                                    addSampleConv(model, pooled, {12, 24, 1, 1}, 1, 6)},
                                   {{"axis", int64_t{1}}});
  const ValueId features = model.add("Flatten", {model.add("GlobalAveragePool", {joined})});
  model.output(model.add("Softmax", {addDenseLayer(model, features, 32, 10, 7)}));
}

GraphPtr subgraph(
    const std::vector<DataType>& inputs,
    const std::function<std::vector<ValueId>(GraphBuilder&, const std::vector<ValueId>&)>& build) {
  auto graph = std::make_shared<Graph>();
  for (const DataType type : inputs) {
    graph->inputs.push_back(graph->addValue({{type}}));
  }
  GraphBuilder builder(*graph, builtinOperators());
  graph->outputs = build(builder, graph->inputs);
  return graph;
}

testing::AssertionResult isError(const Error* error, ErrorCode code, const Texts& phrases) {
  if (error == nullptr) {
    return testing::AssertionFailure() << "it succeeded";
  }
  if (error->code() != code) {
    return testing::AssertionFailure()
           << "the code is " << static_cast<int>(error->code()) << ": " << error->message();
  }
  for (const std::string& phrase : phrases) {
    if (error->message().find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << '"' << phrase << "\" is not in: " << error->message();
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace linnet::test
