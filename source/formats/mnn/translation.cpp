#include "formats/mnn/translation.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "ops/conv/window.h"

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

/// Replaces the graph's last node with a constant, if it gives a few integers that are known.
///
/// MNN's converter computes axes and the bounds of slices from ranks, in long chains of int32
/// arithmetic. The ranks of later tensors depend on them, and translation needs those ranks, so
/// this cannot wait for constant folding.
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

}  // namespace

Translation::Translation(const schema::Op& op, std::vector<Tagged> inputs, GraphBuilder& builder,
                         WeightSource& source, const Calibration& calibration)
    : op_(op),
      inputs_(std::move(inputs)),
      outputLayouts_(op.outputs()->size(), inputs_.empty() ? Layout::Nchw : inputs_[0].layout),
      builder_(builder),
      source_(source),
      calibration_(calibration) {}

const Tagged& Translation::tagged(size_t index) const {
  require(hasInput(index), "input ", index, " is missing");
  return inputs_[index];
}

std::vector<ValueId> Translation::inputs() const {
  std::vector<ValueId> ids{input(0)};
  while (ids.size() < inputCount()) {
    ids.push_back(input(ids.size()));
  }
  return ids;
}

ValueId Translation::numberInput(size_t index) const {
  const DataType given = type(input(index));
  requireSupported(given == kFloat32 || given == kInt32, "an input of type ", given,
                   " is not supported");
  return input(index);
}

ValueId Translation::listInput(size_t index) {
  const ValueId id = cast(input(index), kInt64);
  return graph().rank(id) == 1 ? id : add("Reshape", {id, integers({-1})});
}

Integers Translation::knownInput(size_t index) const {
  const Constant* values = graph().constant(input(index));
  if (values == nullptr) {
    fail(ErrorCode::kUnsupported, "input ", index, " must be known when the model is loaded");
  }
  source_.countCopy(values->count() > static_cast<int64_t>(2 * kMaxRank) ? values->count() : 0);
  Integers list(values->count());
  for (size_t position = 0; position < list.size(); ++position) {
    list[position] = values->integer(static_cast<int64_t>(position));
    require(list[position] >= INT32_MIN && list[position] <= INT32_MAX, "input ", index, " holds ",
            list[position], ", which is not an int32");
  }
  return list;
}

int64_t Translation::knownScalar(size_t index) const {
  const Integers values = knownInput(index);
  require(values.size() == 1, "input ", index, " has ", values.size(), " elements; expected 1");
  return values.front();
}

void Translation::setOutputLayout(Layout layout, size_t first) {
  if (layout < Layout::MIN || layout > Layout::MAX) {
    refuseNumber("the layout", layout);
  }
  for (size_t index = first; index < outputLayouts_.size(); ++index) {
    outputLayouts_[index] = layout;
  }
}

ValueId Translation::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  return addWithOutputs(1, op, std::move(inputs), std::move(attributes)).front();
}

Outputs Translation::addWithOutputs(int count, std::string_view op, std::vector<ValueId> inputs,
                                    Attributes attributes) {
  Outputs outputs = builder_.addWithOutputs(count, op, std::move(inputs), std::move(attributes));
  foldLastNode(graph());
  return outputs;
}

ValueId Translation::cast(ValueId id, DataType type) {
  return this->type(id) == type ? id : add("Cast", {id}, {{"to", static_cast<int64_t>(type)}});
}

ValueId Translation::sizes(ValueId id, int64_t first, int64_t last) {
  return add("Shape", {id}, {{"start", first}, {"end", last}});
}

ValueId Translation::extend(ValueId id, int count) {
  if (count <= 0) {
    return id;
  }
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), -count);
  return add("Unsqueeze", {id, integers(axes)});
}

ValueId Translation::convert(ValueId id, Layout from, Layout to) {
  if ((from == Layout::Nhwc) == (to == Layout::Nhwc) || rank(id) <= 2) {
    return id;
  }
  return builder_.transpose(
      id, to == Layout::Nhwc ? toChannelsLast(rank(id)) : toChannelsFirst(rank(id)));
}

ValueId Translation::onImage(FunctionRef<ValueId(ValueId)> operation) {
  constexpr int kImageRank = 4;
  const int given = graph().rank(input(0)).value_or(kImageRank);
  requireSupported(given >= 2 && given <= kImageRank, "an input of ", given,
                   " dimensions is not supported");
  ValueId result =
      operation(extend(convert(input(0), layout(0), Layout::Nchw), kImageRank - given));
  if (given < kImageRank) {
    result = add("Squeeze", {result, integers(given == 2 ? Integers{2, 3} : Integers{3})});
  }
  return convert(result, Layout::Nchw, layout(0));
}

int Translation::rank(ValueId id) const {
  const std::optional<int> known = graph().rank(id);
  requireSupported(known.has_value(),
                   "the rank of its input must be known when the model is loaded");
  return known.value_or(0);
}

std::optional<int64_t> Translation::size(ValueId id, int64_t axis) const {
  const std::optional<SymbolicShape>& shape = builder_.value(id).shape;
  const Dim extent = shape ? (*shape)[normalizeAxis(axis, shape->size())] : Dim::unknown();
  return extent.known() ? std::optional(extent.value()) : std::nullopt;
}

Integers axisList(const flatbuffers::Vector<int32_t>* list) {
  const std::span<const int32_t> values = elementsOf(list);
  requireSupported(values.size() <= kMaxRank, "it lists ", values.size(),
                   " dimensions; the limit is ", kMaxRank);
  return {values.begin(), values.end()};
}

DataType runningType(schema::ElementType type) {
  using schema::ElementType;
  switch (type) {
    case ElementType::Float32:
    case ElementType::Float64:
    case ElementType::Float16:
      return kFloat32;
    case ElementType::Int32:
    case ElementType::Int64:
    case ElementType::Bool:
      return kInt32;
    case ElementType::Int8:
    case ElementType::QuantizedInt8:
      return kInt8;
    case ElementType::UInt8:
    case ElementType::QuantizedUInt8:
      return kUInt8;
    case ElementType::BFloat16:
      return kBFloat16;
    default:
      refuseNumber("the element type", type);
  }
}

}  // namespace linnet::mnn
