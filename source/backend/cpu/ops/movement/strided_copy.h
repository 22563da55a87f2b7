/// The copy that every regular movement of data comes down to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/cpu/kernels/copy.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/dims.h"
#include "threading/workers.h"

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

/// Made at resize: merges axes, picks a kernel and cuts the work into tiles. Running it allocates
/// nothing. No element may be both read and written.
class StridedCopy {
 public:
  /// Elements have 1, 2, 4 or 8 bytes.
  StridedCopy(const kernels::Kernels& kernels, int64_t elementBytes, const CopyRegion& region);

  void run(const void* source, void* target, Workers& workers) const;

  /// On the calling thread, so it may be used inside a parallel loop.
  void run(const void* source, void* target) const;

  /// Whether it moves one unbroken run of bytes.
  bool isOneRun() const { return isOneRun_; }

  /// Whether it would write each element onto itself, or has none.
  bool isInPlace(const void* source, const void* target) const;

  /// For profiles.
  std::string_view algorithm() const { return algorithm_; }

 private:
  using Axes = AxisVector<kernels::CopyAxis>;

  void chooseKernel(const kernels::CopyKernels& kernels);
  void chooseTile(bool transposes);
  void copyTiles(const void* source, void* target, int64_t begin, int64_t end) const;

  /// At least three. The kernel loops over the last three.
  Axes axes_;
  int64_t elementBytes_;
  int64_t sourceOffset_;
  int64_t targetOffset_;

  /// For each axis, a tile's size and the number of tiles.
  Dims tile_;
  Dims tileCounts_;
  Loop loop_;

  kernels::CopyKernel kernel_ = nullptr;
  std::string_view algorithm_ = "copy";
  bool isOneRun_ = false;
};

}  // namespace linnet::cpu
