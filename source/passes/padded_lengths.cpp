#include "passes/padded_lengths.h"

#include <algorithm>
#include <utility>

#include "ops/composite.h"
#include "ops/control/shape_check.h"
#include "ops/derived_values.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/movement/reshape.h"

namespace linnet::passes {
namespace {

bool isOneOf(const Node& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.op) > 0;
}

void requirePaddable(bool condition) {
  requireSupported(condition, "a value depends on the real length of the past");
}

}  // namespace

PaddedLengths::PaddedLengths(GraphBuilder& builder, const LengthProbe& probe, ValueId total,
                             ValueId slack)
    : builder_(builder),
      probe_(probe),
      total_(total),
      slack_(slack),
      derived_(findDerivedValues(builder.graph(), builder.registry())),
      traits_(probe.valueCount()) {
  for (ValueId id = 0; id < std::ssize(traits_); ++id) {
    const Constant* constant = builder.graph().constant(id);
    traits_[id] = {.actual = id,
                   .isNatural = constant != nullptr && constant->count() == 1 &&
                                constant->type() == kInt64 && constant->integer(0) >= 0};
  }
}

void PaddedLengths::addInput(ValueId id, bool padsWithZeros) {
  const Dim length = shape(id)[openAxis(id)];
  traits_[id].growth = {length, elementCount(shape(id), openAxis(id) + 1, shape(id).size()),
                        padsWithZeros};
}

void PaddedLengths::setActual(ValueId output, ValueId value) {
  traits_[output] = {value, growthByShape(output)};
}

int PaddedLengths::openAxis(ValueId id) const {
  const auto isOpen = [](const Dim& size) { return !size.known(); };
  requirePaddable(std::ranges::count_if(shape(id), isOpen) == 1);
  return static_cast<int>(std::ranges::find_if(shape(id), isOpen) - shape(id).begin());
}

int PaddedLengths::growingAxis(ValueId id) const {
  const int axis = openAxis(id);
  const Growth growth = traits_[id].growth.value_or(Growth());
  requirePaddable(shape(id)[axis] == growth.length &&
                  elementCount(shape(id), axis + 1, shape(id).size()) == growth.inner);
  return axis;
}

std::optional<Growth> PaddedLengths::growthByShape(ValueId id) const {
  if (toConcrete(shape(id))) {
    return std::nullopt;
  }
  const int axis = openAxis(id);
  requirePaddable(probe_.followsPast(shape(id)[axis]));
  return Growth{shape(id)[axis], elementCount(shape(id), axis + 1, shape(id).size())};
}

bool PaddedLengths::staysNatural(const Node& node) const {
  const auto isNatural = [&](ValueId id) { return traits_[id].isNatural; };
  if (isOneOf(node, {"Add", "Concat", "Max", "Mul", "Range"})) {
    return std::ranges::all_of(node.inputs, isNatural);
  }
  return node.op == "Shape" ||
         ((isReshape(node.op) || isOneOf(node, {"Expand", "Gather", "Slice"})) &&
          isNatural(node.inputs[0]));
}

bool PaddedLengths::staysLinear(const Node& node) const {
  const auto isLinear = [&](ValueId id) { return id == kNoValue || traits_[id].isLinear; };
  const auto isFixed = [&](ValueId id) {
    return id == kNoValue || moves(id) || builder_.graph().constant(id) != nullptr;
  };
  return std::ranges::all_of(node.inputs, isLinear) &&
         (isReshape(node.op) || isOneOf(node, {"Add", "Cast", "Concat", "Sub"}) ||
          (isOneOf(node, {"Div", "Gather", "Mul", "Slice", "Where"}) &&
           std::ranges::all_of(node.inputs, isFixed)));
}

/// Whether indices can be taken as they are. A negative one would count from the end of the
/// padding, and a fixed one might lie in it.
bool PaddedLengths::arePositions(ValueId indices) const {
  return traits_[indices].isNatural && grows(indices);
}

