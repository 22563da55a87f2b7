/// How planar_conv.h cuts its work into boxes of pixels that fit in the cache, and moves them in
/// and out of scratch memory.
///
/// A box is first staged into planes, with its halo and any padding. Each tap is then a fixed
/// offset within those planes, so a whole box is one long row of pixels to the kernel. The results
/// that fall on the halo are never copied out.
#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/ops/conv/planar_geometry.h"
#include "backend/cpu/ops/conv/staging.h"

namespace linnet::cpu {

/// Staged inputs and results are both [phase][channel][position].
struct PlanarBoxes {
  /// How many planes of the output a core writes well at once, each as a stream of its own.
  static constexpr int64_t kStreamedPlanes = 24;

  struct Box {
    int64_t image;
    int64_t firstGroup;
    int64_t groups;
    Dims first;
    Dims sizes;
  };

  PlanarBoxes(const Context& context, const PlanarFilter& filter);

  Box at(int64_t index) const;

  /// What the kernel computes for a box of these sizes.
  int64_t pixelsFor(const Dims& sizes) const;

  /// Whether the input's pixels lie as those of a staged plane do.
  bool matchInput() const;

  /// If they do: where a box lies in the input, or null if the kernel would read outside a plane.
  const float* unstaged(const float* tensor, const Box& box) const;

  void stage(const float* tensor, const Box& box, float* planes) const;

  /// Of a box's first pixel and channel.
  int64_t outputOffset(const Box& box) const;
  void copyOut(const float* results, int64_t resultSize, const Box& box, float* tensor) const;

  const kernels::Kernels* kernels;
  PixelStrides input;
  PixelStrides output;
  int64_t groups;
  int64_t groupInputs;
  int64_t groupOutputs;
  std::vector<PhasedAxis> axes;
  Dims inputPhases;
  Dims outputPhases;
  Dims positions;

  // The largest box.
  int64_t boxGroups = 1;
  Dims boxSizes;

  Dims counts;  ///< Images, boxes along each axis, and blocks of groups.

  /// Threads that shared many planes would each write short streams, and fetch one another's lines
  /// at the ends. So they take parts of a box's output channels instead.
  int64_t outputParts = 1;

  Dims planeStrides;
  int64_t planeSize = 0;

 private:
  void chooseSizes(const Context& context);
  void evenOutLines(int64_t workers);
};

inline int64_t staggeredPlane(int64_t floats) {
  constexpr int64_t kBytes = sizeof(float);
  return staggeredBytes(checkedMultiply(floats, kBytes)) / kBytes;
}

}  // namespace linnet::cpu
