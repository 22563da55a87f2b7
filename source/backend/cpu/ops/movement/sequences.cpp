// The operators that treat each sequence of a batch by a length or position of its own.
#include "ops/movement/sequences.h"

#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/gather.h"
#include "backend/cpu/ops/movement/region_task.h"
#include "backend/cpu/ops/movement/selection.h"

namespace linnet::cpu {
namespace {

Task planReverseSequence(Context& context) {
  const AxisRuns runs(context.input(0), 1);
  const bool timeFirst = context.attributes().integer("time_axis", 0) == 0;
  const int64_t steps = timeFirst ? runs.outer : runs.size;
  const int64_t stepBytes = (timeFirst ? runs.size : 1) * runs.runBytes;
  const int64_t sequenceBytes = (timeFirst ? 1 : runs.size) * runs.runBytes;
  const Loop loop{.count = context.input(1).count(),
                  .bytesPerItem = 2 * static_cast<double>(steps * runs.runBytes)};
  return [=, lengthType = context.input(1).type](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      for (int64_t sequence = begin; sequence < end; ++sequence) {
        const int64_t length = indexAt(lengthType, run.input(1), sequence);
        if (length < 0 || length > steps) {
          fail(ErrorCode::kBadInput, "a sequence has the length ", length, "; expected 0 to ",
               steps);
        }
        for (int64_t step = 0; step < steps && runs.runBytes > 0; ++step) {
          const int64_t source = step < length ? length - 1 - step : step;
          poll.copy(run.input(0) + sequence * sequenceBytes + source * stepBytes, runs.runBytes,
                    run.output(0) + sequence * sequenceBytes + step * stepBytes);
        }
      }
    });
  };
}

/// Where in a cache of `size` steps an update of `steps` begins.
int64_t cachePosition(int64_t index, int64_t steps, int64_t size, bool circular) {
  if (circular) {
    return index % size + (index % size < 0 ? size : 0);
  }
  if (index < 0 || index > size - steps) {
    fail(ErrorCode::kBadInput, "an update of ", steps, " steps at ", index,
         " does not fit a cache of ", size);
  }
  return index;
}

Task planTensorScatter(Context& context) {
  const int64_t axis = context.attributes().integer("axis", -2);
  const AxisRuns cache(context.input(0), axis);
  const int64_t steps = AxisRuns(context.input(1), axis).size;
  const DataType indexType = context.hasInput(2) ? context.input(2).type : kUndefined;
  const Loop loop{.count = steps > 0 ? cache.outer : 0,
                  .bytesPerItem = 2 * static_cast<double>(steps * cache.runBytes)};
  return [=, batch = context.input(0).dims[0], start = StartingCopy(context),
          circular = isCircularCache(context.attributes())](const RunContext& run) {
    start.run(run);
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      for (int64_t line = begin; line < end; ++line) {
        const int64_t sequence = line / (cache.outer / batch);
        const int64_t index =
            indexType != kUndefined ? indexAt(indexType, run.input(2), sequence) : 0;
        const int64_t first = cachePosition(index, steps, cache.size, circular);
        const int64_t unwrapped = std::min(steps, cache.size - first) * cache.runBytes;
        const std::byte* update = run.input(1) + line * steps * cache.runBytes;
        std::byte* target = run.output(0) + line * cache.size * cache.runBytes;
        poll.copy(update, unwrapped, target + first * cache.runBytes);
        poll.copy(update + unwrapped, steps * cache.runBytes - unwrapped, target);
      }
    });
  };
}

}  // namespace

void addSequenceMoves(CreatorRegistry& registry) {
  registry.add("ReverseSequence", {.plan = planReverseSequence});
  registry.add("TensorScatter", {.plan = planTensorScatter});
}

}  // namespace linnet::cpu
