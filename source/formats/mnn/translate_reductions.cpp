#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

using schema::ReductionKind;

const char* reductionOperator(ReductionKind kind) {
  switch (kind) {
    case ReductionKind::Sum:
      return "ReduceSum";
    case ReductionKind::AbsoluteSum:
      return "ReduceL1";
    case ReductionKind::SquareSum:
      return "ReduceSumSquare";
    case ReductionKind::Mean:
      return "ReduceMean";
    case ReductionKind::Max:
    case ReductionKind::Any:
      return "ReduceMax";
    case ReductionKind::Min:
    case ReductionKind::All:
      return "ReduceMin";
    case ReductionKind::Product:
      return "ReduceProd";
    default:
      refuseNumber("the operation", kind);
  }
}

/// The innermost axis, other than the batch, that is longer than 1.
int64_t innermostLongAxis(const Translation& translation, ValueId x) {
  int64_t axis = translation.rank(x) - 1;
  while (axis > 1 && translation.size(x, axis) == 1) {
    --axis;
  }
  requireSupported(translation.size(x, axis).has_value(),
                   "without an axis, its input's size must be fixed");
  return axis;
}

/// Caffe's form keeps the rank, and gives several indices as floats, and then perhaps their values.
ValueId addCaffeArgMax(Translation& translation, const schema::ArgMax& table, bool largest) {
  requireSupported(table.softmax_threshold() == 0, "softmaxThreshold is not supported");
  const int64_t axis =
      table.axis() != 0 ? table.axis() : innermostLongAxis(translation, translation.input(0));
  const Outputs best = translation.addWithOutputs(
      2, "TopK", {translation.input(0), translation.integers({table.count()})},
      {{"axis", axis}, {"largest", int64_t{largest ? 1 : 0}}});
  const ValueId indices = translation.cast(best[1], kFloat32);
  return table.with_values() != 0 ? translation.add("Concat", {indices, best[0]}, {{"axis", axis}})
                                  : indices;
}

}  // namespace

Outputs translateReduction(Translation& translation) {
  const auto& reduction = translation.parameters<schema::Reduction>();
  ValueId x = translation.numberInput(0);
  if (reduction.kind() == ReductionKind::Any || reduction.kind() == ReductionKind::All) {
    x = translation.cast(translation.cast(x, kBool), kInt32);
  }
  const ValueId axes = translation.hasInput(1) ? translation.listInput(1)
                                               : translation.integers(axisList(reduction.axes()));
  return {translation.add(reductionOperator(reduction.kind()), {x, axes},
                          {{"keepdims", int64_t{reduction.keep_dims() ? 1 : 0}}})};
}

Outputs translateArgMax(Translation& translation) {
  const auto& table = translation.parameters<schema::ArgMax>();
  const bool largest = translation.op().type() == schema::OpType::ArgMax;
  if (translation.layout(0) == Layout::Packed) {
    return {addCaffeArgMax(translation, table, largest)};
  }
  const ValueId indices =
      translation.add(largest ? "ArgMax" : "ArgMin", {translation.input(0)},
                      {{"axis", int64_t{table.axis()}}, {"keepdims", int64_t{0}}});
  return {translation.cast(indices, kInt32)};
}

Outputs translateTopK(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::TopK>();
  const int64_t axis = translation.hasInput(2) ? translation.knownScalar(2) : -1;
  const Outputs best = translation.addWithOutputs(
      2, "TopK", {translation.input(0), translation.listInput(1)},
      {{"axis", axis}, {"largest", int64_t{table == nullptr || table->largest() ? 1 : 0}}});
  translation.setOutputLayout(translation.layout(1), 1);
  return {best[0], translation.cast(best[1], kInt32)};
}

}  // namespace linnet::mnn
