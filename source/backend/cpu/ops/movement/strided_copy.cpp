#include "backend/cpu/ops/movement/strided_copy.h"

#include <algorithm>
#include <string>

#include "base/arithmetic.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

using kernels::CopyAxis;

/// The source and target of a block fit in a first-level cache together.
constexpr int64_t kCopyBlockBytes = 16 << 10;

/// A transposed block reads this many lines at a time, unless it has too few rows to fill up. On
/// Zen 5, shorter runs of memory were fetched more slowly.
constexpr int64_t kTransposedBlockColumns = 128;

/// The region's axes in the target's order, with those that act as one joined.
AxisVector<CopyAxis> mergedAxes(const CopyRegion& region, int64_t elementBytes) {
  AxisVector<CopyAxis> sorted;
  for (int axis = 0; axis < region.sizes.size(); ++axis) {
    if (region.sizes[axis] > 1) {
      const CopyAxis added{region.sizes[axis],
                           checkedMultiply(region.sourceStrides[axis], elementBytes),
                           checkedMultiply(region.targetStrides[axis], elementBytes)};
      const auto isOuter = [&](CopyAxis other) { return other.targetStride > added.targetStride; };
      sorted.insert(static_cast<int>(std::count_if(sorted.begin(), sorted.end(), isOuter)), added);
    }
  }
  AxisVector<CopyAxis> merged;
  for (CopyAxis axis : sorted) {
    if (!merged.empty() &&
        merged.back().sourceStride == checkedMultiply(axis.sourceStride, axis.count) &&
        merged.back().targetStride == checkedMultiply(axis.targetStride, axis.count)) {
      axis.count *= merged.back().count;
      merged.popBack();
    }
    merged.pushBack(axis);
  }
  return merged;
}

/// Cuts `count` into blocks of about `most`, evenly so that the last is not a sliver.
int64_t evenBlockSize(int64_t count, int64_t most) {
  constexpr int64_t kWholeVectors = 16;
  const int64_t size = ceilDivide(count, ceilDivide(count, std::max<int64_t>(most, 1)));
  return size > kWholeVectors ? std::min(count, roundUp(size, kWholeVectors)) : size;
}

}  // namespace

CopyRegion readRegion(const Dims& sizes, const Dims& sourceStrides, int64_t sourceOffset) {
  return {sizes, sourceStrides, denseStrides(sizes), sourceOffset};
}

CopyRegion transposedRegion(const Dims& sourceSizes, const Dims& permutation) {
  return readRegion(permuted(sourceSizes, permutation),
                    permuted(denseStrides(sourceSizes), permutation));
}

StridedCopy::StridedCopy(const kernels::Kernels& kernels, int64_t elementBytes,
                         const CopyRegion& region)
    : elementBytes_(elementBytes),
      sourceOffset_(checkedMultiply(region.sourceOffset, elementBytes)),
      targetOffset_(checkedMultiply(region.targetOffset, elementBytes)) {
  if (elementCount(region.sizes) == 0) {
    return;
  }
  axes_ = mergedAxes(region, elementBytes);
  if (axes_.empty()) {
    axes_.pushBack({1, elementBytes, elementBytes});
  }
  isContiguous_ = axes_.size() == 1 && axes_[0].sourceStride == elementBytes &&
                  axes_[0].targetStride == elementBytes;
  while (axes_.size() < 3) {
    axes_.insert(0, {});
  }
  chooseKernel(kernels.copy);
}

void StridedCopy::chooseKernel(const kernels::CopyKernels& kernels) {
  CopyAxis* const columns = &axes_.back();
  CopyAxis* const adjacent = std::find_if(
      axes_.begin(), columns, [&](CopyAxis axis) { return axis.sourceStride == elementBytes_; });
  const bool writesInOrder = columns->targetStride == elementBytes_;
  bool transposes = false;
  if (writesInOrder && columns->sourceStride == elementBytes_) {
    kernel_ = kernels.contiguous;
  } else if (writesInOrder && columns->sourceStride == 0) {
    kernel_ = kernels.repeat;
    algorithm_ = "fill";
  } else if (writesInOrder && adjacent != columns) {
    std::rotate(adjacent, adjacent + 1, columns);
    kernel_ = kernels.transpose;
    algorithm_ = "transpose";
    transposes = true;
  } else {
    kernel_ = kernels.strided;
    algorithm_ = "strided copy";
  }
  chooseBlock(transposes);
}

void StridedCopy::chooseBlock(bool transposes) {
  const int last = axes_.size() - 1;
  block_ = Dims(axes_.size(), 1);
  blockCounts_ = block_;
  int64_t blockBytes = elementBytes_;
  for (int axis = last; axis >= 0; --axis) {
    int64_t most = axis > last - 3 ? kCopyBlockBytes / blockBytes : 1;
    if (transposes && axis == last) {
      most = std::max(most / axes_[last - 1].count, kTransposedBlockColumns);
      // Blocks that cut short rows would share their cache lines, and so might threads.
      most = axes_[last].count < 2 * most ? axes_[last].count : most;
    } else if (transposes && axis == last - 1) {
      most = std::max(most, kTransposedBlockColumns);
    }
    block_[axis] = evenBlockSize(axes_[axis].count, most);
    blockCounts_[axis] = ceilDivide(axes_[axis].count, block_[axis]);
    blockBytes *= block_[axis];
  }
  loop_ = {.count = elementCount(blockCounts_),
           .bytesPerItem = 2 * static_cast<double>(blockBytes)};
  if (transposes) {
    loop_.grain = transposeGrain();
  }
}

