#include "backend/cpu/ops/movement/selection.h"

#include <algorithm>
#include <array>

#include "backend/cpu/kernels/copy.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

Dims byteStrides(const Operand& operand) {
  Dims strides = denseStrides(operand.dims);
  for (int64_t& stride : strides) {
    stride = checkedMultiply(stride, sizeOf(operand.type));
  }
  return strides;
}

int selectedAxis(const Context& context) {
  return normalizeAxis(context.attributes().integer("axis", 0), context.input(0).rank());
}

}  // namespace

void refuseIndex(int64_t index, int64_t size) {
  fail(ErrorCode::kBadInput, "index ", index, " is out of range for an axis of size ", size);
}

Selection::Selection(const Context& context)
    : grid_{1},
      dataStrides_{0},
      indexStrides_{0},
      indexType_(context.input(1).type),
      sliceBytes_(sizeOf(context.input(0).type)) {}

Selection Selection::ofSlices(const Context& context) {
  const Operand& data = context.input(0);
  const int axis = selectedAxis(context);
  Selection selection(context);
  selection.sliceBytes_ = byteStrides(data)[axis];
  // With nothing to copy, each index is still met once.
  selection.addGridAxis(context.output(0).count() > 0 ? elementCount(data.dims, 0, axis) : 1,
                        checkedMultiply(data.dims[axis], selection.sliceBytes_), 0);
  selection.addGridAxis(context.input(1).count(), 0, 1);
  selection.addIndexedAxis(data.dims[axis], selection.sliceBytes_);
  return selection;
}

Selection Selection::ofElements(const Context& context) {
  const Dims& indices = context.input(1).dims;
  const Dims dataStrides = byteStrides(context.input(0));
  const Dims indexStrides = denseStrides(indices);
  const int indexed = selectedAxis(context);
  Selection selection(context);
  for (int axis = 0; axis < indices.size(); ++axis) {
    selection.addGridAxis(indices[axis], axis == indexed ? 0 : dataStrides[axis],
                          indexStrides[axis]);
  }
  selection.addIndexedAxis(context.input(0).dims[indexed], dataStrides[indexed]);
  return selection;
}

Selection Selection::ofTuples(const Context& context, int batchAxes) {
  const Operand& data = context.input(0);
  const Dims& indices = context.input(1).dims;
  const Dims dataStrides = byteStrides(data);
  const Dims indexStrides = denseStrides(indices);
  Selection selection(context);
  for (int axis = 0; axis + 1 < indices.size(); ++axis) {
    selection.addGridAxis(indices[axis], axis < batchAxes ? dataStrides[axis] : 0,
                          indexStrides[axis]);
  }
  const int firstWhole = batchAxes + static_cast<int>(indices.back());
  for (int axis = batchAxes; axis < firstWhole; ++axis) {
    selection.addIndexedAxis(data.dims[axis], dataStrides[axis]);
  }
  selection.sliceBytes_ = byteSize(data.type, elementCount(data.dims, firstWhole, data.rank()));
  return selection;
}

void Selection::addGridAxis(int64_t size, int64_t dataStride, int64_t indexStride) {
  count_ = checkedMultiply(count_, size);
  if (size == 1) {
    return;
  }
  if (grid_.back() == 1 || (dataStrides_.back() == checkedMultiply(dataStride, size) &&
                            indexStrides_.back() == checkedMultiply(indexStride, size))) {
    grid_.back() = checkedMultiply(grid_.back(), size);
    dataStrides_.back() = dataStride;
    indexStrides_.back() = indexStride;
  } else {
    grid_.pushBack(size);
    dataStrides_.pushBack(dataStride);
    indexStrides_.pushBack(indexStride);
  }
}

void Selection::addIndexedAxis(int64_t size, int64_t dataStride) {
  indexedSizes_.pushBack(size);
  indexedStrides_.pushBack(dataStride);
}

template <typename Index>
void Selection::resolveRow(const Index* indices, int64_t base, int64_t count,
                           int64_t* offsets) const {
  const int64_t dataStep = dataStrides_.back();
  const int64_t indexStep = indexStrides_.back();
  for (int64_t slice = 0; slice < count; ++slice) {
    offsets[slice] = base + slice * dataStep;
  }
  for (int entry = 0; entry < indexedSizes_.size(); ++entry) {
    const int64_t size = indexedSizes_[entry];
    const int64_t stride = indexedStrides_[entry];
    for (int64_t slice = 0; slice < count; ++slice) {
      offsets[slice] += checkedPosition(indices[slice * indexStep + entry], size) * stride;
    }
  }
}

Task Selection::planIndexCheck() const {
  if (count_ == 0) {
    return {};
  }
  return [*this](const RunContext& run) {
    CancelPoll poll(run.workers());
    visit(run.input(1), 0, count_,
          [&](const int64_t*, int64_t, int64_t count) { poll.step(count); });
  };
}

void Selection::visit(const void* indices, int64_t begin, int64_t end, Visitor visitor) const {
  if (begin == end) {
    return;
  }
  constexpr int64_t kBatch = 512;
  std::array<int64_t, kBatch> offsets;
  Dims position = unflatten(begin, grid_);
  for (int64_t first = begin; first < end; first += kBatch) {
    const int64_t wanted = std::min(kBatch, end - first);
    for (int64_t done = 0; done < wanted;) {
      const int64_t count = std::min(wanted - done, grid_.back() - position.back());
      const int64_t base = offsetOf(position, dataStrides_);
      const int64_t index = offsetOf(position, indexStrides_);
      if (indexType_ == kInt64) {
        resolveRow(static_cast<const int64_t*>(indices) + index, base, count, &offsets[done]);
      } else {
        resolveRow(static_cast<const int32_t*>(indices) + index, base, count, &offsets[done]);
      }
      done += count;
      position.back() += count - 1;
      advance(position, grid_);
    }
    visitor(offsets.data(), first, wanted);
  }
}

void gatherAlongAxis(const kernels::Kernels& kernels, Workers& workers, const AxisSplit& split,
                     const std::byte* source, std::span<const int64_t> offsets, std::byte* target) {
  const int64_t count = std::ssize(offsets);
  if (count == 0 || split.rowBytes() == 0) {
    return;
  }
  const Loop loop{.count = split.outer * count,
                  .flopsPerItem = 16,
                  .bytesPerItem = 2 * static_cast<double>(split.rowBytes())};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    CancelPoll poll(workers);
    int64_t entry = begin % count;
    for (int64_t outer = begin / count; begin < end; ++outer) {
      const int64_t taken = std::min(end - begin, count - entry);
      poll.forEachStretch(taken, [&](int64_t first, int64_t last) {
        kernels.copy.gather(source + outer * split.length * split.rowBytes(),
                            &offsets[entry + first], last - first, split.rowBytes(),
                            target + (begin + first) * split.rowBytes());
      });
      begin += taken;
      entry = 0;
    }
  });
}

}  // namespace linnet::cpu
