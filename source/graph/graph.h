/// The model as data: nodes in the order that they run, over values that are each written once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "graph/constant.h"
#include "graph/dim.h"

namespace linnet {

/// An index into Graph::values.
using ValueId = int32_t;

/// Stands for an optional input or output that is left out.
inline constexpr ValueId kNoValue = -1;

/// What is known of a tensor before it is computed.
struct ValueFacts {
  DataType type = kUndefined;

  /// Empty if even the rank is unknown.
  std::optional<SymbolicShape> shape{};

  /// The elements of a short integer or bool tensor that was computed from shapes, so that a
  /// Reshape which reads it keeps the symbols.
  std::optional<SymbolicShape> elements{};
};

struct Value : ValueFacts {
  /// Empty for most values that passes make.
  std::string name{};

  std::optional<Constant> constant{};

  /// For an input or output of the model, the name of each dimension or "". Names only describe:
  /// models misuse them, so two dimensions of one name are not taken to be equal.
  Texts dimensionNames{};

  /// Asks that this value be stored inside `parent`, as the columns from `parentColumn` of its last
  /// axis, so that a Concat or Split has nothing to copy. The planner may decline.
  ValueId parent = kNoValue;
  int64_t parentColumn = 0;
};

struct Node {
  /// The name in the operator registry: "Conv", or "domain.Name" outside ONNX's own domain.
  std::string op;
  std::vector<ValueId> inputs{};
  std::vector<ValueId> outputs{};
  Attributes attributes{};
  std::string name{};

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kNoValue; }
};

/// A subgraph is closed: the outer values that it reads are extra inputs, after its own, and the
/// same values end its node's inputs. Outer constants are simply repeated in it.
///
/// An output may be an input or a constant, and may be listed twice.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  /// For the outermost graph. They stand apart from the values so that passes can replace those.
  Texts outputNames;

  /// These two invalidate references to values.
  ValueId addValue(Value value = {});
  ValueId addConstant(Constant constant, std::string name = {});

  /// Null if the value is absent or not constant.
  const Constant* constant(ValueId id) const;

  /// Empty if the rank is unknown.
  std::optional<int> rank(ValueId id) const;
};

/// Turns a value into a constant, with the facts to match.
void makeConstant(Value& value, Constant constant);

/// Such as "node 'conv1' (Conv)".
std::string describe(const Node& node);

}  // namespace linnet
