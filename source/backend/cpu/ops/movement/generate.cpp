// The operators whose output follows from shapes and attributes alone.
#include <algorithm>
#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/region_task.h"
#include "ops/movement/repeat.h"
#include "ops/movement/shape_queries.h"

namespace linnet::cpu {
namespace {

Task writeSizes(const Dims& sizes) {
  return [sizes](const RunContext& run) {
    std::copy(sizes.begin(), sizes.end(), run.output<int64_t>(0));
  };
}

Task planShape(Context& context) {
  const Dims& input = context.input(0).dims;
  const ReportedAxes axes = reportedAxes(context.attributes(), input.size());
  return writeSizes(input.slice(axes.first, axes.last));
}

Task planSize(Context& context) {
  return writeSizes({context.input(0).count()});
}

Task planConstantOfShape(Context& context) {
  const Constant value = fillValueOf(context.attributes());
  const StridedCopy fill = planFill(context, value.type(), context.output(0).count());
  return [fill, value](const RunContext& run) {
    fill.run(value.blob()->bytes().data(), run.output(0), run.workers());
  };
}

Task planRange(Context& context) {
  const int64_t count = context.output(0).count();
  return dispatchType<float, double, int32_t, int64_t>(
      context.output(0).type, [&]<typename T>(T) -> Task {
        using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
        const auto scalar = [&](int index) {
          return std::is_integral_v<T> ? static_cast<Wide>(context.integers(index).front())
                                       : static_cast<Wide>(context.reals(index).front());
        };
        return [count, start = scalar(0), delta = scalar(2)](const RunContext& run) {
          T* output = run.output<T>(0);
          CancelPoll(run.workers()).forEach(count, [&](int64_t index) {
            output[index] = static_cast<T>(start + static_cast<Wide>(index) * delta);
          });
        };
      });
}

}  // namespace

void addGenerators(CreatorRegistry& registry) {
  registry.add("Shape", {.plan = planShape, .types = kAllTypes});
  registry.add("Size", {.plan = planSize, .types = kAllTypes});
  registry.add("ConstantOfShape", {.plan = planConstantOfShape});
  registry.add("Range", {.plan = planRange, .types = {kFloat32, kFloat64, kInt32, kInt64}});
}

}  // namespace linnet::cpu
