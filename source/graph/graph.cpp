#include "graph/graph.h"

namespace linnet {

ValueId Graph::addValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::addConstant(Constant constant, std::string name) {
  const ValueId id = addValue();
  values[id].name = std::move(name);
  makeConstant(values[id], std::move(constant));
  return id;
}

const Constant* Graph::constant(ValueId id) const {
  return id != kNoValue && values[id].constant ? &*values[id].constant : nullptr;
}

std::optional<int> Graph::rank(ValueId id) const {
  return values[id].shape ? std::optional(values[id].shape->size()) : std::nullopt;
}

void makeConstant(Value& value, Constant constant) {
  value.type = constant.type();
  value.shape = toSymbolic(constant.dims());
  value.elements.reset();
  value.constant = std::move(constant);
}

std::string describe(const Node& node) {
  const std::string op = quote(node.op);
  return concat("node ", node.name.empty() ? "" : quote(node.name) + " ", "(",
                op.substr(1, op.size() - 2), ")");
}

}  // namespace linnet
