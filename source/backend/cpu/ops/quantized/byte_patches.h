#pragma once

#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

/// The left matrix of a convolution over bytes: a row for each output pixel, as [tap][channel].
class BytePatches {
 public:
  BytePatches(const kernels::Kernels& kernels, const ConvGeometry& geometry);

  /// The same for a plain matrix.
  BytePatches(const kernels::Kernels& kernels, int64_t rows, int64_t depth);

  int64_t rows() const { return rows_; }
  int64_t depth() const { return depth_; }

  /// The bytes from one row to the next if the input is the matrix as it lies, and otherwise 0.
  int64_t strideInPlace() const { return isMatrix_ ? pixelBytes_ : 0; }

  /// Writes the rows from `begin` up to `end`. `input` points at the first channel of a group.
  void gather(const uint8_t* input, uint8_t padding, int64_t begin, int64_t end, uint8_t* target,
              int64_t targetStride) const;

 private:
  /// For the output pixels from `begin` up to `end`: the taps of one row of the window, which lies
  /// on `line` of the input or, if that is null, in the padding.
  void gatherWindowRow(const uint8_t* line, uint8_t padding, int64_t begin, int64_t end,
                       uint8_t* target, int64_t targetStride) const;

  const kernels::QuantizedKernels* kernels_;
  int64_t rows_;
  int64_t depth_;
  int64_t pixelBytes_;
  int64_t tapBytes_;
  bool isMatrix_ = true;
  WindowAxis height_;
  WindowAxis width_;

  /// The output pixels of a line whose windows read no padding beside it.
  int64_t innerBegin_ = 0;
  int64_t innerEnd_ = 0;
};

}  // namespace linnet::cpu