/// For a node whose result grows.
int PaddedLengths::countingColumnOf(const Node& node) const {
  const Graph& graph = builder_.graph();
  const auto counts = [&](ValueId id) { return traits_[id].countingColumn == 0; };
  if (node.op == "Range") {
    return constantList(graph, node.inputs[0]) == Integers{0} &&
                   constantList(graph, node.inputs[2]) == Integers{1}
               ? 0
               : -1;
  }
  if (node.op != "Concat") {
    const bool keeps = isReshape(node.op) || isOneOf(node, {"Expand", "Slice"});
    return keeps && counts(node.inputs[0]) ? 0 : -1;
  }
  const auto found = std::find_if(node.inputs.begin() + 1, node.inputs.end(), counts);
  const auto isColumn = [&](ValueId id) { return shape(id).back() == 1; };
  return found != node.inputs.end() && std::ranges::all_of(node.inputs, isColumn) &&
                 shape(node.outputs[0]).back() == std::ssize(node.inputs)
             ? static_cast<int>(found - node.inputs.begin())
             : -1;
}

/// PyTorch assigns to a slice of a mask with a ScatterND over a grid. If that keeps each position
/// of the growing axis, padding is written only to padding.
bool PaddedLengths::scattersInPlace(const Node& node) const {
  const auto growing = [&](ValueId id) { return grows(id); };
  return node.op == "ScatterND" && std::ranges::all_of(node.inputs, growing) &&
         growingAxis(node.inputs[0]) > 0 &&
         traits_[node.inputs[1]].countingColumn == growingAxis(node.inputs[0]);
}

/// As where ONNX Runtime GenAI counts the tokens of a mask.
bool PaddedLengths::sumsOnlyZeros(const Node& node) const {
  return node.op == "ReduceSum" && traits_[node.inputs[0]].growth.value_or(Growth()).padsWithZeros;
}

/// As where a mask is the zeros of the past, and then a triangle for the new tokens.
bool PaddedLengths::appendsToPadding(const Node& node) const {
  return node.op == "Concat" && grows(node.inputs[0]) &&
         normalizeAxis(node.attributes.integer("axis"), shape(node.inputs[0]).size()) ==
             growingAxis(node.inputs[0]);
}

/// For a node with an input that grows, or a shape that moves.
std::optional<Growth> PaddedLengths::growthOfResult(const Node& node) const {
  requirePaddable(node.outputs.size() == 1 && node.outputs[0] != kNoValue);
  if (isReshape(node.op) || node.op == "Cast") {
    requirePaddable(grows(node.inputs[0]) && !toConcrete(shape(node.outputs[0])));
    return traits_[node.inputs[0]].growth;
  }
  const std::optional<Growth> growth = growthByShape(node.outputs[0]);
  if (isOneOf(node, {"Gather", "GatherND"}) && grows(node.inputs[0])) {
    requirePaddable(node.op == "Gather" || arePositions(node.inputs[1]));
    for (const ValueId id : node.inputs) {
      if (grows(id) && (node.op == "GatherND" || id != node.inputs[0])) {
        growingAxis(id);
      }
    }
    return growth;
  }
  const bool treatsPositionsAlike =
      builder_.registry().at(node.op).elementwise ||
      isOneOf(node,
              {"Concat", "ConstantOfShape", "Expand", "Gather", "Slice", "Transpose", "Trilu"}) ||
      scattersInPlace(node) || (node.op == "CumSum" && !node.attributes.flag("reverse"));
  requirePaddable(node.op == "Range" || sumsOnlyZeros(node) || (treatsPositionsAlike && growth));
  for (const ValueId id : std::span(node.inputs).subspan(appendsToPadding(node) ? 1 : 0)) {
    if (grows(id)) {
      const Dim length = shape(id)[growingAxis(id)];
      requirePaddable(!growth || length == growth->length);
    }
  }
  return growth;
}

ValueId PaddedLengths::positionsAlong(ValueId value, int axis) {
  return addRange(builder_, builder_.integers({0}), sizeAlong(builder_, value, axis));
}

