#pragma once

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/attention/attention_scores.h"

namespace linnet::cpu {

/// Q, K or V of a FusedAttention, with sizes and strides as [batch, heads, tokens, size].
struct HeadTensor {
  HeadTensor(const Context& context, int input)
      : kernels(&context.kernels()),
        index(input),
        areHalves(context.input(input).type == kFloat16),
        elementBytes(sizeOf(context.input(input).type)) {
    const Dims& tensor = context.input(input).dims;
    const HeadView view = HeadView::of(context.attributes(), input, toSymbolic(tensor));
    dims = toConcrete(view.shapeIn(toSymbolic(tensor))).value_or(Dims());
    strides = view.stridesIn(tensor);
    firstColumn = view.firstColumn;
  }

  const void* rowAt(const RunContext& run, int64_t batch, int64_t head, int64_t token) const {
    return run.input(index) + byteOffset(batch, head, token);
  }

  /// The keys or values of a window. Float16 rows that its kernels cannot read go through
  /// `scratch`.
  kernels::TokenRows rows(const RunContext& run, const ScoreWindow& window, int64_t head,
                          float* scratch) const {
    const void* first = rowAt(run, window.queries.batch, head, window.firstKey);
    const int64_t size = dims[3];
    if (!areHalves || (kernels->attention.readsHalves && window.width < kernels->lanes &&
                       size % kernels->lanes == 0)) {
      return {first, strides[2], size, areHalves};
    }
    const bool isDense = strides[2] == size;
    kernels->elementwise.convert({.inputs = {{first, strides[2]}},
                                  .output = scratch,
                                  .outputStride = size,
                                  .rows = isDense ? 1 : window.keys,
                                  .columns = isDense ? window.keys * size : size,
                                  .type = kFloat16},
                                 kFloat32);
    return {scratch, size, size};
  }

  /// The head may be one past the last.
  kernels::UpcomingRows upcoming(const RunContext& run, int64_t batch, int64_t head, int64_t token,
                                 int64_t count) const {
    return {reinterpret_cast<uintptr_t>(run.input(index)) + byteOffset(batch, head, token), count,
            strides[2] * elementBytes, dims[3] * elementBytes};
  }

  int64_t byteOffset(int64_t batch, int64_t head, int64_t token) const {
    return (firstColumn + batch * strides[0] + head * strides[1] + token * strides[2]) *
           elementBytes;
  }

  const kernels::Kernels* kernels;
  int index;
  bool areHalves;
  int64_t elementBytes;
  Dims dims;
  Dims strides;
  int64_t firstColumn = 0;
};

}  // namespace linnet::cpu
