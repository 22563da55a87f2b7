/// Lets one plan serve a decoder at every length of its past.
///
/// Exporters compute positions and masks from the shape of the past, so each step has other shapes
/// and would need a plan of its own. Instead the graph is planned for the longest past that fits
/// the caches, and each run is told the *slack*: how much shorter the real one is. Two kinds of
/// value then differ from those of the plain graph.
///
/// - A *growing* value has an axis whose size is the past's plus a constant. It is computed at the
///   planned size, and only its start along that axis is right. That is enough for an operator that
///   treats each position alike, and for attention, which is told how many keys count.
/// - A *moving* value, such as the new tokens' positions, has elements that follow from the past's
///   length. Shapes are worked out from its planned form. All else reads its actual form, which a
///   run computes with a copy of the same nodes, from sizes that have the slack taken off.
///
/// Which sizes grow is read from a LengthProbe. What that shows of a moving value holds at other
/// numbers only if it was made by adding, scaling and picking sizes, so no other may decide a
/// shape. Any node that could let padding reach a result is refused, and the graph then runs at its
/// real shapes. Past the probe's longest total, a run must have no slack.
#pragma once

#include <optional>
#include <vector>

#include "ops/graph_builder.h"
#include "passes/length_probe.h"

namespace linnet::passes {

/// In order of storage, the elements are [any, length, inner]. A Reshape leaves that true, whatever
/// it does to the axes.
struct Growth {
  Dim length;
  Dim inner;
  bool padsWithZeros = false;
};

class PaddedLengths {
 public:
  /// The graph must still hold its nodes, and the probe must outlive this. `total` and `slack` are
  /// int64 scalars, of which the first is the real length of the past with the new tokens.
  PaddedLengths(GraphBuilder& builder, const LengthProbe& probe, ValueId total, ValueId slack);

  /// For an input of the graph that grows.
  void addInput(ValueId id, bool padsWithZeros);

  /// Appends a node, or what replaces it. Throws kUnsupported if it needs the real shapes.
  void rewrite(Node node);

  /// For a node that the caller rewrites. The value has the output's planned shape.
  void setActual(ValueId output, ValueId value);

  /// For a node that the caller leaves out.
  void setSame(ValueId output, ValueId input) { traits_[output] = traits_[input]; }

  // These take values of the original graph, which may be absent.

  ValueId actual(ValueId id) const { return id != kNoValue ? traits_[id].actual : id; }
  bool grows(ValueId id) const { return id != kNoValue && traits_[id].growth; }

  /// Refuses a growing value that has no axis of its growing size.
  int growingAxis(ValueId id) const;

 private:
  struct Traits {
    ValueId actual = kNoValue;
    std::optional<Growth> growth{};
    bool isNatural = false;  ///< No element is negative.
    bool isLinear = true;    ///< The probe shows how its elements follow the past at any sizes.

    /// It is 0 if each element is its own position along the growing axis. For a Concat of columns,
    /// it is a later one of which that holds. Otherwise it is -1.
    int countingColumn = -1;
  };

  const SymbolicShape& shape(ValueId id) const { return probe_.shape(id); }
  bool moves(ValueId id) const { return id != kNoValue && derived_[id] && actual(id) != id; }
  bool staysNatural(const Node& node) const;
  bool staysLinear(const Node& node) const;
  bool arePositions(ValueId indices) const;
  int countingColumnOf(const Node& node) const;
  int openAxis(ValueId id) const;
  std::optional<Growth> growthByShape(ValueId id) const;
  std::optional<Growth> growthOfResult(const Node& node) const;
  bool sumsOnlyZeros(const Node& node) const;
  bool scattersInPlace(const Node& node) const;
  bool appendsToPadding(const Node& node) const;
  ValueId positionsAlong(ValueId value, int axis);
  ValueId within(ValueId value, int axis, ValueId indices);
  ValueId skipPadding(ValueId indices, ValueId planned);
  ValueId indicesOfTable(ValueId indices);
  ValueId paddedIndices(const Node& gather);
  void rewriteShape(Node node);
  void rewriteCut(const Node& slice, int axis);
  void rewritePlainly(Node node);

  GraphBuilder& builder_;
  const LengthProbe& probe_;
  ValueId total_;
  ValueId slack_;
  std::vector<bool> derived_;
  std::vector<Traits> traits_;
};

}  // namespace linnet::passes
