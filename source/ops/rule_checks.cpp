#include "ops/rule_checks.h"

#include <limits>
#include <vector>

namespace linnet {

void indexedTypes(ShapeContext& context) {
  for (int index = 1; index < context.inputCount(); ++index) {
    requireIndexType(context, index);
  }
}

void sameShape(ShapeContext& context) {
  context.setShape(0, context.shape(0));
}

void requireIndexType(const ShapeContext& context, int index) {
  if (context.hasInput(index)) {
    context.requireType(index, kIndexTypes);
  }
}

void requireFloatInputs(const ShapeContext& context, std::initializer_list<int> others) {
  context.requireType(0, kFloatTypes);
  for (const int index : others) {
    context.requireSameType(index, 0);
  }
}

void requireShape(const ShapeContext& context, int index, const SymbolicShape& expected,
                  const char* name) {
  if (!context.hasInput(index)) {
    return;
  }
  const SymbolicShape& shape = context.shape(index);
  bool fits = shape.size() == expected.size();
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    fits = !provablyDiffer(shape[axis], expected[axis]);
  }
  require(fits, name, " has the shape ", shape, "; expected ", expected);
}

void requireOneElement(const ShapeContext& context, int index, const char* name) {
  if (context.hasInput(index) && context.facts(index).shape &&
      provablyDiffer(elementCount(context.shape(index)), 1)) {
    fail(ErrorCode::kInvalidModel, name != nullptr ? name : concat("input ", index),
         " has the shape ", context.shape(index), "; expected one element");
  }
}

void requireBroadcastsToFirst(const ShapeContext& context, int index) {
  if (!context.hasInput(index)) {
    return;
  }
  const SymbolicShape& target = context.shape(0);
  const SymbolicShape& shape = context.shape(index);
  const int missing = target.size() - shape.size();
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] == 1 || !provablyDiffer(shape[axis], target[missing + axis]);
  }
  require(fits, "input ", index, " has the shape ", shape, ", which does not broadcast to ",
          target);
}

int64_t positiveAttribute(const Attributes& attributes, std::string_view name, int64_t fallback) {
  const int64_t value =
      fallback == 0 ? attributes.integer(name) : attributes.integer(name, fallback);
  require(value > 0 && value <= std::numeric_limits<int32_t>::max(), name, " is ", value,
          "; expected a positive 32-bit number");
  return value;
}

Dim divideEvenly(const Dim& size, const Dim& parts, const char* what) {
  if (size.known() && parts.known()) {
    require(parts.value() > 0 && size.value() % parts.value() == 0, what, " (", size,
            ") cannot be divided into ", parts, " equal parts");
  }
  return exactDivide(size, parts);
}

SymbolicShape shapeByRuleOf(std::string_view op, const ShapeContext& context,
                            std::initializer_list<int> inputs) {
  std::vector<RuleInput> chosen;
  for (const int index : inputs) {
    chosen.push_back({.facts = context.hasInput(index) ? &context.facts(index) : nullptr});
  }
  ValueFacts output;
  ShapeContext inner(context.node(), chosen, {&output, 1}, context.registry());
  context.registry().at(op).shapes(inner);
  return output.shape.value();
}

}  // namespace linnet
