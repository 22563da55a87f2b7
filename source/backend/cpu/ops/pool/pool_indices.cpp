/// MaxPool with the place of each maximum, and MaxUnpool, which puts the maxima back there.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/pool/pool.h"
#include "ops/conv/window.h"

namespace linnet::cpu {
namespace {

struct IndexedPool {
  WindowAxes axes;
  Dims outputDims;
  Dims inputStrides;
  Dims indexStrides;
  int64_t planeSize = 0;
};

template <typename T>
void findWindowMaximum(const RunContext& run, const IndexedPool& pool, int64_t item) {
  const Dims position = unflatten(item, pool.outputDims);
  const int64_t planeStart = (position[0] * pool.outputDims[1] + position[1]) * pool.planeSize;
  Dims first;
  Dims counts;
  for (int axis = 0; axis < pool.axes.size(); ++axis) {
    const WindowAxis& window = pool.axes[axis];
    const WindowAxis::Taps taps = window.tapsInside(position[axis + 2]);
    first.pushBack(window.start(position[axis + 2]) + taps.begin * window.dilation);
    counts.pushBack(taps.end - taps.begin);
  }
  T best = -std::numeric_limits<T>::infinity();
  int64_t bestIndex = -1;
  Dims tap(counts.size(), 0);
  for (bool more = elementCount(counts) > 0; more; more = advance(tap, counts)) {
    Dims place = first;
    for (int axis = 0; axis < place.size(); ++axis) {
      place[axis] += tap[axis] * pool.axes[axis].dilation;
    }
    const T value = run.input<T>(0)[planeStart + offsetOf(place, pool.inputStrides)];
    if (value > best || std::isnan(value) || bestIndex < 0) {
      best = value;
      bestIndex = planeStart + offsetOf(place, pool.indexStrides);
    }
  }
  run.output<T>(0)[item] = best;
  if (auto* indices = run.output<int64_t>(1)) {
    indices[item] = bestIndex;
  }
}

Task planIndexedMaxPool(Context& context) {
  const Attributes& attributes = context.attributes();
  const Dims kernel(attributes.integers("kernel_shape"));
  Dims spatial = context.input(0).dims.slice(2, context.input(0).rank());
  IndexedPool pool{.axes = Window(attributes, kernel.size()).resolve(spatial, kernel),
                   .outputDims = context.output(0).dims,
                   .inputStrides = denseStrides(spatial),
                   .indexStrides = denseStrides(spatial),
                   .planeSize = elementCount(spatial)};
  if (attributes.flag("storage_order")) {
    std::reverse(spatial.begin(), spatial.end());
    pool.indexStrides = denseStrides(spatial);
    std::reverse(pool.indexStrides.begin(), pool.indexStrides.end());
  }
  const Loop loop{.count = context.output(0).count(),
                  .flopsPerItem = 64 * static_cast<double>(elementCount(kernel))};
  return dispatchType<float, double>(context.input(0).type, [&]<typename T>(T) -> Task {
    return [=](const RunContext& run) {
      run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
        for (int64_t item = begin; item < end; ++item) {
          findWindowMaximum<T>(run, pool, item);
        }
      });
    };
  });
}

Task planMaxUnpool(Context& context) {
  return [output = context.output(0), count = context.input(0).count()](const RunContext& run) {
    const int64_t size = sizeOf(output.type);
    const int64_t limit = output.count();
    CancelPoll poll(run.workers());
    poll.forEachStretch(output.bytes(), [&](int64_t begin, int64_t end) {
      std::memset(run.output(0) + begin, 0, end - begin);
    });
    poll.forEach(count, [&](int64_t item) {
      const int64_t index = run.input<int64_t>(1)[item];
      if (index < 0 || index >= limit) {
        fail(ErrorCode::kBadInput, "index ", index, " is outside the shape ", output.dims);
      }
      std::memcpy(run.output(0) + index * size, run.input(0) + item * size, size);
    });
  };
}

}  // namespace

void addPoolIndices(CreatorRegistry& registry) {
  registry.define(kIndexedMaxPool, builtinOperators().at("MaxPool"));
  registry.add(kIndexedMaxPool, {.plan = planIndexedMaxPool, .types = {kFloat32, kFloat64}});
  registry.add("MaxUnpool", {.plan = planMaxUnpool});
}

}  // namespace linnet::cpu
