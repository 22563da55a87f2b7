#include "backend/cpu/ops/movement/gather.h"

#include <algorithm>
#include <optional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/region_task.h"
#include "backend/cpu/ops/movement/selection.h"

namespace linnet::cpu {
namespace {

/// The first input, read where it lies if it is constant: an embedding table may be most of a
/// model, and an aligned copy would touch every row of it.
class GatheredData {
 public:
  explicit GatheredData(Context& context) {
    if (const Constant* table = context.takeConstant(0)) {
      table_ = table->blob()->bytes().data();
    }
  }

  const std::byte* bytes(const RunContext& run) const {
    return table_ != nullptr ? table_ : run.input(0);
  }

 private:
  const std::byte* table_ = nullptr;  ///< The program, which outlasts its plans, owns it.
};

Task planSelected(Context& context, const Selection& selection) {
  if (context.output(0).count() == 0) {
    return selection.planIndexCheck();
  }
  const Loop loop{.count = selection.count(),
                  .flopsPerItem = 32,
                  .bytesPerItem = 2 * static_cast<double>(selection.runBytes())};
  return [selection, loop, data = GatheredData(context),
          gather = context.kernels().copy.gather](const RunContext& run) {
    const int64_t bytes = selection.runBytes();
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      // Scattered indices miss the cache, and then take far longer than the loop expects.
      CancelPoll poll(run.workers());
      const auto copy = [&](const int64_t* offsets, int64_t first, int64_t count) {
        gather(data.bytes(run), offsets, count, bytes, run.output(0) + first * bytes);
        poll.step(count);
      };
      selection.visit(run.input(1), begin, end, copy);
    });
  };
}

/// What a Gather reads, if its indices are constant and evenly spaced.
std::optional<CopyRegion> evenlySpacedRegion(const Context& context, const AxisRuns& runs) {
  const Constant* indices = context.constant(1);
  if (indices == nullptr || context.constant(0) != nullptr) {
    return std::nullopt;
  }
  const auto position = [&](int64_t entry) {
    return checkedPosition(indices->integer(entry), runs.size);
  };
  const int64_t count = indices->count();
  const int64_t first = position(0);
  const int64_t step = count > 1 ? position(1) - first : 0;
  for (int64_t entry = 2; entry < count; ++entry) {
    if (position(entry) - position(entry - 1) != step) {
      return std::nullopt;
    }
  }
  return readRegion({runs.outer, count, runs.inner}, {runs.size * runs.inner, step * runs.inner, 1},
                    first * runs.inner);
}

Task planGather(Context& context) {
  if (context.output(0).count() == 0) {
    return Selection::ofSlices(context).planIndexCheck();
  }
  const Operand& data = context.input(0);
  const AxisRuns runs(data, context.attributes().integer("axis", 0));
  if (const std::optional<CopyRegion> region = evenlySpacedRegion(context, runs)) {
    return planRegion(context, *region);
  }
  const int64_t count = context.input(1).count();
  if (runs.outer == 1 || count == 1) {
    return planSelected(context, Selection::ofSlices(context));
  }
  // Every outer position reads the same offsets, so they are worked out once.
  return [runs, count, indexType = context.input(1).type, data = GatheredData(context),
          scratch = context.scratch<int64_t>(count),
          &kernels = context.kernels()](const RunContext& run) {
    int64_t* offsets = run.scratch(scratch);
    CancelPoll(run.workers()).forEach(count, [&](int64_t entry) {
      const int64_t index = indexAt(indexType, run.input(1), entry);
      offsets[entry] = checkedPosition(index, runs.size) * runs.runBytes;
    });
    gatherAlongAxis(kernels, run.workers(), runs, data.bytes(run), {offsets, offsets + count},
                    run.output(0));
  };
}

Task planGatherElements(Context& context) {
  return planSelected(context, Selection::ofElements(context));
}

Task planGatherNd(Context& context) {
  const auto batchAxes = static_cast<int>(context.attributes().integer("batch_dims", 0));
  return planSelected(context, Selection::ofTuples(context, batchAxes));
}

}  // namespace

AxisRuns::AxisRuns(const Operand& operand, std::optional<int64_t> axis) {
  const int first = axis ? normalizeAxis(*axis, operand.rank()) : 0;
  const int last = axis ? first + 1 : operand.rank();
  outer = elementCount(operand.dims, 0, first);
  size = elementCount(operand.dims, first, last);
  inner = elementCount(operand.dims, last, operand.rank());
  runBytes = byteSize(operand.type, inner);
}

void gatherAlongAxis(const kernels::Kernels& kernels, Workers& workers, const AxisRuns& runs,
                     const std::byte* source, std::span<const int64_t> offsets, std::byte* target) {
  const int64_t count = std::ssize(offsets);
  if (count == 0 || runs.runBytes == 0) {
    return;
  }
  const Loop loop{.count = runs.outer * count,
                  .flopsPerItem = 16,
                  .bytesPerItem = 2 * static_cast<double>(runs.runBytes)};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    CancelPoll poll(workers);
    int64_t entry = begin % count;
    for (int64_t outer = begin / count; begin < end; ++outer) {
      const int64_t taken = std::min(end - begin, count - entry);
      poll.forEachStretch(taken, [&](int64_t first, int64_t last) {
        kernels.copy.gather(source + outer * runs.size * runs.runBytes, &offsets[entry + first],
                            last - first, runs.runBytes, target + (begin + first) * runs.runBytes);
      });
      begin += taken;
      entry = 0;
    }
  });
}

void addGathers(CreatorRegistry& registry) {
  registry.add("Gather", {.plan = planGather});
  registry.add("GatherElements", {.plan = planGatherElements});
  registry.add("GatherND", {.plan = planGatherNd});
}

}  // namespace linnet::cpu
