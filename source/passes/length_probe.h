/// The facts of a decoder's graph when the length of its past is the one symbol, and every other
/// open size is a number. padded_lengths.h reads from them which sizes grow.
///
/// Shape rules follow no Slice between unknown bounds, as it might be clamped. But exporters write
/// `table[past:total]` for rows of positions or of a mask, and `table[size - total:]` for a bias.
/// The probe follows those, and notes how long a sequence can be before any of them is clamped.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Infers a graph's shapes. Where it computes the size of `axis` of `input` as a difference, such
/// as `total - tokens`, it reads that size instead: rules follow no difference, which might be
/// negative.
void resolveDifferences(Graph& graph, ValueId input, int axis, const OperatorRegistry& registry);

struct DecoderLengths {
  Dim past;
  Dim total;  ///< With the new tokens.
};

class LengthProbe {
 public:
  /// `probed` is a copy of `graph` whose inputs have the probe's sizes. `graph` has open sizes, and
  /// so shows what holds for any number of new tokens.
  LengthProbe(const Graph& graph, const DecoderLengths& lengths, Graph probed,
              const DecoderLengths& probedLengths, const OperatorRegistry& registry);

  const Dim& past() const { return probed_.past; }
  const Dim& total() const { return probed_.total; }
  size_t valueCount() const { return graph_.values.size(); }

  /// Refuses a value of unknown rank.
  const SymbolicShape& shape(ValueId id) const;
  const std::optional<SymbolicShape>& elements(ValueId id) const {
    return graph_.values[id].elements;
  }

  /// Whether a size is the past's length plus a number that is not negative.
  bool followsPast(const Dim& size) const;

  /// The axis along which a value was cut from a table, between bounds that depend on the past.
  std::optional<int> cutAxis(ValueId id) const;

  /// The longest total for which every cut lies within its table.
  int64_t longestTotal() const { return longestTotal_; }

 private:
  /// offset + past * (the length of the past) + tokens * (the number of new tokens)
  struct Bound {
    int64_t offset = 0;
    int64_t past = 0;
    int64_t tokens = 0;

    bool operator==(const Bound&) const = default;
  };

  std::optional<Bound> boundOf(const Graph& graph, ValueId id, int64_t size) const;
  void followDifference(const Graph& graph, const Node& node);
  void followCut(const Graph& graph, const Node& slice);

  Graph graph_;
  DecoderLengths open_;
  DecoderLengths probed_;
  std::map<ValueId, int> cutAxes_;
  int64_t longestTotal_ = std::numeric_limits<int64_t>::max();
};

}  // namespace linnet::passes
