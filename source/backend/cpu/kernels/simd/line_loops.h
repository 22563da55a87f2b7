/// Loops over many lines at once, for the files that make up the kernels of reduce.h.
#pragma once

#include <limits>

#include "backend/cpu/kernels/reduce.h"
#include "backend/cpu/kernels/simd/lanes.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {

template <typename T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

/// The portable build and that for SSE4 are the last resort of old CPUs, and are kept small.
inline constexpr bool kIsLastResort = kLanes == 1 || (HWY_ARCH_X86 && kLanes == 4);

/// How many vectors a loop takes at once. Only floats are worth the code for many.
template <typename T>
inline constexpr int kUnrolledOf = (std::is_same_v<T, float> ? 4 : 2) / (kIsLastResort ? 2 : 1);

/// Minus infinity, for a type that has it.
template <typename T>
inline constexpr T kLowestOf = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity()
                                                           : std::numeric_limits<T>::lowest();

/// For a build that has no masked moves. Inlined, their many branches would double its code.
template <typename T>
HWY_NOINLINE VectorOf<T> loadFewLanes(const T* source, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return loadFirst(source, count);
  } else {
    T lanes[kLanesOf<T>] = {};
    __builtin_memcpy(lanes, source, kLanes > 1 ? count * sizeof(T) : 0);
    return hn::LoadU(hn::ScalableTag<T>(), lanes);
  }
}

template <typename T>
HWY_NOINLINE void storeFewLanes(VectorOf<T> value, T* target, int64_t count) {
  T lanes[kLanesOf<T>];
  hn::StoreU(value, hn::ScalableTag<T>(), lanes);
  __builtin_memcpy(target, lanes, kLanes > 1 ? count * sizeof(T) : 0);
}

/// As loadFirst, for any type.
template <typename T>
HWY_INLINE VectorOf<T> loadFirstOf(const T* source, int64_t count) {
  const hn::ScalableTag<T> tag;
  if constexpr (kIsAvx512 || (kLanes == 8 && sizeof(T) >= 4)) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, source);
  } else if constexpr (std::is_same_v<T, float> && !kIsLastResort) {
    return loadFirst(source, count);
  } else {
    return HWY_LIKELY(count >= kLanesOf<T>) ? hn::LoadU(tag, source) : loadFewLanes(source, count);
  }
}

/// As storeFirst, for any type.
template <typename T>
HWY_INLINE void storeFirstOf(VectorOf<T> value, T* target, int64_t count) {
  const hn::ScalableTag<T> tag;
  if constexpr (kIsAvx512) {
    hn::BlendedStore(value, hn::FirstN(tag, count), tag, target);
  } else if constexpr (std::is_same_v<T, float> && !kIsLastResort) {
    storeFirst(value, target, count);
  } else if (HWY_LIKELY(count >= kLanesOf<T>)) {
    hn::StoreU(value, tag, target);
  } else {
    storeFewLanes(value, target, count);
  }
}

/// Some neighbouring vectors at `index` of any array, or else the first `count` lanes of one.
template <typename T, int kCount, bool kWhole>
struct VectorGroup {
  static constexpr int kVectors = kCount;

  int64_t index;
  int64_t count;

  /// For an array that is padded to whole vectors.
  template <typename Element>
  HWY_INLINE Element* at(Element* row, int vector) const {
    return row + index + vector * kLanesOf<T>;
  }

  HWY_INLINE VectorOf<T> read(const T* row, int vector = 0) const {
    if constexpr (kWhole) {
      return hn::LoadU(hn::ScalableTag<T>(), at(row, vector));
    } else {
      return loadFirstOf(row + index, count);
    }
  }

  HWY_INLINE void write(VectorOf<T> value, T* row, int vector = 0) const {
    if constexpr (kWhole) {
      hn::StoreU(value, hn::ScalableTag<T>(), at(row, vector));
    } else {
      storeFirstOf(value, row + index, count);
    }
  }

  template <typename Body>
  HWY_INLINE static void forEach(const Body& body) {
    unroll<kCount>(body);
  }
};

/// Calls `body(group)` with the VectorGroups that cover `count` columns. A kernel that walks down
/// several vectors at once reads whole cache lines, and has chains enough to hide their latency.
template <typename T, int kVectors = kUnrolledOf<T>, typename Body>
HWY_INLINE void forEachGroup(int64_t count, const Body& body) {
  int64_t index = 0;
  if constexpr (!kIsLastResort) {
    constexpr int64_t kStep = kVectors * kLanesOf<T>;
    for (; index + kStep <= count; index += kStep) {
      body(VectorGroup<T, kVectors, true>{index, kStep});
    }
  }
  for (; index < count; index += kLanesOf<T>) {
    body(VectorGroup<T, 1, kLanes == 1>{index, HWY_MIN(count - index, kLanesOf<T>)});
  }
}

/// Columns are swept this many rows at a time, so that memory is read as a few streams.
inline constexpr int64_t kSweptRows = 8;

struct AddVectors {
  template <typename Values>
  HWY_INLINE Values operator()(Values left, Values right) const {
    return hn::Add(left, right);
  }
};

