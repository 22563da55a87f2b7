/// A float32 kernel that skips the zeros of the left matrix, as a ReLU leaves them. One row at a
/// time meets several ordinary panels, so each multiply-add needs a load, and only many zeros repay
/// that.
///
/// The results have the same bits as the dense kernel's, so the choice can follow the data. The
/// gain has been measured only with AVX2: with wider vectors, too few steps of depth would fit in
/// the first-level cache. It needs about 32 KB of stack.
#include "backend/cpu/kernels/product/float_gemm.h"

namespace linnet::kernels::LINNET_BUILD {

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2

namespace {

/// Fewer panels would wait on FMA latency, and more would not fit the registers.
constexpr int kFewestPanels = 4;
constexpr int kMostPanels = 7;

/// A span is the steps of depth that one mask covers. Its weights stay in the first-level cache
/// while a band of rows passes. The sums of a band bound the stack that is used.
constexpr int64_t kSpanSteps = 64;
constexpr int64_t kBandRows = 66;

/// Hides where a pointer came from. GCC would otherwise derive it again at every step.
HWY_INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// A bit for each lane that is not zero, NaN included.
HWY_INLINE uint32_t nonZeroLanes(Vector values) {
  return _mm256_movemask_ps(_mm256_cmp_ps(values.raw, zero().raw, _CMP_NEQ_UQ));
}

HWY_INLINE uint64_t nonZeroSteps(const float* values, int64_t steps) {
  uint64_t mask = 0;
  if (steps == kSpanSteps) {
    unroll<kSpanSteps / kLanes>([&](auto vector) LINNET_INLINE {
      mask |= uint64_t{nonZeroLanes(load(values + vector * kLanes))} << (vector * kLanes);
    });
    return mask;
  }
  for (int64_t step = 0; step < steps; step += kLanes) {
    mask |= uint64_t{nonZeroLanes(loadFirst(values + step, HWY_MIN(steps - step, kLanes)))} << step;
  }
  return mask;
}

/// With less, reading a span's weights or a row's sums costs more than skipping saves.
constexpr int64_t kLeastRows = 12;
constexpr int64_t kLeastSegment = 32;

bool hasManyZeros(const LeftMatrix& left, int64_t rows) {
  // Zeros gather by pixel and by channel, so the sample crosses both. Many inputs have none,
  // and one row shows that.
  constexpr int64_t kSampledRows = 6;
  constexpr int64_t kVectorsPerRow = 4;
  constexpr int64_t kVectors = kSampledRows * kVectorsPerRow;
  int64_t nonZeros = 0;
  for (int64_t sample = 0; sample < kSampledRows; ++sample) {
    const float* row = RowWalk<float>(left, (2 * sample + 1) * rows / (2 * kSampledRows)).next() +
                       segmentOffset(left, left.segmentCount / 2);
    for (int64_t place = sample; place < kVectors; place += kSampledRows) {
      const int64_t step = place * (left.segmentLength - kLanes) / (kVectors - 1);
      nonZeros += __builtin_popcount(nonZeroLanes(load(row + step)));
    }
    if (nonZeros == (sample + 1) * kVectorsPerRow * kLanes) {
      return false;
    }
  }
  // Measured on Zen 3: the kernels are level where about 68% of the values are not zero.
  constexpr int64_t kMostPercent = 60;
  return 100 * nonZeros <= kMostPercent * kVectors * kLanes;
}

int panelsForSparseRows(const LeftMatrix& left, int64_t rows) {
  const bool pays =
      rows >= kLeastRows && left.segmentLength >= kLeastSegment && hasManyZeros(left, rows);
  return pays ? kFewestPanels : 1;
}

/// Leaves out an activation that comes after the store, as a Band does.
HWY_NOINLINE void multiplyDenseRow(const Product& product, int64_t distance, int64_t row) {
  for (int64_t index = 0; index * kPanelWidth < product.columns; ++index) {
    Product part = panelOfGroup(product, distance, index);
    part.rows = 1;
    part.left.firstRow += row;
    part.epilogue.moveWithin(product.epilogue, row, index * kPanelWidth);
    if (appliesAfterStore(part.epilogue.activation)) {
      part.epilogue.activation = {};
    }
    multiplyFloats(part);
  }
}

/// Multiplies some rows by `kPanels` panels, a span at a time.
template <int kPanels>
class Band {
 public:
  HWY_INLINE Band(const Product& product, int64_t distance, RowWalk<float>& walk, int64_t firstRow,
                  int64_t rowCount)
      : product_(product),
        distance_(distance / int64_t{sizeof(float)}),
        firstRow_(firstRow),
        rowCount_(rowCount) {
    for (int64_t row = 0; row < rowCount; ++row) {
      rows_[row] = walk.next();
    }
    rows_[rowCount] = rows_[rowCount + 1] = rows_[0];
  }

