#include "ops/shape_context.h"

namespace linnet {

int64_t RuleInput::integer(int64_t index) const {
  return constant != nullptr ? constant->integer(index) : readInteger(facts->type, data, index);
}

double RuleInput::real(int64_t index) const {
  return constant != nullptr ? constant->real(index) : readReal(facts->type, data, index);
}

const ValueFacts& ShapeContext::facts(int index) const {
  require(hasInput(index), "input ", index, " is missing");
  return *inputs_[index].facts;
}

const SymbolicShape& ShapeContext::shape(int index, int rank) const {
  const SymbolicShape& found = shape(index);
  require(found.size() == rank, "input ", index, " has ", found.size(), " dimensions; expected ",
          rank);
  return found;
}

void ShapeContext::requireType(int index, TypeSet types) const {
  require(types.contains(type(index)), "input ", index, " is ", type(index), "; expected ", types);
}

void ShapeContext::requireSameType(int index, int like) const {
  if (hasInput(index)) {
    requireType(index, {type(like)});
  }
}

std::optional<int64_t> ShapeContext::knownCount(int index) const {
  if (!facts(index).shape) {
    return std::nullopt;
  }
  const Dim count = elementCount(shape(index));
  return count.known() ? std::optional(count.value()) : std::nullopt;
}

std::optional<Integers> ShapeContext::integers(int index) const {
  const std::optional<int64_t> count = knownCount(index);
  if (count && (*count == 0 || inputs_[index].isKnown())) {
    Integers values(*count);
    for (int64_t position = 0; position < *count; ++position) {
      values[position] = inputs_[index].integer(position);
    }
    return values;
  }
  if (const std::optional<SymbolicShape>& symbols = facts(index).elements) {
    if (const std::optional<Dims> values = toConcrete(*symbols)) {
      return Integers(values->begin(), values->end());
    }
  }
  return std::nullopt;
}

std::optional<std::vector<double>> ShapeContext::reals(int index) const {
  const std::optional<int64_t> count = knownCount(index);
  if (!count || (*count > 0 && !inputs_[index].isKnown())) {
    return std::nullopt;
  }
  std::vector<double> values(*count);
  for (int64_t position = 0; position < *count; ++position) {
    values[position] = inputs_[index].real(position);
  }
  return values;
}

std::optional<SymbolicShape> ShapeContext::elements(int index) const {
  const std::optional<int64_t> count = knownCount(index);
  if (!count || *count > static_cast<int64_t>(kMaxRank) || kFloatTypes.contains(type(index))) {
    return std::nullopt;
  }
  if (!inputs_[index].isKnown()) {
    return facts(index).elements ? *facts(index).elements : unknownShape(*count);
  }
  SymbolicShape values;
  for (int64_t position = 0; position < *count; ++position) {
    values.pushBack(inputs_[index].integer(position));
  }
  return values;
}

void ShapeContext::setType(int index, DataType type) {
  if (index < outputCount()) {
    outputs_[index].type = type;
  }
}

void ShapeContext::setShape(int index, const SymbolicShape& shape) {
  for (const Dim& size : shape) {
    require(!size.known() || size.value() >= 0, "the output would have the shape ", shape);
  }
  if (index < outputCount()) {
    outputs_[index].shape = shape;
  }
}

void ShapeContext::setElements(int index, const SymbolicShape& elements) {
  if (index < outputCount()) {
    outputs_[index].elements = elements;
  }
}

}  // namespace linnet
