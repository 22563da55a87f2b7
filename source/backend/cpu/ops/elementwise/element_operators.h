/// The elementwise operators, each as the steps that it adds to a program.
#pragma once

#include <map>
#include <span>
#include <string_view>

#include "backend/cpu/ops/elementwise/element_program.h"

namespace linnet::cpu {

inline constexpr TypeSet kHalfTypes{kFloat16, kBFloat16};

struct ElementOperator {
  /// `inputs` has a term for each of the node's.
  Term (*translate)(ElementProgram& program, const Node& node, std::span<const Term> inputs);

  /// As Creator::types.
  TypeSet types;
};

using ElementOperators = std::map<std::string_view, ElementOperator>;

const ElementOperators& elementOperators();

/// From any plain type to any other, as Cast does.
Term castTerm(ElementProgram& program, Term value, DataType target);

/// For float32 and float64. A clamp also takes integers.
Term activateTerm(ElementProgram& program, Term value, const Activation& activation);

/// The addresses of a node's inputs that are present, and then of its outputs. Elements of 4 bits
/// have no addresses, so such an operand is replaced by a copy with a byte for each.
class OperandAddresses {
 public:
  explicit OperandAddresses(Context& context);

  /// The type in which the copy holds its elements, or any other type as it is.
  static DataType typeFor(DataType type);

  /// Unpacks the inputs, calls `compute`, and packs the outputs.
  void with(const RunContext& run, FunctionRef<void(std::span<std::byte*>)> compute) const;

 private:
  struct Copy {
    int position;  ///< Among the addresses.
    DataType type;
    int64_t count;
    Scratch<uint8_t> bytes;
  };

  int inputCount_;
  int outputCount_;
  std::vector<Copy> copies_;
};

/// Starts a program with a node's inputs, and returns their terms.
std::vector<Term> addNodeInputs(ElementProgram& program, const Context& context);

/// Runs a program whose operands are a node's. Its inputs broadcast to its outputs' one shape.
Task planProgram(Context& context, ElementProgram program, std::string algorithm);

}  // namespace linnet::cpu
