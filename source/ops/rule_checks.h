/// Checks that the rules of several neural operators make.
#pragma once

#include <string_view>

#include "ops/graph_builder.h"

namespace linnet::neural {

/// The first input must be a float, and the inputs listed, if present, of the same type.
void requireFloatInputs(const ShapeContext& context, std::initializer_list<int> others);

/// Refuses an input whose shape provably differs from `expected`. It may be absent.
void requireShape(const ShapeContext& context, int index, const SymbolicShape& expected,
                  const char* name);

/// Refuses an input that provably has other than one element. It may be absent.
void requireSingle(const ShapeContext& context, int index, const char* name);

/// An attribute that must be from 1 to 2^31 - 1. A fallback of 0 makes it required.
int64_t positiveAttribute(const Attributes& attributes, std::string_view name,
                          int64_t fallback = 0);

/// The value of an input with one element, which must be positive. Unknown until it is given.
Dim positiveScalar(const ShapeContext& context, int index, const char* name);

/// The size of each of `parts` equal parts of `size`.
Dim divideEvenly(const Dim& size, const Dim& parts, const char* what);

/// The shape that the rule of `op` gives for some of this node's inputs, with its attributes.
SymbolicShape shapeByRuleOf(std::string_view op, const ShapeContext& context,
                            std::initializer_list<int> inputs);

/// For lowerings: those of a node's attributes that are named.
Attributes chosenAttributes(const Node& node, std::initializer_list<std::string_view> names);

/// For lowerings: the rank of the first of `ids` for which it is known. Refuses if there is none.
int knownRank(const GraphBuilder& builder, std::initializer_list<ValueId> ids);

}  // namespace linnet::neural
