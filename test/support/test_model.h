/// Small graphs, built in a test and run through a real Session.
#pragma once

#include <gtest/gtest.h>
#include <linnet/linnet.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/graph_builder.h"

namespace linnet::test {

// Tests hold all their tensors as Constants, which are cheap to copy and can be compared.

/// A tensor of any plain type, from numbers.
Constant tensor(DataType type, const Dims& dims, const std::vector<double>& values);
Constant floats(const Dims& dims, const std::vector<float>& values);
Constant int64s(const Dims& dims, const std::vector<int64_t>& values);
Constant randomTensor(const Dims& dims, uint32_t seed, float low = -1, float high = 1);

TensorView viewOf(const Constant& tensor);
Constant copyOf(const TensorView& view);

/// The same type and shape, with floats within the tolerance of allClose and the rest equal.
testing::AssertionResult matches(const Constant& actual, const Constant& expected,
                                 double tolerance = 1e-5);

/// These unwrap a result, or throw the Failure.
void check(const Status& status);
template <typename T>
T check(Result<T> result) {
  if (!result) {
    throw Failure(result.error());
  }
  return *std::move(result);
}

/// The message of the Failure that `action` throws, or "" if it throws none.
std::string refusal(const std::function<void()>& action);

/// Sets the inputs in order, runs, and copies the outputs.
std::vector<Constant> run(Session& session, const std::vector<Constant>& inputs);

struct GraphHolder {
  Graph heldGraph;
};

/// A graph under construction. Inputs are named input_0, ... and outputs output_0, ...
class TestModel : private GraphHolder, public GraphBuilder {
 public:
  TestModel() : GraphBuilder(heldGraph, builtinOperators()) {}
  TestModel(const TestModel&) = delete;

  /// A size of -1 can vary.
  ValueId input(DataType type, const Dims& dims);
  void output(ValueId id);

  /// Loads a copy of the graph as if it had been read from a file.
  Interpreter load(const LoadOptions& options = {}) const;

  std::vector<Constant> run(const std::vector<Constant>& inputs,
                            const SessionOptions& options = {.threads = 1}) const;

  /// The operators that a run with these inputs really executes, in order.
  Texts executedOperators(const std::vector<Constant>& inputs,
                          std::string OperatorProfile::*field = &OperatorProfile::op) const;
};

/// Runs one node; an empty input is absent. It is run twice: with every input fed at run time and
/// every size unknown at load, and with all inputs but the first constant. The two must match.
std::vector<Constant> runOperatorWithOutputs(int outputCount, std::string_view op,
                                             const std::vector<std::optional<Constant>>& inputs,
                                             const Attributes& attributes = {});
Constant runOperator(std::string_view op, const std::vector<std::optional<Constant>>& inputs,
                     const Attributes& attributes = {});

}  // namespace linnet::test
