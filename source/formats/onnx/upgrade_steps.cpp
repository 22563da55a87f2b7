#include "formats/onnx/upgrade_steps.h"

#include <algorithm>
#include <utility>

namespace linnet::onnx {

ValueId OldNode::input(size_t index) const {
  require(node.input(index) != kNoValue, "input ", index, " is missing");
  return node.inputs[index];
}

void OldNode::setInput(size_t index, ValueId id) const {
  node.inputs.resize(std::max(node.inputs.size(), index + 1), kNoValue);
  node.inputs[index] = id;
}

void OldNode::addInput(size_t index, ValueId id) const {
  require(node.input(index) == kNoValue, "input ", index, " is surplus: in opset ", opset,
          " an attribute takes its place");
  setInput(index, id);
}

int OldNode::rankOfInput(size_t index) const {
  const ValueFacts& facts = graph.facts(input(index));
  requireSupported(facts.shape.has_value(), "in opset ", opset, " the rank of input ", index,
                   " must be known when the model is loaded");
  return facts.shape ? facts.shape->size() : 0;
}

ValueId OldNode::add(std::string_view op, std::vector<ValueId> inputs,
                     Attributes attributes) const {
  return graph.add(node, op, std::move(inputs), std::move(attributes));
}

ValueId OldNode::scalarLike(double number, ValueId like) const {
  if (const DataType type = graph.facts(like).type; kPlainTypes.contains(type)) {
    return graph.addConstant(Constant::scalar(type, number));
  }
  return add("CastLike", {graph.addConstant(Constant::scalar(kFloat32, number)), like});
}

void OldNode::requireForm(int inputs, const AttributeDeclarations& attributes) const {
  checkAttributes(node.attributes, attributes);
  refuseSurplus(graph.graph(), node.inputs, inputs, "input");
}

Attributes OldNode::take(AttributeDeclaration attribute, int64_t retired) const {
  Attributes taken;
  if (opset < retired && node.attributes.has(attribute.name)) {
    taken.set(attribute.name, *node.attributes.find(attribute.name));
    checkAttributes(taken, {&attribute, 1});
    node.attributes.erase(attribute.name);
  }
  return taken;
}

void OldNode::become(std::string_view op, std::vector<ValueId> inputs,
                     Attributes attributes) const {
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
}

}  // namespace linnet::onnx