/// Keeps the indices that are themselves padding from passing the end of an axis.
ValueId PaddedLengths::within(ValueId value, int axis, ValueId indices) {
  const ValueId size = builder_.add("Squeeze", {sizeAlong(builder_, value, axis)});
  return builder_.add("Clip", {indices, kNoValue, addWithScalar(builder_, "Sub", size, 1)});
}

/// For an axis with padding after its first `planned - slack` positions: moves the indices beyond
/// those past the padding.
ValueId PaddedLengths::skipPadding(ValueId indices, ValueId planned) {
  const ValueId length = builder_.add("Sub", {addReshape(builder_, planned, {}), slack_});
  return builder_.add("Where", {builder_.add("Less", {indices, length}), indices,
                                builder_.add("Add", {indices, slack_})});
}

/// Those that are padding may lie outside the table, so they become 0.
ValueId PaddedLengths::indicesOfTable(ValueId indices) {
  const int axis = growingAxis(indices);
  requirePaddable(shape(indices)[axis] == probe_.total());
  Integers sizes(shape(indices).size() - axis, 1);
  sizes[0] = -1;
  const ValueId positions = positionsAlong(actual(indices), axis);
  const ValueId isReal = builder_.add(
      "Less", {builder_.add("Reshape", {positions, builder_.integers(sizes)}), total_});
  return builder_.add("Where",
                      {isReal, actual(indices), builder_.scalar(builder_.type(indices), 0)});
}

ValueId PaddedLengths::paddedIndices(const Node& gather) {
  const ValueId data = gather.inputs[0];
  const SymbolicShape& sizes = shape(data);
  const Growth growth = traits_[data].growth.value_or(Growth());
  const int axis = openAxis(data);
  requirePaddable(elementCount(sizes, axis + 1, sizes.size()) == growth.inner);
  ValueId indices = actual(gather.inputs[1]);
  if (normalizeAxis(gather.attributes.integer("axis", 0), sizes.size()) != axis) {
    requirePaddable(sizes[axis] == growth.length && !grows(gather.inputs[1]));
    return indices;
  }
  if (sizes[axis] == growth.length && !grows(gather.inputs[1])) {
    // A negative index counts from the real end, and one that is out of range stays so.
    indices = builder_.cast(indices, kInt64);
    return builder_.add("Where", {addWithScalar(builder_, "Less", indices, 0),
                                  builder_.add("Sub", {indices, slack_}),
                                  skipPadding(indices, sizeAlong(builder_, actual(data), axis))});
  }
  requirePaddable(arePositions(gather.inputs[1]));
  if (sizes[axis] == growth.length) {
    return indices;
  }
  // PyTorch's older exporter indexes a mask by flattening it, which puts padding between its rows.
  requirePaddable(growth.length == probe_.total());
  const ValueId rows = builder_.add("Div", {indices, total_});
  const ValueId moved = builder_.add("Add", {indices, builder_.add("Mul", {rows, slack_})});
  return within(actual(data), axis, moved);
}

void PaddedLengths::rewriteShape(Node node) {
  const ValueId sizes = node.outputs[0];
  const bool readsGrowing = grows(node.inputs[0]);
  node.inputs[0] = actual(node.inputs[0]);
  builder_.graph().nodes.push_back(std::move(node));
  Integers growing;
  for (const Dim& size : probe_.elements(sizes).value_or(SymbolicShape())) {
    requirePaddable(!readsGrowing || size.known() || (size - probe_.past()).known());
    growing.push_back(readsGrowing && !size.known() ? 1 : 0);
  }
  requirePaddable(!readsGrowing || !growing.empty());
  if (std::ranges::count(growing, 1) > 0) {
    const ValueId excess = builder_.add("Mul", {builder_.integers(growing), slack_});
    traits_[sizes].actual = builder_.add("Sub", {sizes, excess});
  }
}

