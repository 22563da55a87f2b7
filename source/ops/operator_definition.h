/// What an operator means to any backend. Operators carry the meaning of ONNX's newest opset: the
/// readers translate older forms.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "ops/shape_context.h"
#include "ops/signature.h"

namespace linnet {

class GraphBuilder;

/// Positions among a node's inputs.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> positions) {
    for (const int position : positions) {
      mask_ |= uint32_t{1} << position;
    }
  }

  /// Every second one, however many there are.
  static constexpr InputSet odd() {
    InputSet set;
    set.odd_ = true;
    return set;
  }

  constexpr bool contains(size_t position) const {
    return odd_ ? position % 2 == 1 : position < 32 && (mask_ >> position & 1) != 0;
  }

 private:
  uint32_t mask_ = 0;
  bool odd_ = false;
};

/// Rewrites a node as other operators, and returns a value for each of its outputs. Sizes, and even
/// ranks, may be unknown.
using Lowering = std::vector<ValueId> (*)(const Node&, GraphBuilder&);

struct OperatorDefinition {
  Arity inputs{};
  Arity outputs{};

  /// All that a file may give it: any other is refused. Declare one only if it is honoured, cannot
  /// change the result, or is refused where it would. Custom operators and a backend's own declare
  /// none.
  AttributeDeclarations attributes{};

  /// Checks attributes and input types, and sets output types. It always runs, even where ranks are
  /// unknown. Every output starts with the first input's type.
  void (*types)(ShapeContext&) = nullptr;

  /// Checks input shapes and sets output shapes. An output that it leaves has unknown rank, which
  /// is allowed at resize only with `dataDependentShape`.
  void (*shapes)(ShapeContext&) = nullptr;

  /// The inputs whose values the shape rule or the execution's resize reads.
  InputSet shapeInputs{};

  /// To more general operators. Used when no backend runs the operator itself.
  Lowering lower = nullptr;

  /// Runs the shape rule even if an input's rank is unknown.
  bool acceptsUnknownRank = false;

  /// Output shapes are known only once it has run, so it ends a segment.
  bool dataDependentShape = false;

  /// Reads the shapes of its inputs, never their elements.
  bool readsOnlyShapes = false;

  /// Refuses indices that are out of range, so it has work to do even if its output is empty.
  bool checksIndices = false;

  /// Each output element depends only on the input elements that broadcast to its position.
  bool elementwise = false;

  /// Gives other results each run, so it is never folded or merged.
  bool random = false;

  /// For a custom operator, whose rules need state: runs in place of `types` and `shapes`.
  std::function<void(ShapeContext&)> customRule{};
};

}  // namespace linnet
