/// Translates MNN's operators that join, pad, repeat and slice.
#include <algorithm>
#include <bit>
#include <iterator>
#include <numeric>
#include <string>

#include "formats/mnn/translation.h"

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

ValueId joinLists(Translation& translation, const std::vector<ValueId>& lists) {
  return translation.add("Concat", lists, {{"axis", int64_t{0}}});
}

/// The size of each part, of which one may be -1. Empty if the parts are equal.
Integers partSizes(const Translation& translation, const schema::Split& table) {
  const std::span<const int32_t> points = elementsOf(table.points());
  const size_t parts = translation.outputCount();
  if (table.framework() == schema::Framework::Caffe) {
    require(points.size() + 1 >= parts, "it has ", points.size(), " cuts for ", parts, " outputs");
    Integers sizes(points.begin(), points.begin() + translation.outputCount() - 1);
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
    return sizes;
  }
  if (translation.hasInput(1)) {
    return translation.knownInput(1);
  }
  if (points.size() != 1) {
    require(points.empty() || points.size() == parts, "it has ", points.size(), " sizes for ",
            parts, " outputs");
    return {points.begin(), points.end()};
  }
  if (table.framework() == schema::Framework::Torch) {
    Integers sizes(parts, points.front());
    sizes.back() = -1;
    return sizes;
  }
  require(points.front() == translation.outputCount(), "it has ", parts, " outputs for ",
          points.front(), " parts");
  return {};
}

/// TensorFlow's slice, as one Slice, a Gather for each axis that is dropped, and one Unsqueeze.
class MaskedSlice {
 public:
  MaskedSlice(Translation& translation, const schema::StridedSlice& table)
      : translation_(translation),
        table_(table),
        begins_(translation.listInput(1)),
        ends_(translation.listInput(2)) {}

  ValueId add() {
    const std::optional<int64_t> count = translation_.size(begins_, 0);
    requireSupported(count && *count <= int64_t{kMaxRank},
                     "it must have a fixed number of bounds, at most ", kMaxRank);
    const Integers strides =
        translation_.hasInput(3) ? translation_.knownInput(3) : Integers(count.value_or(0), 1);
    require(count == std::ssize(strides), "its bounds and strides differ in number");
    for (int entry = 0; entry < std::ssize(strides); ++entry) {
      if (isSet(table_.ellipsis_mask(), entry)) {
        skipEllipsis(static_cast<int>(strides.size()));
      } else if (isSet(table_.new_axis_mask(), entry)) {
        newAxes_.push_back(outputAxis_++);
      } else if (isSet(table_.shrink_mask(), entry)) {
        dropped_.emplace_back(inputAxis_++, entry);
      } else {
        addRange(entry, strides[entry]);
      }
    }
    return emit();
  }

 private:
  static bool isSet(int32_t mask, int entry) { return (mask >> entry & 1) != 0; }

  void skipEllipsis(int entries) {
    const auto newAxes = static_cast<uint32_t>(table_.new_axis_mask()) & ((1U << entries) - 1);
    const int skipped =
        translation_.rank(translation_.input(0)) - (entries - 1 - std::popcount(newAxes));
    require(skipped >= 0, "it has more bounds than its input has axes");
    inputAxis_ += skipped;
    outputAxis_ += skipped;
  }

  void addRange(int entry, int64_t stride) {
    const bool fromEdge = isSet(table_.begin_mask(), entry);
    const bool toEdge = isSet(table_.end_mask(), entry);
    const auto bound = [&](ValueId list, bool atEdge, bool atFarEdge) {
      return atEdge ? translation_.integers({atFarEdge ? INT32_MAX : INT32_MIN})
                    : translation_.add("Gather", {list, translation_.integers({entry})});
    };
    if (!fromEdge || !toEdge || stride != 1) {
      starts_.push_back(bound(begins_, fromEdge, stride < 0));
      stops_.push_back(bound(ends_, toEdge, stride > 0));
      axes_.push_back(inputAxis_);
      steps_.push_back(stride);
    }
    ++inputAxis_;
    ++outputAxis_;
  }

  ValueId emit() {
    ValueId x = translation_.input(0);
    if (!axes_.empty()) {
      x = translation_.add("Slice",
                           {x, joinLists(translation_, starts_), joinLists(translation_, stops_),
                            translation_.integers(axes_), translation_.integers(steps_)});
    }
    for (auto drop = dropped_.rbegin(); drop != dropped_.rend(); ++drop) {
      const ValueId index =
          translation_.add("Gather", {begins_, translation_.scalar(kInt64, drop->second)});
      x = translation_.add("Gather", {x, index}, {{"axis", drop->first}});
    }
    return newAxes_.empty() ? x
                            : translation_.add("Unsqueeze", {x, translation_.integers(newAxes_)});
  }