/// The planned cut has the right size. If its start moves, so do the positions that it takes.
void PaddedLengths::rewriteCut(const Node& slice, int axis) {
  const ValueId table = slice.inputs[0];
  const ValueId start = slice.inputs[1];
  const ValueId result = slice.outputs[0];
  const std::optional<SymbolicShape>& stored = builder_.value(table).shape;
  requirePaddable(derived_[result] && stored && (*stored)[axis].known() &&
                  traits_[start].isLinear && traits_[slice.inputs[2]].isLinear);
  builder_.graph().nodes.push_back(slice);
  const auto cut = [&](ValueId whole, int along) {
    return sliceAlong(builder_, whole, along, start, slice.inputs[2]);
  };
  ValueId value = result;
  if (moves(start)) {
    const ValueId shift = builder_.add("Sub", {actual(start), start});
    const ValueId indices = builder_.add("Add", {cut(positionsAlong(table, axis), 0), shift});
    value = addAlongAxis(builder_, "Gather", {actual(table), within(table, axis, indices)}, axis);
  } else if (moves(table)) {
    value = cut(actual(table), axis);
  }
  traits_[result] = {.actual = value, .growth = growthByShape(result), .isLinear = false};
}

void PaddedLengths::rewrite(Node node) {
  const ValueId result = node.output(0);
  builder_.nameNodes(node.name);
  if (result != kNoValue) {
    traits_[result].isNatural = staysNatural(node);
  }
  if (node.op == "Shape") {
    rewriteShape(std::move(node));
  } else if (const std::optional<int> axis = probe_.cutAxis(result)) {
    rewriteCut(node, *axis);
  } else if (appendsToPadding(node)) {
    const ValueId first = node.inputs[0];
    const int joined = growingAxis(first);
    rewritePlainly(std::move(node));
    // Closes the gap that the padding leaves.
    const ValueId whole = actual(result);
    const ValueId indices =
        skipPadding(positionsAlong(whole, joined), sizeAlong(builder_, actual(first), joined));
    traits_[result].actual =
        addAlongAxis(builder_, "Gather", {whole, within(whole, joined, indices)}, joined);
  } else {
    rewritePlainly(std::move(node));
  }
}

void PaddedLengths::rewritePlainly(Node node) {
  const OperatorDefinition& definition = builder_.registry().at(node.op);
  const ValueId result = node.output(0);
  std::vector<ValueId> inputs = node.inputs;
  bool isPadded = false;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = inputs[index];
    const bool decidesShapes = definition.shapeInputs.contains(index);
    requirePaddable(!decidesShapes || id == kNoValue ||
                    (!grows(id) && (traits_[id].isLinear || node.op == kShapeCheck)));
    isPadded = isPadded || grows(id) || (decidesShapes && moves(id));
    inputs[index] = decidesShapes && moves(id) ? id : actual(id);
  }
  if (isPadded && node.op != kShapeCheck) {
    const std::optional<Growth> growth = growthOfResult(node);
    traits_[result].growth = growth;
    traits_[result].countingColumn = growth ? countingColumnOf(node) : -1;
    if (node.op == "Gather") {
      inputs[1] = grows(node.inputs[0]) ? paddedIndices(node) : indicesOfTable(node.inputs[1]);
    }
  }

  const auto isDerived = [&](ValueId id) { return id != kNoValue && derived_[id]; };
  if (definition.readsOnlyShapes || std::ranges::none_of(node.outputs, isDerived)) {
    node.inputs = std::move(inputs);
    builder_.graph().nodes.push_back(std::move(node));
    return;
  }
  builder_.graph().nodes.push_back(node);
  if (node.op == "Range" && moves(node.inputs[0])) {
    const ValueId shift = builder_.add("Sub", {actual(node.inputs[0]), node.inputs[0]});
    traits_[result].actual = builder_.add("Add", {result, shift});
    return;
  }
  const bool isLinear = staysLinear(node);
  for (size_t index = 0; inputs != node.inputs && index < node.outputs.size(); ++index) {
    const ValueId id = node.outputs[index];
    if (id != kNoValue &&
        !(isLinear && toConcrete(probe_.elements(id).value_or(unknownShape(1))))) {
      traits_[id].isLinear = isLinear;
      traits_[id].actual = builder_.addWithOutputs(static_cast<int>(node.outputs.size()), node.op,
                                                   inputs, node.attributes)[index];
    }
  }
}

}  // namespace linnet::passes
