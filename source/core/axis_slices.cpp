#include "core/axis_slices.h"

#include <algorithm>
#include <cstring>

#include "threading/workers.h"

namespace linnet {
namespace {

void copyStridedRows(const std::byte* source, int64_t sourceStride, std::byte* target,
                     int64_t targetStride, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    // Slices of the last axis are single elements, which are not worth a call.
    if (bytes == sizeof(float)) {
      std::memcpy(target + row * targetStride, source + row * sourceStride, sizeof(float));
    } else {
      std::memcpy(target + row * targetStride, source + row * sourceStride, bytes);
    }
  }
}

}  // namespace

void copyTensorBytes(const std::byte* source, int64_t bytes, std::byte* target, Workers& workers) {
  // What fits in one core's cache is copied before another core could fetch its share. On a Zen 5,
  // two threads took twice as long as one over 80 KB.
  constexpr int64_t kLeastSharedBytes = int64_t{512} << 10;
  if (source == target) {
    return;
  }
  if (bytes < kLeastSharedBytes) {
    workers.checkCancelled();
    std::copy_n(source, bytes, target);
  } else {
    copyInParallel(source, bytes, target, workers);
  }
}

AxisSlices::AxisSlices(const Slot& whole, int axis, Workers& workers)
    : workers_(workers), data_(whole.data()) {
  const Dims& dims = whole.dims();
  if (elementCount(dims) > 0) {
    rows_ = elementCount(dims, 0, axis);
    stepBytes_ = byteSize(whole.type(), elementCount(dims, axis + 1, dims.size()));
    rowBytes_ = stepBytes_ * dims[axis];
  }
}

void AxisSlices::read(int64_t first, int64_t count, std::byte* slice) const {
  const int64_t bytes = count * stepBytes_;
  copyRows(data_ + first * stepBytes_, rowBytes_, slice, bytes, bytes);
}

void AxisSlices::write(int64_t first, int64_t count, const std::byte* slice) const {
  const int64_t bytes = count * stepBytes_;
  copyRows(slice, bytes, data_ + first * stepBytes_, rowBytes_, bytes);
}

// Narrow slices share their cache lines in the result, so a few rows are filled at a time.
void AxisSlices::writeAll(int64_t pieceCount, FunctionRef<Piece(int64_t)> piece) const {
  constexpr int64_t kRowsAtOnce = 64;
  if (rows_ <= kRowsAtOnce) {
    int64_t first = 0;
    CancelPoll(workers_).forEach(pieceCount, [&](int64_t index) {
      const auto [data, count] = piece(index);
      write(first, count, data);
      first += count;
    });
    return;
  }
  const Loop loop{
      .count = rows_, .grain = kRowsAtOnce, .bytesPerItem = 2 * static_cast<double>(rowBytes_)};
  workers_.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t row = begin; row < end; row += kRowsAtOnce) {
      std::byte* target = data_ + row * rowBytes_;
      CancelPoll(workers_).forEach(pieceCount, [&](int64_t index) {
        const auto [data, count] = piece(index);
        const int64_t bytes = count * stepBytes_;
        copyStridedRows(data + row * bytes, bytes, target, rowBytes_,
                        std::min(kRowsAtOnce, end - row), bytes);
        target += bytes;
      });
    }
  });
}

void AxisSlices::copyRows(const std::byte* source, int64_t sourceStride, std::byte* target,
                          int64_t targetStride, int64_t bytes) const {
  if (bytes == 0) {
    return;
  }
  if (rows_ == 1) {
    copyTensorBytes(source, bytes, target, workers_);
    return;
  }
  const Loop loop{.count = rows_, .bytesPerItem = 2 * static_cast<double>(bytes)};
  workers_.parallelFor(loop, [=](int64_t begin, int64_t end, int /*worker*/) {
    copyStridedRows(source + begin * sourceStride, sourceStride, target + begin * targetStride,
                    targetStride, end - begin, bytes);
  });
}

}  // namespace linnet
