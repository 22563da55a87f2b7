/// What all float products share: cutting a panel's rows into tiles, and storing one.
#pragma once

#include "backend/cpu/kernels/gemm.h"
#include "backend/cpu/kernels/simd/epilogue.h"

namespace linnet::kernels::LINNET_TIER {

/// More rows than this would spill their pointers on x86.
inline constexpr int kMostTileRows = 8;

inline constexpr int kMostTileVectors = 4;

inline constexpr bool kHasFma = HWY_NATIVE_FMA != 0;
inline constexpr int kPanelVectors = kRegisters == 32 || kLanes == 1 ? 4 : 2;
inline constexpr int kWidestPanelVectors = kPanelVectors == 2 && kHasFma ? 3 : kPanelVectors;

/// The sums share the registers with one step of weights, a broadcast input and, without FMA, a
/// product.
constexpr int plainTileRows(int vectors) {
  const int rows = (kRegisters - vectors - (kHasFma ? 1 : 2)) / vectors;
  return vectors <= kWidestPanelVectors ? HWY_MIN(rows, kMostTileRows) : 0;
}

/// What differs from one tile of a panel to the next.
struct GemmTile {
  const float* rows[kMostTileRows];
  int64_t firstRow;
  int64_t weightStride;
  uintptr_t prefetch;
  int64_t prefetchStep;
};

/// A kernel for each width in vectors and each height, both counted from 1.
struct GemmTileTable {
  void (*tiles[kMostTileVectors][kMostTileRows])(const Product&, const GemmTile&);
  int mostRows[kMostTileVectors];
  int stepsAtOnce;

  /// Some sizes also have a kernel for a stack of tiles, which prepares once. It needs evenly
  /// spaced rows, a depth of one run or of runs of one step, and masks or whole vectors of columns.
  using Stack = void (*)(const Product&, const GemmTile&, int64_t count);
  Stack stacks[kMostTileVectors][kMostTileRows];

  /// On AVX-512, for columns that fill at most half of the last of several vectors.
  Stack halfStacks[kMostTileVectors][kMostTileRows];
};

/// A Family has `kStepsAtOnce`, `rowsFor(vectors)` and `multiply<kRows, kVectors>`.
template <typename Family, int kVectors = 1>
constexpr GemmTileTable listTiles(GemmTileTable table = {}) {
  table.stepsAtOnce = Family::kStepsAtOnce;
  table.mostRows[kVectors - 1] = Family::rowsFor(kVectors);
  [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
    ((table.tiles[kVectors - 1][kRow] = Family::template multiply<kRow + 1, kVectors>), ...);
  }
  (std::make_integer_sequence<int, Family::rowsFor(kVectors)>());
  if constexpr (kVectors < kMostTileVectors) {
    return listTiles<Family, kVectors + 1>(table);
  }
  return table;
}

void multiplyInTiles(const GemmTileTable& table, const Product& product, int64_t weightStride,
                     Prefetch prefetch);

/// The rows of a GemmInput, in order.
class RowWalk {
 public:
  HWY_INLINE explicit RowWalk(const GemmInput& input)
      : data_(input.data),
        rowStride_(input.rowStride),
        rowsPerLine_(input.rowsPerLine),
        lineStride_(input.lineStride),
        rowInLine_(input.firstRow) {
    if (rowInLine_ >= rowsPerLine_) {
      lineOffset_ = rowInLine_ / rowsPerLine_ * lineStride_;
      rowInLine_ %= rowsPerLine_;
    }
  }

  HWY_INLINE int64_t leftInLine() const { return rowsPerLine_ - rowInLine_; }

  /// Passes `count` rows of one line, and returns the first.
  HWY_INLINE const float* next(int64_t count = 1) {
    const float* row = data_ + lineOffset_ + rowInLine_ * rowStride_;
    rowInLine_ += count;
    if (rowInLine_ == rowsPerLine_) {
      rowInLine_ = 0;
      lineOffset_ += lineStride_;
    }
    return row;
  }

  /// Sets the first `count` pointers. It may set the others too, past the matrix.
  HWY_INLINE void take(int64_t count, const float* (&rows)[kMostTileRows]) {
    if (count < leftInLine()) {
      Cursor<const float> cursor(data_, lineOffset_ + rowInLine_ * rowStride_, rowStride_);
      unroll<kMostTileRows>([&](auto row) LINNET_INLINE { rows[row] = cursor.next(); });
      rowInLine_ += count;
      return;
    }
    for (int64_t row = 0; row < count; ++row) {
      rows[row] = next();
    }
  }

