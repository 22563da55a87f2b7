/// What all product kernels share: walking the left matrix, and cutting its rows into tiles.
#pragma once

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {

/// More rows than this would spill their pointers on x86.
inline constexpr int kMostTileRows = 8;

constexpr int64_t wholeSteps(int64_t count, int64_t step) {
  return (count + step - 1) / step * step;
}

/// The compiler's own vector, for the types and sizes that Highway lacks on some builds.
template <typename Element, int kCount>
struct CompilerVector {
  using Type [[gnu::vector_size(kCount * sizeof(Element))]] = Element;
};

/// The rows of a LeftMatrix, in order.
template <typename Element>
class RowWalk {
 public:
  HWY_INLINE explicit RowWalk(const LeftMatrix& left, int64_t skipped = 0)
      : data_(static_cast<const Element*>(left.data)),
        rowStride_(left.rowStride),
        rowsPerLine_(left.rowsPerLine),
        lineStride_(left.lineStride),
        rowInLine_(left.firstRow + skipped) {
    if (rowInLine_ >= rowsPerLine_) {
      lineOffset_ = rowInLine_ / rowsPerLine_ * lineStride_;
      rowInLine_ %= rowsPerLine_;
    }
  }

  HWY_INLINE int64_t leftInLine() const { return rowsPerLine_ - rowInLine_; }

  /// Passes `count` rows of one line, and returns the first.
  HWY_INLINE const Element* next(int64_t count = 1) {
    const Element* row = data_ + lineOffset_ + rowInLine_ * rowStride_;
    rowInLine_ += count;
    if (rowInLine_ == rowsPerLine_) {
      rowInLine_ = 0;
      lineOffset_ += lineStride_;
    }
    return row;
  }

  /// Sets the first `count` pointers. It may set the others too, past the matrix.
  HWY_INLINE void take(int64_t count, const Element* (&rows)[kMostTileRows]) {
    if (count < leftInLine()) {
      Cursor<const Element> cursor(data_, lineOffset_ + rowInLine_ * rowStride_, rowStride_);
      unroll<kMostTileRows>([&](auto row) LINNET_INLINE { rows[row] = cursor.next(); });
      rowInLine_ += count;
      return;
    }
    for (int64_t row = 0; row < count; ++row) {
      rows[row] = next();
    }
  }

 private:
  const Element* data_;
  int64_t rowStride_;
  int64_t rowsPerLine_;
  int64_t lineStride_;
  int64_t rowInLine_;
  int64_t lineOffset_ = 0;
};

HWY_INLINE int64_t segmentOffset(const LeftMatrix& left, int64_t segment) {
  return left.segmentOffsets != nullptr ? left.segmentOffsets[segment] : 0;
}

/// Cuts rows into tiles of nearly equal height, as a last tile of a row or two would wait on the
/// latency of its few sums. The first `tall` tiles have one row more than `shortHeight`.
struct EvenTiles {
  HWY_INLINE EvenTiles(int64_t rows, int64_t mostRows)
      : count((rows - 1) / mostRows + 1), shortHeight(rows / count), tall(rows % count) {}

  int64_t count;
  int64_t shortHeight;
  int64_t tall;
};

/// Spreads a product's prefetch over the `turns` of its inner loops, at most a cache line each.
struct Prefetcher {
  HWY_INLINE Prefetcher(const Product& product, int64_t turns)
      : address(reinterpret_cast<uintptr_t>(product.weights)) {
    constexpr int64_t kLineBytes = 64;
    if (product.prefetch.bytes > 0 && turns > 0) {
      address = reinterpret_cast<uintptr_t>(product.prefetch.start);
      step = HWY_MIN((product.prefetch.bytes - 1) / turns + 1, kLineBytes);
    }
  }
  Prefetcher() = default;

  HWY_INLINE void advance() {
    prefetchToLevel2(address);
    address += step;
  }

  uintptr_t address = 0;
  int64_t step = 0;
};

}  // namespace linnet::kernels::LINNET_BUILD
