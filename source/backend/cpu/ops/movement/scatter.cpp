#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/region_task.h"
#include "backend/cpu/ops/movement/selection.h"
#include "base/half.h"
#include "ops/movement/indexing.h"

namespace linnet::cpu {
namespace {

template <typename T>
T reducedUpdate(ScatterReduction reduction, T present, T update) {
  using enum ScatterReduction;
  if constexpr (std::is_same_v<T, Float16>) {
    return toFloat16(reducedUpdate(reduction, toFloat(present), toFloat(update)));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return toBFloat16(reducedUpdate(reduction, toFloat(present), toFloat(update)));
  } else {
    if (reduction == kAdd || reduction == kMultiply) {
      // Unsigned arithmetic wraps where signed would be undefined.
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
      const auto left = static_cast<Wide>(+present);
      const auto right = static_cast<Wide>(+update);
      return static_cast<T>(reduction == kAdd ? left + right : left * right);
    }
    const bool isNan = update != update;  // NOLINT(misc-redundant-expression)
    return isNan || (reduction == kMax ? update > present : update < present) ? update : present;
  }
}

/// As CopyKernels::scatter, but combines each run with what is there.
using ScatterReducer = void (*)(ScatterReduction, const std::byte* source, const int64_t* offsets,
                                int64_t count, int64_t bytes, std::byte* target);

template <typename T>
void reduceScattered(ScatterReduction reduction, const std::byte* source, const int64_t* offsets,
                     int64_t count, int64_t bytes, std::byte* target) {
  const T* update = reinterpret_cast<const T*>(source);
  for (int64_t run = 0; run < count; ++run) {
    T* const first = reinterpret_cast<T*>(target + offsets[run]);
    for (T* element = first; element < first + bytes / sizeof(T); ++element) {
      *element = reducedUpdate(reduction, *element, *update++);
    }
  }
}

/// Indices may repeat, so the updates are applied in order on one thread.
Task planScatter(Context& context, const Selection& selection) {
  const ScatterReducer reduce =
      dispatchType<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
                   uint16_t, uint32_t, uint64_t, bool>(
          context.output(0).type,
          []<typename T>(T) -> ScatterReducer { return reduceScattered<T>; });
  return [selection, reduce, reduction = scatterReductionOf(context.attributes()),
          start = StartingCopy(context),
          scatter = context.kernels().copy.scatter](const RunContext& run) {
    start.run(run);
    const int64_t bytes = selection.runBytes();
    const auto apply = [&](const std::byte* updates, const int64_t* offsets, int64_t count,
                           int64_t runBytes, std::byte* target) {
      if (reduction == ScatterReduction::kReplace) {
        scatter(updates, offsets, count, runBytes, target);
      } else {
        reduce(reduction, updates, offsets, count, runBytes, target);
      }
    };
    constexpr int64_t kLongRunBytes = 4096;
    CancelPoll poll(run.workers());
    selection.visit(run.input(1), 0, selection.count(),
                    [&](const int64_t* offsets, int64_t first, int64_t count) {
                      const std::byte* updates = run.input(2) + first * bytes;
                      if (bytes < kLongRunBytes) {
                        apply(updates, offsets, count, bytes, run.output(0));
                        poll.step(count * bytes);
                        return;
                      }
                      for (int64_t index = 0; index < count; ++index) {
                        poll.forEachStretch(bytes, [&](int64_t begin, int64_t end) {
                          apply(updates + index * bytes + begin, offsets + index, 1, end - begin,
                                run.output(0) + begin);
                        });
                      }
                    });
  };
}

Task planScatterElements(Context& context) {
  return planScatter(context, Selection::ofElements(context));
}

Task planScatterNd(Context& context) {
  return planScatter(context, Selection::ofTuples(context, 0));
}

}  // namespace

void addScatters(CreatorRegistry& registry) {
  registry.add("ScatterElements", {.plan = planScatterElements});
  registry.add("ScatterND", {.plan = planScatterNd});
}

}  // namespace linnet::cpu
