/// The copy that every regular movement of data comes down to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/copy.h"

namespace linnet::cpu {

/// Where each position of a box lies in a source and in a target, counted in elements. A source's
/// strides may be zero or negative. A target's are positive, and give each position its own place.
struct CopyRegion {
  Dims sizes;
  Dims sourceStrides;
  Dims targetStrides;
  int64_t sourceOffset = 0;
  int64_t targetOffset = 0;
};

/// The region that fills a dense target by reading a source with these strides.
CopyRegion readRegion(const Dims& sizes, const Dims& sourceStrides, int64_t sourceOffset = 0);

/// The region that permutes the axes of a dense source, as Transpose does.
CopyRegion transposedRegion(const Dims& sourceSizes, const Dims& permutation);

/// Copies a region, which is all that Transpose, Slice, Expand, Tile, Concat, Split and Pad do.
///
/// At resize, the axes are sorted so that the target is written in order, and those that act as one
/// are merged. The innermost strides then choose the kernel: a plain copy if the source is in order
/// too, a fill if it repeats one element, a transpose if some other axis of the source is in order,
/// and otherwise element by element. The work is cut into blocks that fit the first-level cache,
/// which threads divide. No element may be both read and written.
class StridedCopy {
 public:
  /// Elements have 1, 2, 4 or 8 bytes.
  StridedCopy(const kernels::Kernels& kernels, int64_t elementBytes, const CopyRegion& region);

  void run(const void* source, void* target, Workers& workers) const;

  /// On the calling thread, so it may be used inside a parallel loop.
  void run(const void* source, void* target) const;

  /// For a target that the calling thread goes on to change. If that fits its caches it copies
  /// alone, as fetching the lines back from other cores would cost more than they saved.
  void runForCaller(const void* source, void* target, Workers& workers) const;

  /// For a parallel loop that makes several copies: the blocks of this one, and their cost.
  const Loop& blocks() const { return loop_; }
  void copyBlocks(const void* source, void* target, int64_t begin, int64_t end) const;

  /// Whether it moves one contiguous range of bytes.
  bool isContiguous() const { return isContiguous_; }

  /// Whether it would write each element onto itself, or has none.
  bool isInPlace(const void* source, const void* target) const;

  /// For profiles.
  std::string_view algorithm() const { return algorithm_; }

 private:
  using Axes = AxisVector<kernels::CopyAxis>;

  void chooseKernel(const kernels::CopyKernels& kernels);
  void chooseBlock(bool transposes);
  int64_t transposeGrain() const;

  /// At least three. The kernel loops over the last three.
  Axes axes_;
  int64_t elementBytes_;
  int64_t sourceOffset_;
  int64_t targetOffset_;

  /// For each axis, a block's size and the number of blocks.
  Dims block_;
  Dims blockCounts_;
  Loop loop_;

  kernels::CopyKernel kernel_ = nullptr;
  std::string_view algorithm_ = "copy";
  bool isContiguous_ = false;
};

/// Plans a node whose output is a region of its first input: a view if that is contiguous, or a
/// copy.
Task planRegion(Context& context, const CopyRegion& region);

/// A copy that fills `count` elements from one.
StridedCopy planFill(const Context& context, DataType type, int64_t count);

/// Gives output 0 the elements of input 0, for an operator that then changes some of them. That
/// costs nothing when the planner lets the two share their memory.
class StartingCopy {
 public:
  explicit StartingCopy(Context& context);
  void run(const RunContext& context) const;

  /// If the changes are made on one thread.
  void runForCaller(const RunContext& context) const;

 private:
  StridedCopy copy_;
};

}  // namespace linnet::cpu
