// Gather, GatherElements, GatherND and ReverseSequence.
#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/selection.h"
#include "backend/cpu/ops/movement/strided_copy.h"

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
                  .bytesPerItem = 2 * static_cast<double>(selection.sliceBytes())};
  return [selection, loop, data = GatheredData(context),
          gather = context.kernels().copy.gather](const RunContext& run) {
    const int64_t bytes = selection.sliceBytes();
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
std::optional<CopyRegion> evenlySpacedRegion(const Context& context, const AxisSplit& split) {
  const Constant* indices = context.constant(1);
  if (indices == nullptr || context.constant(0) != nullptr) {
    return std::nullopt;
  }
  const auto position = [&](int64_t entry) {
    return checkedPosition(indices->integer(entry), split.length);
  };
  const int64_t count = indices->count();
  const int64_t first = position(0);
  const int64_t step = count > 1 ? position(1) - first : 0;
  for (int64_t entry = 2; entry < count; ++entry) {
    if (position(entry) - position(entry - 1) != step) {
      return std::nullopt;
    }
  }
  return readRegion({split.outer, count, split.inner},
                    {split.length * split.inner, step * split.inner, 1}, first * split.inner);
}

Task planGather(Context& context) {
  if (context.output(0).count() == 0) {
    return Selection::ofSlices(context).planIndexCheck();
  }
  const Operand& data = context.input(0);
  const AxisSplit split = AxisSplit::at(data, context.attributes().integer("axis", 0));
  if (const std::optional<CopyRegion> region = evenlySpacedRegion(context, split)) {
    return planRegion(context, *region);
  }
  const int64_t count = context.input(1).count();
  if (split.outer == 1 || count == 1) {
    return planSelected(context, Selection::ofSlices(context));
  }
  // Every outer position reads the same offsets, so they are worked out once.
  return [split, count, indexType = context.input(1).type, data = GatheredData(context),
          scratch = context.scratch<int64_t>(count),
          &kernels = context.kernels()](const RunContext& run) {
    int64_t* offsets = run.scratch(scratch);
    CancelPoll(run.workers()).forEach(count, [&](int64_t entry) {
      const int64_t index = indexAt(indexType, run.input(1), entry);
      offsets[entry] = checkedPosition(index, split.length) * split.rowBytes();
    });
    gatherAlongAxis(kernels, run.workers(), split, data.bytes(run), {offsets, offsets + count},
                    run.output(0));
  };
}

/// `step` is in bytes, as the axis's stride is.
template <typename Word>
void gatherRowOfWords(const std::byte* source, kernels::IndexedAxis axis, int64_t step,
                      std::span<const int64_t> indices, Word* target) {
#pragma GCC unroll 4
  for (int64_t index : indices) {
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(axis.size)) [[unlikely]] {
      index = checkedPosition(index, axis.size);
    }
    std::memcpy(target++, source + index * axis.stride, sizeof(Word));
    source += step;
  }
}

/// For long rows of words. A Selection would pass over the offsets three times, and wait on memory
/// in each. This checks an index and follows it in one step.
template <typename Word>
Task planRowsOfWords(Context& context) {
  const Dims& sizes = context.input(1).dims;
  const int axis = normalizeAxis(context.attributes().integer("axis", 0), sizes.size());
  const int64_t size = context.input(0).dims[axis];
  Dims strides = denseStrides(context.input(0).dims);
  const int64_t indexedStride = std::exchange(strides[axis], 0);
  const Loop loop{
      .count = elementCount(sizes), .flopsPerItem = 32, .bytesPerItem = 2 * sizeof(Word)};
  return [=, data = GatheredData(context)](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      for (Dims position = unflatten(begin, sizes); begin < end; advance(position, sizes)) {
        constexpr int64_t kMostAtOnce = 4096;
        const int64_t count = std::min({end - begin, sizes.back() - position.back(), kMostAtOnce});
        gatherRowOfWords<Word>(data.bytes(run) + offsetOf(position, strides) * sizeof(Word),
                               {size, indexedStride * int64_t{sizeof(Word)}},
                               strides.back() * int64_t{sizeof(Word)},
                               {run.input<int64_t>(1) + begin, static_cast<size_t>(count)},
                               run.output<Word>(0) + begin);
        poll.step(count);
        position.back() += count - 1;
        begin += count;
      }
    });
  };
}

Task planGatherElements(Context& context) {
  constexpr int64_t kLongRow = 64;
  const Operand& indices = context.input(1);
  const int bits = bitsOf(context.input(0).type);
  if (indices.type == kInt64 && indices.count() > 0 && indices.dims.back() >= kLongRow &&
      bits >= 32) {
    return bits == 32 ? planRowsOfWords<uint32_t>(context) : planRowsOfWords<uint64_t>(context);
  }
  return planSelected(context, Selection::ofElements(context));
}

Task planGatherNd(Context& context) {
  const auto batchAxes = static_cast<int>(context.attributes().integer("batch_dims", 0));
  return planSelected(context, Selection::ofTuples(context, batchAxes));
}

Task planReverseSequence(Context& context) {
  const AxisSplit split = AxisSplit::at(context.input(0), 1);
  const bool timeFirst = context.attributes().integer("time_axis", 0) == 0;
  const int64_t steps = timeFirst ? split.outer : split.length;
  const int64_t stepBytes = (timeFirst ? split.length : 1) * split.rowBytes();
  const int64_t sequenceBytes = (timeFirst ? 1 : split.length) * split.rowBytes();
  const int64_t sequences = context.input(1).count();
  const int64_t bytes = split.rowBytes();
  const Loop loop{.count = bytes > 0 ? sequences * steps : 0,
                  .flopsPerItem = 32,
                  .bytesPerItem = 2 * static_cast<double>(bytes)};
  return [=, lengthType = context.input(1).type,
          gather = context.kernels().copy.gather](const RunContext& run) {
    CancelPoll(run.workers()).forEach(sequences, [&](int64_t sequence) {
      const int64_t length = indexAt(lengthType, run.input(1), sequence);
      if (length < 0 || length > steps) {
        fail(ErrorCode::kBadInput, "a sequence has the length ", length, "; expected 0 to ", steps);
      }
    });
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      std::array<int64_t, 256> offsets;
      while (begin < end) {
        const int64_t outer = begin / split.length;
        const int64_t first = begin % split.length;
        const int64_t count = std::min({end - begin, split.length - first, std::ssize(offsets)});
        for (int64_t inner = first; inner < first + count; ++inner) {
          const int64_t sequence = timeFirst ? inner : outer;
          const int64_t step = timeFirst ? outer : inner;
          const int64_t length = indexAt(lengthType, run.input(1), sequence);
          offsets[inner - first] =
              sequence * sequenceBytes + (step < length ? length - 1 - step : step) * stepBytes;
        }
        gather(run.input(0), offsets.data(), count, bytes, run.output(0) + begin * bytes);
        poll.step(count * bytes);
        begin += count;
      }
    });
  };
}

}  // namespace

void addGathers(CreatorRegistry& registry) {
  registry.add("Gather", {.plan = planGather});
  registry.add("GatherElements", {.plan = planGatherElements});
  registry.add("GatherND", {.plan = planGatherNd});
  registry.add("ReverseSequence", {.plan = planReverseSequence});
}

}  // namespace linnet::cpu
