// Comparisons, and Where.
#include <functional>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"

namespace linnet::cpu {
namespace {

/// With `kSwapped`, the inputs change places, so that Greater shares the loops of Less.
template <typename Comparison, bool kSwapped>
Task planComparison(Context& context) {
  const DataType type = context.input(0).type;
  const auto compare = dispatchType<float, double, uint8_t, int32_t, int64_t, uint64_t>(
      type == kBool ? kUInt8 : type,
      []<typename T>(T) { return &combineElements<T, uint8_t, Comparison>; });
  return planElementwise(context, 2, kScalarStepCost, [compare](kernels::ElementBlock block) {
    if (kSwapped) {
      std::swap(block.inputs[0], block.inputs[1]);
    }
    compare(block);
  });
}

template <typename T>
void selectElements(const kernels::ElementBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const kernels::ElementBlock::Input& condition = block.inputs[0];
    const uint8_t* flags = static_cast<const uint8_t*>(condition.data) + row * condition.rowStride;
    T* output = static_cast<T*>(block.output) + row * block.outputStride;
    for (int64_t index = 0; index < block.columns; ++index) {
      const kernels::ElementBlock::Input& chosen =
          block.inputs[flags[index * condition.step] != 0 ? 1 : 2];
      output[index] =
          static_cast<const T*>(chosen.data)[row * chosen.rowStride + index * chosen.step];
    }
  }
}

Task planWhere(Context& context) {
  switch (sizeOf(context.output(0).type)) {
    case 1:
      return planElementwise(context, 3, kScalarStepCost, selectElements<uint8_t>);
    case 2:
      return planElementwise(context, 3, kScalarStepCost, selectElements<uint16_t>);
    case 4:
      return planElementwise(context, 3, kVectorStepCost, context.kernels().elementwise.select);
    default:
      return planElementwise(context, 3, kScalarStepCost, selectElements<uint64_t>);
  }
}

}  // namespace

void addLogicCreators(CreatorRegistry& registry) {
  const auto add = [&](const char* op, Task (*plan)(Context&)) {
    registry.add(op, {.plan = plan,
                      .types = {kFloat32, kFloat64, kBool, kUInt8, kInt32, kInt64, kUInt64},
                      .stridedRows = true});
  };
  add("Equal", planComparison<std::equal_to<>, false>);
  add("Less", planComparison<std::less<>, false>);
  add("LessOrEqual", planComparison<std::less_equal<>, false>);
  add("Greater", planComparison<std::less<>, true>);
  add("GreaterOrEqual", planComparison<std::less_equal<>, true>);
  registry.add("Where", {.plan = planWhere, .stridedRows = true});
}

}  // namespace linnet::cpu