  Translation& translation_;
  const schema::StridedSlice& table_;
  ValueId begins_;
  ValueId ends_;
  int64_t inputAxis_ = 0;
  int64_t outputAxis_ = 0;
  std::vector<ValueId> starts_;
  std::vector<ValueId> stops_;
  Integers axes_;
  Integers steps_;
  Integers newAxes_;
  std::vector<std::pair<int64_t, int>> dropped_;  ///< An axis of the input, and its entry.
};

Outputs translateSplit(Translation& translation) {
  const auto& table = translation.parameters<schema::Split>();
  const ValueId x = translation.input(0);
  Attributes attributes{{"axis", int64_t{table.axis()}}};
  Integers sizes = partSizes(translation, table);
  if (sizes.empty()) {
    attributes.set("num_outputs", int64_t{translation.outputCount()});
    return translation.addWithOutputs(translation.outputCount(), "Split", {x},
                                      std::move(attributes));
  }
  ValueId list = translation.integers(sizes);
  if (const auto rest = std::find(sizes.begin(), sizes.end(), -1); rest != sizes.end()) {
    const int64_t others = std::accumulate(sizes.begin(), sizes.end(), int64_t{1});
    const int axis = normalizeAxis(table.axis(), translation.rank(x));
    list = joinLists(translation, {translation.integers({sizes.begin(), rest}),
                                   translation.add("Sub", {translation.sizes(x, axis, axis + 1),
                                                           translation.integers({others})}),
                                   translation.integers({rest + 1, sizes.end()})});
  }
  return translation.addWithOutputs(translation.outputCount(), "Split", {x, list},
                                    std::move(attributes));
}

Outputs translateUnpack(Translation& translation) {
  const int64_t axis = translation.parameters<schema::Axis>().axis();
  Outputs slices(translation.outputCount());
  for (int index = 0; index < translation.outputCount(); ++index) {
    slices[index] = translation.add(
        "Gather", {translation.input(0), translation.scalar(kInt64, index)}, {{"axis", axis}});
  }
  return slices;
}

Outputs translateSlice(Translation& translation) {
  const ValueId begins = translation.listInput(1);
  const ValueId sizes = translation.listInput(2);
  const ValueId zero = translation.scalar(kInt64, 0);
  const ValueId ends = translation.add("Add", {begins, sizes});
  // A slice runs to the end if its size is -1, or if it counts from the end and reaches it.
  const ValueId farEnd = translation.scalar(kInt64, INT32_MAX);
  const ValueId endsFromEnd =
      translation.add("Where", {translation.add("Less", {ends, zero}), ends, farEnd});
  const ValueId wrapped =
      translation.add("Where", {translation.add("Less", {begins, zero}), endsFromEnd, ends});
  return {translation.add(
      "Slice",
      {translation.input(0), begins,
       translation.add("Where", {translation.add("Less", {sizes, zero}), farEnd, wrapped})})};
}

Outputs translateStridedSlice(Translation& translation) {
  const auto& table = translation.parameters<schema::StridedSlice>();
  if (table.from_onnx() == 0) {
    requireSupported(!translation.hasInput(4), "writing into a slice is not supported");
    return {MaskedSlice(translation, table).add()};
  }
  std::vector<ValueId> inputs{translation.input(0)};
  for (size_t index = 1; index < translation.inputCount(); ++index) {
    inputs.push_back(translation.hasInput(index) ? translation.listInput(index) : kNoValue);
  }
  return {translation.add("Slice", inputs)};
}

Outputs translateGather(Translation& translation) {
  int64_t axis = 0;
  if (const auto* table = translation.optionalParameters<schema::Axis>()) {
    axis = table->axis();
  } else if (translation.hasInput(2)) {
    axis = translation.knownScalar(2);
  }
  return {
      translation.add("Gather", {translation.input(0), translation.input(1)}, {{"axis", axis}})};
}

}  // namespace

std::span<const Translator> movementTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::BroadcastTo, translateBroadcastTo},
      {OpType::Concat, translateConcat},
      {OpType::Fill, translateFill},
      {OpType::Gather, translateGather},
      {OpType::GatherV2, translateGather},
      {OpType::Pack, translatePack},
      {OpType::Padding, translatePadding},
      {OpType::Range, translateRange},
      {OpType::Slice, translateSplit},
      {OpType::SliceTf, translateSlice},
      {OpType::StridedSlice, translateStridedSlice},
      {OpType::Tile, translateTile},
      {OpType::Unpack, translateUnpack},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
