/// The driver of windows over tensors in ONNX's own layout, [N, C, ...], one plane at a time.
///
/// The lanes of a vector are neighbouring columns here. Padding would then need a mask on every
/// load, and a stride a shuffle. So the output is cut into blocks, and the input of each is first
/// *staged*: copied into scratch memory with its padding, and with its columns sorted by their
/// remainder modulo the stride. After that, each tap of any window is a fixed offset from its
/// output, and a few small kernels serve every size, stride, dilation and rank.
#pragma once

#include <array>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/planar_window.h"
#include "backend/cpu/ops/conv/staging.h"
#include "ops/conv/window.h"

namespace linnet::cpu {

/// A window of fewer than three axes has leading ones of size 1.
struct PlaneAxes {
  static PlaneAxes of(WindowAxes axes);

  Dims kernel() const { return {depth.kernel, height.kernel, width.kernel}; }

  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;
};

/// Whether a window has at most three axes, and is small enough that its blocks fit in a cache and
/// are soon done. A separable one costs the sum of its sides, and so may be larger.
bool suitsPlaneBlocks(const Window& window, const Dims& kernel, bool separable);

class PlaneBlocks {
 public:
  /// Outputs of one plane, at one depth.
  struct Block {
    int64_t plane = 0;
    int64_t z = 0;
    int64_t y = 0;
    int64_t x = 0;
    int64_t rows = 0;
    int64_t columns = 0;
    const float* staged = nullptr;
    int worker = 0;
  };

  /// The planes are those of input 0. A kernel may be given every `rowStep`th row of a block.
  PlaneBlocks(Context& context, const PlaneAxes& axes, int64_t planes, float padding,
              int64_t rowStep = 1);

  const PlaneAxes& axes() const { return axes_; }

  /// The size of the largest block. Its columns are whole vectors.
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  /// From one row of the staged input to the next.
  int64_t stagedStride() const { return stagedStride_; }

  /// Where the input lies that is so far from the start of a block's first window.
  int64_t stagedOffset(int64_t depth, int64_t rows, int64_t columns) const;

  /// A series of one for each tap of the window, in their order.
  std::vector<kernels::TapSeries> singleTaps() const;

  /// A block as a kernel takes it, but for its target.
  kernels::PlaneBlock kernelBlock(const Block& block,
                                  const std::vector<kernels::TapSeries>& taps) const;

  /// Of a block's first element, in a dense output.
  int64_t outputOffset(const Block& block, int64_t plane) const;

  /// Stages each block and calls `body` on it, in parallel.
  void forEach(const RunContext& run, double flopsPerOutput,
               FunctionRef<void(const Block&)> body) const;

 private:
  void stage(const Block& block, StagedBox& box, float* target) const;

  const kernels::Kernels* kernels_;
  PlaneAxes axes_;
  StagedBox box_;  ///< What all blocks have in common.
  int64_t rows_ = 1;
  int64_t columns_ = 0;
  Dims counts_;  ///< Of groups of planes, depths, blocks down and across, and a group's planes.

  // The staged input is [remainder][tap of the depth][row][column].
  int64_t remainders_;
  int64_t stagedStride_ = 0;
  int64_t sliceSize_ = 0;
  Scratch<float> staged_;
};

}  // namespace linnet::cpu
