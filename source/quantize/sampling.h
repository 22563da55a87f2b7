/// What is learnt by running a graph on the samples.
#pragma once

#include <linnet/quantize.h>

#include <map>
#include <optional>
#include <vector>

#include "api/model.h"

namespace linnet::quantizer {

/// It always includes zero.
struct Range {
  float low = 0;
  float high = 0;
};

/// Loads a graph as if from the file that `original` came from.
Interpreter loadLike(const Model& original, Graph graph);

class Sampler {
 public:
  Sampler(const Model& original, const QuantizeOptions& options);

  std::map<ValueId, Range> measureRanges(const Graph& graph, const std::vector<ValueId>& values);

  /// The relative error of each of the values in `changed`, whose ids are those of `exact`. Empty
  /// for one that is not float32, or that differs in shape.
  std::vector<std::optional<double>> measureErrors(const Graph& exact, const Graph& changed,
                                                   const std::vector<ValueId>& values);

 private:
  /// A session whose outputs are these values.
  Session watch(Graph graph, const std::vector<ValueId>& values) const;

  void runSample(size_t index, std::initializer_list<Session*> sessions);
  void trimRanges(Session& session, std::vector<Range>& ranges);

  const Model& original_;
  const QuantizeOptions& options_;
  Runtime runtime_;
  size_t runsDone_ = 0;
  size_t runCount_;
};

}  // namespace linnet::quantizer
