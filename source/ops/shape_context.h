#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace linnet {

class OperatorRegistry;

/// One input as a rule sees it.
struct RuleInput {
  const ValueFacts* facts = nullptr;   ///< Null if the input is absent.
  const void* data = nullptr;          ///< Its bytes if they are known, at any alignment.
  const Constant* constant = nullptr;  ///< In place of `data`, which would keep a weight resident.

  bool isKnown() const { return data != nullptr || constant != nullptr; }
  int64_t integer(int64_t index) const;
  double real(int64_t index) const;
};

/// What an operator's type and shape rules work on. The same rules run at load, on symbolic sizes,
/// and at resize, where every size and every input in `OperatorDefinition::shapeInputs` is known.
/// A rule refuses only what is provably wrong, and at resize must refuse all that its execution
/// could not survive.
class ShapeContext {
 public:
  ShapeContext(const Node& node, std::span<const RuleInput> inputs, std::span<ValueFacts> outputs,
               const OperatorRegistry& registry)
      : node_(node), inputs_(inputs), outputs_(outputs), registry_(registry) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  const OperatorRegistry& registry() const { return registry_; }

  int inputCount() const { return static_cast<int>(inputs_.size()); }
  int outputCount() const { return static_cast<int>(outputs_.size()); }
  bool hasInput(int index) const { return index < inputCount() && inputs_[index].facts != nullptr; }
  bool hasOutput(int index) const { return node_.output(index) != kNoValue; }

  const RuleInput& input(int index) const { return inputs_[index]; }

  /// These refuse an absent input.
  const ValueFacts& facts(int index) const;
  DataType type(int index) const { return facts(index).type; }

  /// Always there, unless the operator set `acceptsUnknownRank`.
  const SymbolicShape& shape(int index) const { return *facts(index).shape; }

  /// Also refuses another rank.
  const SymbolicShape& shape(int index, int rank) const;

  void requireType(int index, TypeSet types) const;

  /// Refuses a type other than input `like`'s. Does nothing if input `index` is absent.
  void requireSameType(int index, int like) const;

  /// The elements of an input in `shapeInputs`, if they are known yet.
  std::optional<Integers> integers(int index) const;
  std::optional<std::vector<double>> reals(int index) const;

  /// The elements of a short integer or bool input as far as they are known: those that are not
  /// are fresh unknowns. Empty if its length is unknown or over kMaxRank.
  std::optional<SymbolicShape> elements(int index) const;

  /// Setters ignore an output past the node's last.
  void setType(int index, DataType type);
  void setShape(int index, const SymbolicShape& shape);
  void setElements(int index, const SymbolicShape& elements);

 private:
  /// The element count of an input whose shape is known.
  std::optional<int64_t> knownCount(int index) const;

  const Node& node_;
  std::span<const RuleInput> inputs_;
  std::span<ValueFacts> outputs_;
  const OperatorRegistry& registry_;
};

}  // namespace linnet
