/// The type rules, shape rules and checks that operators of several families share.
#pragma once

#include <string_view>

#include "ops/operator_registry.h"

namespace linnet {

/// The type rule of an operator whose inputs all have one type, from `kTypes`.
template <const TypeSet& kTypes>
void uniformTypes(ShapeContext& context) {
  context.requireType(0, kTypes);
  for (int index = 1; index < context.inputCount(); ++index) {
    context.requireSameType(index, 0);
  }
}

/// The type rule of an operator whose inputs after the first are all int32 or int64.
void indexedTypes(ShapeContext& context);

/// Gives the first output the first input's shape.
void sameShape(ShapeContext& context);

/// The same, for an operator whose attribute `axis` must name one of the input's axes.
template <int kDefaultAxis>
void sameShapeAlongAxis(ShapeContext& context) {
  normalizeAxis(context.attributes().integer("axis", kDefaultAxis), context.shape(0).size());
  sameShape(context);
}

/// Refuses an input that is present and is not int32 or int64.
void requireIndexType(const ShapeContext& context, int index);

/// The first input must be a float, and the inputs listed, if present, of the same type.
void requireFloatInputs(const ShapeContext& context, std::initializer_list<int> others);

/// Refuses an input whose shape provably differs from `expected`. It may be absent.
void requireShape(const ShapeContext& context, int index, const SymbolicShape& expected,
                  const char* name);

/// Refuses an input that provably has other than one element. It may be absent. The message calls
/// it by its position unless a name is given.
void requireOneElement(const ShapeContext& context, int index, const char* name = nullptr);

/// Refuses an input that is present and does not broadcast to the first input's shape.
void requireBroadcastsToFirst(const ShapeContext& context, int index);

/// An attribute that must be from 1 to 2^31 - 1. A fallback of 0 makes it required.
int64_t positiveAttribute(const Attributes& attributes, std::string_view name,
                          int64_t fallback = 0);

/// The size of each of `parts` equal parts of `size`.
Dim divideEvenly(const Dim& size, const Dim& parts, const char* what);

/// The shape that the rule of `op` gives for some of this node's inputs, with its attributes.
SymbolicShape shapeByRuleOf(std::string_view op, const ShapeContext& context,
                            std::initializer_list<int> inputs);

}  // namespace linnet
