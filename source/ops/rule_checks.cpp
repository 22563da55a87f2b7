#include "ops/rule_checks.h"

#include <limits>
#include <vector>

namespace linnet::neural {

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

void requireSingle(const ShapeContext& context, int index, const char* name) {
  if (context.hasInput(index)) {
    require(!provablyDiffer(elementCount(context.shape(index)), 1), name, " has the shape ",
            context.shape(index), "; expected one element");
  }
}

int64_t positiveAttribute(const Attributes& attributes, std::string_view name, int64_t fallback) {
  const int64_t value =
      fallback == 0 ? attributes.integer(name) : attributes.integer(name, fallback);
  require(value > 0 && value <= std::numeric_limits<int32_t>::max(), name, " is ", value,
          "; expected a positive 32-bit number");
  return value;
}

Dim positiveScalar(const ShapeContext& context, int index, const char* name) {
  context.requireType(index, kIndexTypes);
  requireSingle(context, index, name);
  const std::optional<SymbolicShape> elements = context.elements(index);
  const Dim value = elements ? (*elements)[0] : Dim::unknown();
  require(!value.known() || value.value() > 0, name, " is ", value, "; expected a positive number");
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

Attributes chosenAttributes(const Node& node, std::initializer_list<std::string_view> names) {
  Attributes attributes;
  for (const std::string_view name : names) {
    if (const Attribute::Content* content = node.attributes.find(name)) {
      attributes.set(name, *content);
    }
  }
  return attributes;
}

int knownRank(const GraphBuilder& builder, std::initializer_list<ValueId> ids) {
  for (const ValueId id : ids) {
    if (const std::optional<int> rank = builder.graph().rank(id)) {
      return *rank;
    }
  }
  fail(ErrorCode::kUnsupported, "the number of dimensions of its inputs must be known at load");
}

}  // namespace linnet::neural
