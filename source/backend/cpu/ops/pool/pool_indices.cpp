/// MaxPool with the place of each maximum, and MaxUnpool, which puts the maxima back there.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/conv/plane_blocks.h"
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

/// A kernel finds the tap that wins each window, and tables turn that into a value and an index.
class BlockedIndexedPool {
 public:
  BlockedIndexedPool(Context& context, const IndexedPool& pool)
      : argMax_(context.kernels().window.planar.argMax),
        pool_(pool),
        blocks_(context, PlaneAxes::of(pool.axes), elementCount(pool.outputDims, 0, 2),
                -std::numeric_limits<float>::infinity()),
        taps_(blocks_.singleTaps()),
        indexStrides_(pool.indexStrides),
        winners_(context.workerScratch<float>(blocks_.rows() * blocks_.columns())) {
    while (indexStrides_.size() < 3) {
      indexStrides_.insert(0, 0);
    }
    const auto& [depth, height, width] = blocks_.axes();
    Dims tap(3, 0);
    do {
      tapIndices_.push_back(
          offsetOf({tap[0] * depth.dilation, tap[1] * height.dilation, tap[2] * width.dilation},
                   indexStrides_));
    } while (advance(tap, blocks_.axes().kernel()));
  }

  void operator()(const RunContext& run) const {
    blocks_.forEach(run, 8 * static_cast<double>(taps_.size()) + 64,
                    [&](const PlaneBlocks::Block& block) { computeBlock(run, block); });
  }

 private:
  void computeBlock(const RunContext& run, const PlaneBlocks::Block& block) const;

  decltype(kernels::PlanarKernels::argMax) argMax_;
  IndexedPool pool_;
  PlaneBlocks blocks_;
  std::vector<kernels::TapSeries> taps_;
  Dims indexStrides_;
  Integers tapIndices_;  ///< From the index of a window's first tap.
  Scratch<float> winners_;
};

void BlockedIndexedPool::computeBlock(const RunContext& run,
                                      const PlaneBlocks::Block& block) const {
  const auto& [depth, height, width] = blocks_.axes();
  kernels::PlaneBlock part = blocks_.kernelBlock(block, taps_);
  part.target = run.scratch(winners_, block.worker);
  part.targetStride = blocks_.columns();
  argMax_(part);
  auto* values = run.output<float>(0);
  auto* indices = run.output<int64_t>(1);
  const int64_t* tapIndices = tapIndices_.data();
  const int64_t indexStep = width.stride * indexStrides_[2];
  for (int64_t row = 0; row < part.rows; ++row) {
    const int64_t first = blocks_.outputOffset(block, block.plane) + row * width.output;
    const int64_t firstIndex =
        block.plane * pool_.planeSize +
        offsetOf({depth.start(block.z), height.start(block.y + row), width.start(block.x)},
                 indexStrides_);
    const float* source = part.source + row * part.sourceStride;
    const float* winners = part.target + row * part.targetStride;
    for (int64_t x = 0; x < part.columns; ++x) {
      const auto tap = static_cast<int64_t>(winners[x]);
      if (tap < 0) {
        // The kernel cannot tell minus infinity from padding.
        findWindowMaximum<float>(run, pool_, first + x);
        continue;
      }
      values[first + x] = source[x + part.taps[tap].offset];
      indices[first + x] = firstIndex + x * indexStep + tapIndices[tap];
    }
  }
}

Task planIndexedMaxPool(Context& context) {
  const Attributes& attributes = context.attributes();
  const Dims kernel(attributes.integers("kernel_shape"));
  Dims spatial = context.input(0).dims.slice(2, context.input(0).rank());
  IndexedPool pool{.axes = planarPoolAxes(context),
                   .outputDims = context.output(0).dims,
                   .inputStrides = denseStrides(spatial),
                   .indexStrides = denseStrides(spatial),
                   .planeSize = elementCount(spatial)};
  if (attributes.flag("storage_order")) {
    std::reverse(spatial.begin(), spatial.end());
    pool.indexStrides = denseStrides(spatial);
    std::reverse(pool.indexStrides.begin(), pool.indexStrides.end());
  }
  if (context.input(0).type == kFloat32 && context.hasOutput(1) && context.output(0).count() > 0 &&
      suitsPlaneBlocks(Window(attributes, kernel.size()), kernel, /*separable=*/false)) {
    return BlockedIndexedPool(context, pool);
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

[[noreturn]] void refuseUnpoolIndex(int64_t index, const Dims& dims) {
  fail(ErrorCode::kBadInput, "index ", index, " is outside the shape ", dims);
}

/// `Bits` is an integer as wide as an element. Where indices are equal the last value stays, so
/// threads could not share the work.
template <typename Bits>
void unpool(const RunContext& run, const Dims& dims, int64_t count) {
  const int64_t limit = elementCount(dims);
  auto* output = run.output<Bits>(0);
  const auto* values = run.input<Bits>(0);
  const auto* indices = run.input<int64_t>(1);
  CancelPoll poll(run.workers());
  poll.forEachStretch(
      limit, [&](int64_t begin, int64_t end) { std::fill(output + begin, output + end, 0); });
  const auto checked = [limit, &dims](int64_t index) {
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(limit)) [[unlikely]] {
      refuseUnpoolIndex(index, dims);
    }
    return index;
  };
  poll.forEachStretch(count, [=](int64_t item, int64_t end) {
    // With loads and stores in turn, Zen 5 took up to twice as long in some processes.
    for (; item + 4 <= end; item += 4) {
      const std::array places{checked(indices[item]), checked(indices[item + 1]),
                              checked(indices[item + 2]), checked(indices[item + 3])};
      const std::array batch{values[item], values[item + 1], values[item + 2], values[item + 3]};
#pragma GCC unroll 4
      for (int entry = 0; entry < 4; ++entry) {
        output[places[entry]] = batch[entry];
      }
    }
    for (; item < end; ++item) {
      output[checked(indices[item])] = values[item];
    }
  });
}

Task planMaxUnpool(Context& context) {
  const int64_t size = sizeOf(context.output(0).type);
  const auto function = size == 2   ? unpool<uint16_t>
                        : size == 4 ? unpool<uint32_t>
                                    : unpool<uint64_t>;
  return [function, dims = context.output(0).dims,
          count = context.input(0).count()](const RunContext& run) { function(run, dims, count); };
}

}  // namespace

void addPoolIndices(CreatorRegistry& registry) {
  registry.define(kIndexedMaxPool, builtinOperators().at("MaxPool"));
  registry.add(kIndexedMaxPool, {.plan = planIndexedMaxPool, .types = {kFloat32, kFloat64}});
  registry.add("MaxUnpool", {.plan = planMaxUnpool});
}

}  // namespace linnet::cpu