  HWY_INLINE void multiply() {
    const LeftMatrix& left = product_.left;
    const float* weights = floatsAt(product_.weights) + product_.firstStep * kPanelWidth;
    for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
      const int64_t offset = segmentOffset(left, segment);
      for (int64_t step = 0; step < left.segmentLength; step += kSpanSteps) {
        const int64_t steps = HWY_MIN(left.segmentLength - step, kSpanSteps);
        addSpan({.weights = weights,
                 .offset = offset + step,
                 .steps = steps,
                 .first = segment == 0 && step == 0,
                 .last = segment + 1 == left.segmentCount && step + steps == left.segmentLength});
        weights += steps * kPanelWidth;
      }
    }
  }

 private:
  static constexpr int kVectors = kPanels * kPanelVectors;

  struct Span {
    const float* weights;
    int64_t offset;  ///< From the start of a row.
    int64_t steps;
    bool first;
    bool last;
  };

  /// Zero times an infinite weight is NaN, so a span with one must not be skipped. Reading the
  /// weights in order also brings them into the cache sooner than the rows would.
  HWY_INLINE bool isFinite(const Span& span) const {
    Vector products[kVectors];
    unroll<kVectors>([&](auto vector) LINNET_INLINE { products[vector] = zero(); });
    for (int64_t step = 0; step < span.steps; ++step) {
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        const float* weights = span.weights + vector / kPanelVectors * distance_ +
                               step * kPanelWidth + vector % kPanelVectors * kLanes;
        products[vector] = hn::MulAdd(zero(), load(weights), products[vector]);
      });
    }
    uint32_t found = 0;
    unroll<kVectors>([&](auto vector) LINNET_INLINE { found |= nonZeroLanes(products[vector]); });
    return found == 0;
  }

  /// A skipped term changes no sum but -0, which it may turn into +0. That is the least integer.
  HWY_INLINE static bool holdsMinusZero(TileSums<1, kVectors>& sums) {
    const hn::RebindToSigned<FloatTag> integers;
    auto least = hn::Zero(integers);
    sums.forEach([&](Vector& sum, auto, auto)
                     LINNET_INLINE { least = hn::Min(least, hn::BitCast(integers, sum)); });
    return !hn::AllFalse(integers, hn::Eq(least, hn::Set(integers, INT32_MIN)));
  }

  HWY_INLINE void addSpan(const Span span) {
    const uint64_t forced = isFinite(span) ? 0 : ~uint64_t{0} >> (kSpanSteps - span.steps);
    const float* panels[kPanels];
    unroll<kPanels>([&](auto panel) LINNET_INLINE {
      panels[panel] = opaque(span.weights + panel * distance_);
    });
    // The first band fetches the next span's weights, and the others find them cached.
    const int64_t linesPerRow = firstRow_ == 0 ? (kSpanSteps - 1) / rowCount_ + 1 : 0;
    uintptr_t ahead = span.steps * kPanelWidth * sizeof(float);
    FloatTile tile;
    uint64_t nextMask = nonZeroSteps(rows_[0] + span.offset, span.steps);
    for (int64_t row = 0; row < rowCount_; ++row) {
      uint64_t mask = nextMask | forced;
      nextMask = nonZeroSteps(rows_[row + 1] + span.offset, span.steps);
      unroll<kSpanSteps / kPanelWidth>([&](auto line) LINNET_INLINE {
        __builtin_prefetch(rows_[row + 2] + span.offset + line * kPanelWidth);
      });
      for (int64_t line = 0; line < linesPerRow; ++line, ahead += kPanelWidth * sizeof(float)) {
        unroll<kPanels>([&](auto panel) LINNET_INLINE {
          prefetchToLevel2(reinterpret_cast<uintptr_t>(panels[panel]) + ahead);
        });
      }
      tile.firstRow = firstRow_ + row;
      TileSums<1, kVectors> sums(product_, tile);
      if (span.last) {
        sums.prefetchEnds();
      }
      if (span.first) {
        // A denormal bias must be flushed even if no multiply-add follows.
        sums.startFromBias();
        const Vector one = inRegister(splat(1));
        sums.forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = hn::Mul(sum, one); });
      } else {
        sums.forEach([&](Vector& sum, auto, auto vector)
                         LINNET_INLINE { sum = partialSums_[row][vector]; });
      }
      const float* values = opaque(rows_[row] + span.offset);
      for (; mask != 0; mask &= mask - 1) {
        const int64_t step = static_cast<int64_t>(_tzcnt_u64(mask));
        const Vector input = splat(values[step]);
        sums.forEach([&](Vector& sum, auto, auto vector) LINNET_INLINE {
          const auto* weights = panels[vector / kPanelVectors] + step * kPanelWidth;
          sum = hn::MulAdd(input, load(weights + vector % kPanelVectors * kLanes), sum);
        });
      }
      if (!span.last) {
        sums.forEach([&](Vector& sum, auto, auto vector)
                         LINNET_INLINE { partialSums_[row][vector] = sum; });
      } else if (HWY_UNLIKELY(holdsMinusZero(sums))) {
        multiplyDenseRow(product_, distance_ * int64_t{sizeof(float)}, tile.firstRow);
      } else {
        sums.finish();
      }
    }
  }

  const Product& product_;
  int64_t distance_;  ///< In floats.
  int64_t firstRow_;
  int64_t rowCount_;

  /// With two more, as each row looks that far ahead.
  const float* rows_[kBandRows + 2];
  Vector partialSums_[kBandRows][kVectors];
};

