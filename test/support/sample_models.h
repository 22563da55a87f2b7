/// Graphs and checks that the tests of sessions have in common.
#pragma once

#include <functional>

#include "support/test_model.h"

namespace linnet::test {

/// A dense layer with a Tanh, over the last axis.
ValueId addDenseLayer(GraphBuilder& model, ValueId input, int64_t from, int64_t to, uint32_t seed);

/// From float32 [length, 16] to the same: dense layers around self-attention, and a Reshape whose
/// target is computed from the length.
void buildSequenceModel(TestModel& model);

/// From float32 [batch, 3, height, width] to [batch, 10]: convolutions, a residual, a Concat,
/// pools.
void buildImageModel(TestModel& model);

/// A subgraph with inputs of these types, whose outputs `build` gives.
GraphPtr subgraph(
    const std::vector<DataType>& inputs,
    const std::function<std::vector<ValueId>(GraphBuilder&, const std::vector<ValueId>&)>& build);

/// Whether a Status or Result is an error with this code, whose message has each of the phrases.
testing::AssertionResult isError(const Error* error, ErrorCode code, const Texts& phrases);

template <typename Outcome>
testing::AssertionResult failsWith(const Outcome& outcome, ErrorCode code,
                                   const Texts& phrases = {}) {
  return isError(outcome ? nullptr : &outcome.error(), code, phrases);
}

}  // namespace linnet::test