 private:
  const float* data_;
  int64_t rowStride_;
  int64_t rowsPerLine_;
  int64_t lineStride_;
  int64_t rowInLine_;
  int64_t lineOffset_ = 0;
};

/// For Arm, GCC moves every load of a loop to its start, and the sums then spill. None passes this.
HWY_INLINE void stopHoisting() {
  if constexpr (HWY_ARCH_ARM_A64) {
    asm volatile("");
  }
}

/// The upper half of the result has no meaning. On Zen 4 this takes half the time of 512 bits.
HWY_INLINE Vector mulAddLowerHalf(Vector left, Vector right, Vector sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vfmadd231ps %t2, %t1, %t0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  return sum;
#else
  return hn::MulAdd(left, right, sum);
#endif
}

/// The sums of one tile, in registers. With kWhole, the last vector of columns is known to be full.
template <int kRows, int kVectors, bool kWhole = false>
class TileSums {
 public:
  HWY_INLINE TileSums(const Product& product, const GemmTile& tile)
      : product_(product), tile_(tile) {}

  HWY_INLINE Vector& at(int row, int vector) { return sums_[row][vector]; }

  template <typename Body>
  HWY_INLINE void forEach(const Body& body) {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      unroll<kVectors>([&](auto vector) LINNET_INLINE { body(sums_[row][vector], row, vector); });
    });
  }

  HWY_INLINE void startFromBias() {
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const Vector bias = columnsOrZero(product_.bias, vector);
      unroll<kRows>([&](auto row) LINNET_INLINE { sums_[row][vector] = bias; });
    });
  }

  /// Adds the products of one step of depth. With kHalf, half of the last vector is of no use.
  template <bool kHalf = false>
  HWY_INLINE void addStep(int64_t step, const Vector (&factors)[kVectors]) {
    constexpr int kRowsBetweenStops = HWY_MAX(kRegisters - (kRows + 1) * kVectors - 1, 1);
    unroll<kRows>([&](auto row) LINNET_INLINE {
      if (row > 0 && row % kRowsBetweenStops == 0) {
        stopHoisting();
      }
      const Vector input = splat(tile_.rows[row][step]);
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        Vector& sum = sums_[row][vector];
        sum = kHalf && vector + 1 == kVectors ? mulAddLowerHalf(input, factors[vector], sum)
                                              : hn::MulAdd(input, factors[vector], sum);
      });
    });
  }

  /// Zero for a null row.
  HWY_INLINE Vector columnsOrZero(const float* row, int vector) const {
    return row != nullptr ? columns(row, vector) : zero();
  }

  /// Adds the addend, clamps and stores.
  HWY_INLINE void finish() {
    if (product_.addend != nullptr) {
      const int64_t stride = product_.addendStride;
      const float* addend = product_.addend + tile_.firstRow * stride;
      forEach([&](Vector& sum, auto row, auto vector)
                  LINNET_INLINE { sum = hn::Add(sum, columns(addend + row * stride, vector)); });
    }
    // On AVX-512 a clamp is free between the stores, and holds them up if it comes first.
    const bool clamps = isClamp(product_.activation);
    const Vector low = splat(clamps ? product_.activation.alpha : -__builtin_inff());
    const Vector high = splat(clamps ? product_.activation.beta : __builtin_inff());
    if (!kIsAvx512 && clamps) {
      forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = clampResult(sum, low, high); });
    }
    const int64_t count = lastCount();
    const int64_t stride = product_.outputStride;
    float* output = product_.output + tile_.firstRow * stride;
    forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
      float* target = output + row * stride + vector * kLanes;
      if constexpr (kIsAvx512) {
        sum = clampResult(sum, low, high);
      }
      if (kWhole || vector + 1 < kVectors) {
        store(sum, target);
      } else {
        storeFirst(sum, target, count);
      }
    });
  }

  /// First applies the column scales and the bias.
  HWY_INLINE void scaleAndFinish() {
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const Vector scale = load(product_.scales.columnScales + vector * kLanes);
      const Vector bias = columnsOrZero(product_.bias, vector);
      unroll<kRows>([&](auto row) LINNET_INLINE {
        sums_[row][vector] = hn::MulAdd(sums_[row][vector], scale, bias);
      });
    });
    finish();
  }

  /// Starts to fetch what `finish` touches, which in a large tensor is far from the core.
  HWY_INLINE void prefetchEnds() const {
    const float* ends = product_.addend != nullptr ? product_.addend : product_.output;
    const int64_t stride =
        product_.addend != nullptr ? product_.addendStride : product_.outputStride;
    ends += tile_.firstRow * stride;
    constexpr int kLineFloats = 16;
    unroll<kRows>([&](auto row) LINNET_INLINE {
      unroll<(kVectors * kLanes - 1) / kLineFloats + 1>([&](auto line) LINNET_INLINE {
        __builtin_prefetch(ends + row * stride + line * kLineFloats);
      });
    });
  }

 private:
  HWY_INLINE int64_t lastCount() const {
    const int64_t count = product_.columns - int64_t{kVectors - 1} * kLanes;
    if (count < 1 || count > kLanes) {
      __builtin_unreachable();
    }
    return count;
  }

  HWY_INLINE Vector columns(const float* row, int vector) const {
    const float* values = row + int64_t{vector} * kLanes;
    return kWhole || vector + 1 < kVectors ? load(values) : loadFirst(values, lastCount());
  }

  const Product& product_;
  const GemmTile& tile_;
  Vector sums_[kRows][kVectors];
};

}  // namespace linnet::kernels::LINNET_TIER