/// Combines the lanes of each of some vectors, and returns the result of vector i in lane i. The
/// array has room for one more, and is overwritten: it begins with the results, however many.
///
/// To do that for each vector by itself would cost a short row more than its elements do. Instead
/// the even lanes of two vectors are combined with their odd lanes, which halves the number of
/// vectors and leaves no lane idle. The halving stops early if each vector has `ways` results,
/// whose lanes lie side by side.
template <typename T, typename Combine>
HWY_NOINLINE VectorOf<T> foldLanes(VectorOf<T>* parts, [[maybe_unused]] int64_t count,
                                   [[maybe_unused]] Combine combine, [[maybe_unused]] int ways) {
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<T> tag;
  for (int64_t width = kLanesOf<T>; width > ways; width /= 2, count = (count + 1) >> 1) {
    parts[count] = hn::Zero(tag);
    for (int64_t pair = 0; 2 * pair < count; ++pair) {
      const VectorOf<T> low = parts[2 * pair];
      const VectorOf<T> high = parts[2 * pair + 1];
      parts[pair] = combine(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
    }
  }
#endif
  return parts[0];
}

/// Combines `term(row, group)` over each row, lane by lane, into a vector of `parts`. A group is
/// one vector here. A long row is taken in several chains, which hide the latency of `combine`.
template <typename T, int kChains = kUnrolledOf<T>, typename Term, typename Combine>
HWY_INLINE void foldRows(int64_t rows, int64_t length, T identity, const Term& term,
                         const Combine& combine, VectorOf<T>* parts) {
  constexpr int64_t kWidth = kLanesOf<T>;
  using Whole = VectorGroup<T, 1, true>;
  const hn::ScalableTag<T> tag;
  const int64_t whole = HWY_MAX(length - 1, 0) / kWidth * kWidth;
  const VectorGroup<T, 1, false> last{whole, length - whole};
  const auto inRow = hn::FirstN(tag, last.count);
  const VectorOf<T> nothing = hn::Set(tag, identity);
  int64_t row = 0;
  do {
    VectorOf<T> total = nothing;
    int64_t index = 0;
    if (kChains > 1 && whole >= 16 * kWidth) {
      VectorOf<T> chains[kChains];
      unroll<kChains>([&](int chain) LINNET_INLINE { chains[chain] = nothing; });
      for (; index + kChains * kWidth <= whole; index += kChains * kWidth) {
        unroll<kChains>([&](int chain) LINNET_INLINE {
          chains[chain] = combine(chains[chain], term(row, Whole{index + chain * kWidth, kWidth}));
        });
      }
      total = chains[0];
      unroll<kChains - 1>([&](int chain)
                              LINNET_INLINE { total = combine(total, chains[chain + 1]); });
    }
    for (; index < whole; index += kWidth) {
      total = combine(total, term(row, Whole{index, kWidth}));
    }
    parts[row] = combine(total, hn::IfThenElse(inRow, term(row, last), nothing));
  } while (++row < rows);
}

/// For up to kLanes rows, the sum of `term(row, group)` over row i, in lane i.
template <int kChains = kUnrolledOf<float>, typename Term>
HWY_INLINE Vector sumRows(int64_t rows, int64_t length, const Term& term) {
  Vector parts[kLanes + 1];
  foldRows<float, kChains>(rows, length, 0, term, AddVectors(), parts);
  return foldLanes<float>(parts, rows, AddVectors(), 1);
}

/// A long line is taken in stretches of this length, and their sums are added in a double. So a
/// whole image loses no more than a short row.
inline constexpr int64_t kStretch = 4096;

/// Calls `body(start, count)` for each stretch.
template <typename Body>
HWY_INLINE void forEachStretch(int64_t length, Progress progress, const Body& body) {
  for (int64_t start = 0; start < length; start += kStretch) {
    body(start, HWY_MIN(kStretch, length - start));
    if (length > kStretch && progress.report != nullptr) {
      progress.report(progress.listener, kStretch);
    }
  }
}

/// How many rows a kernel of several passes takes at once, if `elements` of them stay in the
/// first-level cache. That is at most a stretch, so a row of several is a batch by itself.
HWY_INLINE int64_t rowsInBatch(int64_t length, int64_t elements) {
  return HWY_MIN(HWY_MAX(elements / HWY_MAX(length, 1), 1), kLanes);
}

/// Adds up `sums(start, count)`, which is sumRows for a stretch of each row of a batch.
template <typename Sums>
HWY_INLINE Vector sumStretches(int64_t length, Progress progress, const Sums& sums) {
  Vector part = zero();
  double total = 0;
  forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
    part = sums(start, count);
    total += hn::GetLane(part);
  });
  return length > kStretch ? splat(static_cast<float>(total)) : part;
}

// The entries of the table, from the files that define them.

void softmaxLines(const float* input, float* output, const Lines& lines, bool logarithmic,
                  Progress progress);
void normalizeRows(const NormRows<float>& given, int64_t begin, int64_t end);
void findExtremes(DataType type, Extreme extreme, const void* input, int64_t* positions,
                  const Lines& columns, Progress progress);
void rankColumns(const float* input, int64_t* positions, const Lines& columns, int64_t wanted,
                 bool largest);
int64_t findAtLeast(const float* values, int32_t count, float sign, float bound,
                    int32_t* positions);
bool overlapsAny(const float* box, const BoxEdges& others, int64_t begin, int64_t end,
                 float threshold);

/// The bits to flip in each element, so that the largest value of T, which has a sign, is the
/// extreme that is sought of `type`. One loop then serves both extremes, with a sign or without.
template <typename T>
HWY_INLINE VectorOf<T> orderingFlip(DataType type, bool largest) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(T) - 1));
  constexpr auto kReversal = std::is_floating_point_v<T> ? kSign : static_cast<Bits>(-1);
  const bool lacksSign = type == DataType::kUInt8 || type == DataType::kUInt64;
  const auto flip = static_cast<Bits>((lacksSign ? kSign : 0) ^ (largest ? 0 : kReversal));
  return hn::BitCast(hn::ScalableTag<T>(), hn::Set(hn::ScalableTag<Bits>(), flip));
}

}  // namespace linnet::kernels::LINNET_BUILD
