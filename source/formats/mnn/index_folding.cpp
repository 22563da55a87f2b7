#include "formats/mnn/index_folding.h"

#include <algorithm>
#include <optional>

namespace linnet::mnn {
namespace {

/// The operands are in the range of int32, so nothing overflows.
std::optional<int64_t> evaluateElement(const Node& node, const Integers& operands) {
  const int64_t left = operands.front();
  const int64_t right = operands.back();
  const std::string& op = node.op;
  if (op == "Add" || op == "Sub") {
    return op == "Add" ? left + right : left - right;
  }
  if (op == "Mul") {
    return left * right;
  }
  if (op == "Min" || op == "Max") {
    return op == "Min" ? std::min(left, right) : std::max(left, right);
  }
  if ((op == "Div" || op == "Mod") && left >= 0 && right > 0) {
    return op == "Div" ? left / right : left % right;
  }
  if (op == "Less" || op == "Equal") {
    return op == "Less" ? left < right : left == right;
  }
  if (op == "Where") {
    return left != 0 ? operands[1] : right;
  }
  return op == "Cast" ? std::optional(left) : std::nullopt;
}

bool fitsInt32(int64_t value) {
  return value >= INT32_MIN && value <= INT32_MAX;
}

std::optional<Dims> evaluateElementwise(const Graph& graph, const Node& node, int64_t count) {
  Dims elements;
  for (int64_t index = 0; index < count && node.inputs.size() <= 3; ++index) {
    Integers operands;
    for (const ValueId id : node.inputs) {
      const Constant* input = graph.constant(id);
      if (input == nullptr || kFloatTypes.contains(input->type()) ||
          (input->count() != 1 && input->count() != count)) {
        return std::nullopt;
      }
      operands.push_back(input->integer(input->count() == 1 ? 0 : index));
    }
    const std::optional<int64_t> element = std::all_of(operands.begin(), operands.end(), fitsInt32)
                                               ? evaluateElement(node, operands)
                                               : std::nullopt;
    if (!element || !fitsInt32(*element)) {
      return std::nullopt;
    }
    elements.pushBack(*element);
  }
  return elements.size() == count ? std::optional(elements) : std::nullopt;
}

Constant constantOfElements(DataType type, const Dims& dims, const Dims& elements) {
  if (type == kInt64) {
    return Constant::ofIntegers(elements).reshaped(dims);
  }
  std::vector<std::byte> bytes(byteSize(type, elements.size()));
  for (int index = 0; index < elements.size(); ++index) {
    writeReal(type, bytes.data(), index, static_cast<double>(elements[index]));
  }
  return {type, dims, Blob::copyOf(bytes)};
}

}  // namespace

void foldLastNode(Graph& graph) {
  const Node& node = graph.nodes.back();
  Value& output = graph.values[node.outputs.front()];
  const std::optional<Dims> dims = output.shape ? toConcrete(*output.shape) : std::nullopt;
  if (node.outputs.size() != 1 || !(kIndexTypes | TypeSet{kBool}).contains(output.type) || !dims ||
      elementCount(*dims) > static_cast<int64_t>(kMaxRank)) {
    return;
  }
  std::optional<Dims> elements = output.elements ? toConcrete(*output.elements) : std::nullopt;
  if (!elements) {
    elements = evaluateElementwise(graph, node, elementCount(*dims));
  }
  if (elements) {
    makeConstant(output, constantOfElements(output.type, *dims, *elements));
    graph.nodes.pop_back();
  }
}

}  // namespace linnet::mnn