template <int kPanels = kFewestPanels>
void multiplyInBands(const Product& product, int64_t distance) {
  if constexpr (kPanels < kMostPanels) {
    if (product.columns > int64_t{kPanels} * kPanelWidth) {
      multiplyInBands<kPanels + 1>(product, distance);
      return;
    }
  }
  RowWalk<float> walk(product.left);
  const int64_t bands = (product.rows + kBandRows - 1) / kBandRows;
  for (int64_t band = 0, first = 0; band < bands; ++band) {
    const int64_t rows = product.rows * (band + 1) / bands - first;
    Band<kPanels>(product, distance, walk, first, rows).multiply();
    if (appliesAfterStore(product.epilogue.activation)) {
      activateRows(product.epilogue, first, rows, product.columns);
    }
    first += rows;
  }
}

void multiplySparse(const Product& product, int64_t distance) {
  const int64_t panels = (product.columns - 1) / kPanelWidth + 1;
  // The widest group crowds the first-level cache, so it only saves a remainder.
  const int64_t groups = panels <= kMostPanels ? 1 : (panels - 1) / (kMostPanels - 1) + 1;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = panels * group / groups;
    const int64_t end = panels * (group + 1) / groups;
    Product part = panelOfGroup(product, distance, first);
    part.columns = HWY_MIN(end * kPanelWidth, product.columns) - first * kPanelWidth;
    multiplyInBands(part, distance);
  }
}

}  // namespace

extern constinit const ProductKernel kSparseGemm = [] {
  ProductKernel kernel = kFloatTiles;
  kernel.suits = [](const ProductShape& shape) {
    return shape.rows >= kLeastRows && shape.segmentLength >= kLeastSegment;
  };
  kernel.groupSize = panelsForSparseRows;
  kernel.multiplyGroup = multiplySparse;
  return kernel;
}();

#else

extern constinit const ProductKernel kSparseGemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
