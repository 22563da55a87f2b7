// The operators whose output is their first input, read with other strides.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "ops/control/shape_check.h"
#include "ops/integer_lists.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

Task planView(Context& context) {
  context.makeView(0, 0);
  return {};
}

/// Other operators rely on a bool being 0 or 1.
Task planBitCast(Context& context) {
  if (context.output(0).type != kBool) {
    return planView(context);
  }
  return [count = context.output(0).count()](const RunContext& run) {
    std::transform(run.input<uint8_t>(0), run.input<uint8_t>(0) + count, run.output<bool>(0),
                   [](uint8_t byte) { return byte != 0; });
  };
}

Task planTranspose(Context& context) {
  const Dims& input = context.input(0).dims;
  return planRegion(context,
                    transposedRegion(input, permutationOf(context.attributes(), input.size())));
}

template <auto kShuffleOf>
Task planBlockShuffle(Context& context) {
  const BlockShuffle shuffle = kShuffleOf(context.attributes(), context.input(0).dims);
  return planRegion(context, transposedRegion(shuffle.sizes, shuffle.permutation));
}

Task planSlice(Context& context) {
  const Dims& input = context.input(0).dims;
  const Integers starts = context.integers(1);
  const Integers ends = context.integers(2);
  const Integers steps = context.hasInput(4) ? context.integers(4) : Integers(starts.size(), 1);
  const Dims axes = normalizeAxes(
      context.hasInput(3) ? context.integers(3) : firstAxes(std::ssize(starts)), input.size());
  CopyRegion region = readRegion(context.output(0).dims, denseStrides(input));
  for (int entry = 0; entry < axes.size(); ++entry) {
    const int64_t axis = axes[entry];
    const SliceRange range = resolveSlice(input[axis], starts[entry], ends[entry], steps[entry]);
    region.sourceOffset += range.start * region.sourceStrides[axis];
    region.sourceStrides[axis] *= range.step;
  }
  return planRegion(context, region);
}

Task planExpand(Context& context) {
  const Dims& output = context.output(0).dims;
  return planRegion(context, readRegion(output, broadcastStrides(context.input(0).dims, output)));
}

/// Each axis becomes its repeats and itself. Sizes of 1 are left out to stay within the rank limit.
Task planTile(Context& context) {
  const Dims& input = context.input(0).dims;
  const Dims inputStrides = denseStrides(input);
  const Integers repeats = context.integers(1);
  Dims sizes;
  Dims strides;
  const auto addAxis = [&](int64_t size, int64_t stride) {
    if (size != 1) {
      sizes.pushBack(size);
      strides.pushBack(stride);
    }
  };
  for (int axis = 0; axis < input.size(); ++axis) {
    addAxis(repeats[axis], 0);
    addAxis(input[axis], inputStrides[axis]);
  }
  return planRegion(context, readRegion(sizes, strides));
}

}  // namespace

void addRearrangements(CreatorRegistry& registry) {
  for (const char* op : {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    registry.add(op, {.plan = planView, .types = kAllTypes});
  }
  // Its shape rule does all the work.
  registry.add(kShapeCheck, {.plan = [](Context&) { return Task(); }, .types = kAllTypes});
  registry.add("BitCast", {.plan = planBitCast, .types = kAllTypes});
  registry.add("Transpose", {.plan = planTranspose});
  registry.add("DepthToSpace", {.plan = planBlockShuffle<depthToSpaceShuffle>});
  registry.add("SpaceToDepth", {.plan = planBlockShuffle<spaceToDepthShuffle>});
  registry.add("Slice", {.plan = planSlice});
  registry.add("Expand", {.plan = planExpand});
  registry.add("Tile", {.plan = planTile});
}

}  // namespace linnet::cpu