/// However a matrix is divided, threads share the rows of its source or of its target, and keep
/// fetching one another's cache lines near each cut. Cuts in the source cost less, so a thread
/// takes whole bands of the target. A small matrix of many short rows is mostly near a cut, and
/// stays whole: on Zen 5, two cores on different dies took twice as long over it as one.
int64_t StridedCopy::transposeGrain() const {
  constexpr int64_t kManyRows = 256;
  constexpr int64_t kShortRowBytes = 1 << 10;
  constexpr int64_t kSmallMatrixBytes = 512 << 10;
  constexpr int64_t kEnoughBands = 4;
  const int last = axes_.size() - 1;
  const int64_t sourceRows = axes_[last].count;
  const int64_t sourceRowBytes = axes_[last - 1].count * elementBytes_;
  const int64_t bandBlocks = blockCounts_[last];
  if (sourceRows > kManyRows && sourceRows * sourceRowBytes < kSmallMatrixBytes &&
      std::max(sourceRowBytes, sourceRows * elementBytes_) < kShortRowBytes) {
    return blockCounts_[last - 1] * bandBlocks;
  }
  return loop_.count >= kEnoughBands * bandBlocks ? bandBlocks : 1;
}

void StridedCopy::copyBlocks(const void* source, void* target, int64_t begin, int64_t end) const {
  Dims position = unflatten(begin, blockCounts_);
  for (int64_t item = begin; item < end; ++item) {
    int64_t sourceOffset = sourceOffset_;
    int64_t targetOffset = targetOffset_;
    for (int axis = 0; axis < axes_.size(); ++axis) {
      sourceOffset += position[axis] * block_[axis] * axes_[axis].sourceStride;
      targetOffset += position[axis] * block_[axis] * axes_[axis].targetStride;
    }
    const auto clipped = [&](int axis) {
      CopyAxis part = axes_[axis];
      part.count = std::min(block_[axis], part.count - position[axis] * block_[axis]);
      return part;
    };
    const int last = axes_.size() - 1;
    kernel_({clipped(last - 2), clipped(last - 1), clipped(last), elementBytes_},
            static_cast<const std::byte*>(source) + sourceOffset,
            static_cast<std::byte*>(target) + targetOffset);
    advance(position, blockCounts_);
  }
}

void StridedCopy::run(const void* source, void* target, Workers& workers) const {
  if (loop_.count <= 1) {
    run(source, target);
    return;
  }
  workers.parallelFor(
      loop_, [&](int64_t begin, int64_t end, int) { copyBlocks(source, target, begin, end); });
}

void StridedCopy::run(const void* source, void* target) const {
  copyBlocks(source, target, 0, loop_.count);
}

void StridedCopy::runForCaller(const void* source, void* target, Workers& workers) const {
  constexpr double kMostCachedBytes = 4 << 20;  // Read and written together.
  if (static_cast<double>(loop_.count) * loop_.bytesPerItem <= kMostCachedBytes) {
    run(source, target);
  } else {
    run(source, target, workers);
  }
}

bool StridedCopy::isInPlace(const void* source, const void* target) const {
  return loop_.count == 0 || (static_cast<const std::byte*>(source) + sourceOffset_ ==
                                  static_cast<const std::byte*>(target) + targetOffset_ &&
                              std::all_of(axes_.begin(), axes_.end(), [](CopyAxis axis) {
                                return axis.sourceStride == axis.targetStride;
                              }));
}

Task planRegion(Context& context, const CopyRegion& region) {
  const int64_t elementBytes = sizeOf(context.input(0).type);
  const StridedCopy copy(context.kernels(), elementBytes, region);
  if (copy.isContiguous()) {
    context.makeView(0, 0, region.sourceOffset * elementBytes);
    return {};
  }
  context.describe(std::string(copy.algorithm()));
  return [copy](const RunContext& run) { copy.run(run.input(0), run.output(0), run.workers()); };
}

StridedCopy planFill(const Context& context, DataType type, int64_t count) {
  return {context.kernels(), sizeOf(type), readRegion({count}, {0})};
}

StartingCopy::StartingCopy(Context& context)
    : copy_(context.kernels(), sizeOf(context.input(0).type),
            readRegion({context.input(0).count()}, {1})) {
  context.allowInPlace(0, 0);
}

void StartingCopy::runForCaller(const RunContext& context) const {
  if (context.input(0) != context.output(0)) {
    copy_.runForCaller(context.input(0), context.output(0), context.workers());
  }
}

void StartingCopy::run(const RunContext& context) const {
  if (context.input(0) != context.output(0)) {
    copy_.run(context.input(0), context.output(0), context.workers());
  }
}

}  // namespace linnet::cpu
