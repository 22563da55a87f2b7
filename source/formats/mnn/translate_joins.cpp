#include <algorithm>
#include <iterator>
#include <string>

#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

/// Padding that repeats the edge, made of reversed slices.
ValueId addSymmetricPadding(Translation& translation) {
  const Integers pads = translation.knownInput(1);
  ValueId x = translation.input(0);
  require(std::ssize(pads) == int64_t{2} * translation.rank(x), "it has ", pads.size(),
          " pads; expected 2 for each axis");
  for (int64_t axis = 0; axis < translation.rank(x); ++axis) {
    const int64_t before = pads[2 * axis];
    const int64_t after = pads[2 * axis + 1];
    require(std::min(before, after) >= 0 &&
                std::max(before, after) <= translation.size(x, axis).value_or(INT32_MAX),
            "its pads do not fit axis ", axis);
    const auto reversed = [&](int64_t from, int64_t to) {
      return translation.add("Slice", {x, translation.integers({from}), translation.integers({to}),
                                       translation.integers({axis}), translation.integers({-1})});
    };
    std::vector<ValueId> parts{x};
    if (before > 0) {
      parts.insert(parts.begin(), reversed(before - 1, INT32_MIN));
    }
    if (after > 0) {
      parts.push_back(reversed(-1, -after - 1));
    }
    x = parts.size() > 1 ? translation.add("Concat", parts, {{"axis", axis}}) : x;
  }
  return x;
}

std::string padModeName(schema::PadKind kind) {
  switch (kind) {
    case schema::PadKind::Constant:
      return "constant";
    case schema::PadKind::Reflect:
      return "reflect";
    case schema::PadKind::Edge:
      return "edge";
    default:
      refuseNumber("the padding mode", kind);
  }
}

ValueId scalarInput(Translation& translation, size_t index) {
  const ValueId id = translation.input(index);
  return translation.graph().rank(id) == 0
             ? id
             : translation.add("Reshape", {id, translation.integers({})});
}

}  // namespace

Outputs translateConcat(Translation& translation) {
  const std::vector<ValueId> inputs = translation.inputs();
  // An empty input need not have the others' rank or type.
  std::vector<ValueId> parts;
  std::copy_if(inputs.begin(), inputs.end(), std::back_inserter(parts), [&](ValueId id) {
    const std::optional<SymbolicShape>& shape = translation.graph().values[id].shape;
    return !shape || elementCount(*shape) != 0;
  });
  return {translation.add("Concat", parts.empty() ? inputs : parts,
                          {{"axis", int64_t{translation.parameters<schema::Axis>().axis()}}})};
}

Outputs translatePack(Translation& translation) {
  const int64_t axis = translation.parameters<schema::Pack>().axis();
  std::vector<ValueId> parts = translation.inputs();
  for (ValueId& part : parts) {
    part = translation.add("Unsqueeze", {part, translation.integers({axis})});
  }
  return {translation.add("Concat", parts, {{"axis", axis}})};
}

Outputs translatePadding(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::Pad>();
  const schema::PadKind kind = table != nullptr ? table->kind() : schema::PadKind::Constant;
  if (kind == schema::PadKind::Symmetric) {
    return {addSymmetricPadding(translation)};
  }
  // MNN lists both pads of an axis together; Linnet lists all the leading ones first.
  const int64_t rank = translation.rank(translation.input(0));
  Integers order(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    order[axis] = 2 * axis;
    order[rank + axis] = 2 * axis + 1;
  }
  const ValueId pads =
      translation.add("Gather", {translation.listInput(1), translation.integers(order)});
  const ValueId value = translation.hasInput(2) ? scalarInput(translation, 2) : kNoValue;
  return {
      translation.add("Pad", {translation.input(0), pads, value}, {{"mode", padModeName(kind)}})};
}

Outputs translateFill(Translation& translation) {
  translation.setOutputLayout(translation.layout(1));
  return {translation.add("Expand", {scalarInput(translation, 1), translation.listInput(0)})};
}

Outputs translateTile(Translation& translation) {
  return {translation.add("Tile", {translation.input(0), translation.listInput(1)})};
}

Outputs translateRange(Translation& translation) {
  return {translation.add("Range", {scalarInput(translation, 0), scalarInput(translation, 1),
                                    scalarInput(translation, 2)})};
}

Outputs translateBroadcastTo(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::Axis>();
  const ValueId shape = translation.listInput(1);
  ValueId x = translation.input(0);
  if (table != nullptr && table->axis() != 0) {
    const int64_t rank = translation.size(shape, 0).value_or(INT32_MAX);
    requireSupported(rank <= int64_t{kMaxRank}, "its output must have a fixed rank of at most ",
                     kMaxRank);
    x = translation.extend(x, static_cast<int>(rank) - translation.rank(x));
  }
  return {translation.add("Expand", {x, shape})};
}

}  // namespace linnet::mnn
