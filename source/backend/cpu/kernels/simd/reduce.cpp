#include "backend/cpu/kernels/reduce.h"

#include "backend/cpu/kernels/simd/line_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// The larger of two floats, or NaN if either is.
template <typename T>
HWY_INLINE VectorOf<T> largerOf(VectorOf<T> left, VectorOf<T> right) {
  if constexpr (std::is_same_v<T, float>) {
    return larger(left, right);
  } else if constexpr (HWY_ARCH_X86 && kLanes > 1) {
    // Only there does Max keep a NaN in its second operand.
    return hn::IfThenElse(hn::Eq(right, right), hn::Max(right, left), right);
  } else {
    return hn::IfThenElse(hn::AndNot(hn::Gt(right, left), hn::Eq(right, right)), left, right);
  }
}

/// Calls `body(identity, term, combine, finish)`, for a reduction that is `finish` of the
/// combination of every value's `term`. Each call is compiled into loops of its own, so those that
/// can afford to choose inside the loop share one: all of an integer type, and the rarer of floats.
template <typename T, typename Body>
HWY_INLINE void withReduction(DataType type, Reduction reduction, const Body& body) {
  using Values = VectorOf<T>;
  const hn::ScalableTag<T> tag;
  const bool compares = reduction == Reduction::kMinimum || reduction == Reduction::kMaximum;
  const Values flip =
      compares ? orderingFlip<T>(type, reduction == Reduction::kMaximum) : hn::Zero(tag);
  const auto flipped = [flip](Values x) LINNET_INLINE { return hn::Xor(x, flip); };
  [[maybe_unused]] const auto same = [](Values x) LINNET_INLINE { return x; };
  if constexpr (sizeof(T) == 1) {
    const auto keep = [](Values left, Values right) LINNET_INLINE { return hn::Max(left, right); };
    body(kLowestOf<T>, flipped, keep, flipped);
  } else if constexpr (std::is_integral_v<T>) {
    const auto keeps = hn::FirstN(tag, compares ? kLanesOf<T> : 0);
    const auto combine = [keeps](Values left, Values right) LINNET_INLINE {
      return hn::IfThenElse(keeps, hn::Max(left, right), hn::Add(left, right));
    };
    body(compares ? kLowestOf<T> : 0, flipped, combine, flipped);
  } else if (compares) {
    const auto keep = [](Values left, Values right)
                          LINNET_INLINE { return largerOf<T>(left, right); };
    body(kLowestOf<T>, flipped, keep, flipped);
  } else if (reduction == Reduction::kSum && !kIsLastResort) {
    body(T{0}, same, AddVectors(), same);
  } else {
    const auto term = [reduction](Values x) LINNET_INLINE {
      if (reduction == Reduction::kSumOfSquares) {
        return hn::Mul(x, x);
      }
      return reduction == Reduction::kSumOfMagnitudes ? hn::Abs(x) : x;
    };
    const bool multiplies = reduction == Reduction::kProduct;
    const auto combine = [multiplies](Values left, Values right) LINNET_INLINE {
      return multiplies ? hn::Mul(left, right) : hn::Add(left, right);
    };
    body(static_cast<T>(multiplies ? 1 : 0), term, combine, same);
  }
}

/// Each vector holds the values of `ways` lines in turn. This puts each line's lanes side by side.
HWY_NOINLINE void separateWays([[maybe_unused]] Vector* parts, [[maybe_unused]] int64_t count,
                               [[maybe_unused]] int ways) {
#if HWY_TARGET != HWY_SCALAR
  const hn::RebindToSigned<FloatTag> integers;
  const auto scaled = hn::Mul(hn::Iota(integers, 0), hn::Set(integers, ways));
  const auto rotated = hn::Or(scaled, hn::ShiftRight<__builtin_ctz(kLanes)>(scaled));
  const auto order = hn::IndicesFromVec(kFloats, hn::And(rotated, hn::Set(integers, kLanes - 1)));
  for (int64_t part = 0; part < count; ++part) {
    parts[part] = hn::TableLookupLanes(parts[part], order);
  }
#endif
}

template <typename T>
void reduceRows(DataType type, Reduction reduction, const T* input, T* output, Lines lines) {
  const int ways = std::is_same_v<T, float> ? lines.ways : 1;
  // Folding the lanes is one long chain for each vector of results, so several go together.
  constexpr int64_t kMostResults = 4 * kLanesOf<T>;
  const int64_t most = kMostResults >> __builtin_ctz(ways);
  VectorOf<T> parts[kMostResults + 1];
  const auto reduce = [&](T identity, auto term, auto combine, auto finish) LINNET_INLINE {
    for (int64_t first = 0; first < lines.count; first += most) {
      const int64_t rows = HWY_MIN(most, lines.count - first);
      const T* const batch = input + first * lines.length;
      const auto read = [&](int64_t row, auto group)
                            LINNET_INLINE { return term(group.read(batch + row * lines.length)); };
      foldRows<T>(rows, lines.length, identity, read, combine, parts);
      if constexpr (std::is_same_v<T, float>) {
        if (ways > 1) {
          separateWays(parts, rows, ways);
        }
      }
      foldLanes<T>(parts, rows, combine, ways);
      for (int64_t done = 0; done < rows * ways; done += kLanesOf<T>) {
        storeFirstOf(finish(parts[done / kLanesOf<T>]), output + first * ways + done,
                     HWY_MIN(rows * ways - done, kLanesOf<T>));
      }
    }
  };
  withReduction<T>(type, reduction, reduce);
}

/// The rows of a sweep are combined among themselves first, which shortens both the chain and the
/// rounding error.
template <typename T>
void reduceColumns(DataType type, Reduction reduction, const T* input, T* output, Lines lines) {
  const hn::ScalableTag<T> tag;
  // Narrow rows lie so close together that a sweep of many is still one stream.
  const int64_t swept = lines.stride < 64 ? 4 * kSweptRows : kSweptRows;
  HWY_ALIGN T totals[Lines::kMostColumns];
  const auto reduce = [&](T /*identity*/, auto term, auto combine, auto finish) LINNET_INLINE {
    const auto sweep = [&](int64_t first, auto group) LINNET_INLINE {
      const T* row = input + first * lines.stride;
      VectorOf<T> parts[decltype(group)::kVectors];
      group.forEach([&](int at) LINNET_INLINE { parts[at] = term(group.read(row, at)); });
      for (int64_t left = HWY_MIN(swept, lines.length - first) - 1; left > 0; --left) {
        row += lines.stride;
        group.forEach([&](int at) LINNET_INLINE {
          parts[at] = combine(parts[at], term(group.read(row, at)));
        });
      }
      group.forEach([&](int at) LINNET_INLINE {
        T* total = group.at(totals, at);
        if (first > 0) {
          parts[at] = combine(finish(hn::Load(tag, total)), parts[at]);
        }
        hn::Store(finish(parts[at]), tag, total);
      });
    };
    for (int64_t first = 0; first < lines.length; first += swept) {
      forEachGroup<T>(lines.count, [&](auto group) LINNET_INLINE { sweep(first, group); });
    }
  };
  withReduction<T>(type, reduction, reduce);
  __builtin_memcpy(output, totals, lines.count * sizeof(T));
}

template <typename T>
void reduceLinesOf(DataType type, Reduction reduction, const void* input, void* output,
                   const Lines& lines) {
  const auto reduce = lines.stride == 1 ? reduceRows<T> : reduceColumns<T>;
  reduce(type, reduction, static_cast<const T*>(input), static_cast<T*>(output), lines);
}

template <typename T>
void scanColumnsOf(bool multiplies, const void* input, void* output, Lines lines, bool continues) {
  const hn::ScalableTag<T> tag;
  // Wide rows may all fall in one set of the cache, and the output's count as well as the input's.
  const int64_t swept = lines.count < 64 ? kSweptRows : 2;
  for (int64_t first = 0; first < lines.length; first += swept, continues = true) {
    const int64_t end = HWY_MIN(first + swept, lines.length);
    const T* const from = static_cast<const T*>(input) + first * lines.stride;
    T* const to = static_cast<T*>(output) + first * lines.stride;
    forEachGroup<T>(lines.count, [&](auto group) LINNET_INLINE {
      VectorOf<T> totals[decltype(group)::kVectors];
      group.forEach([&](int at) LINNET_INLINE {
        totals[at] = continues ? group.read(to - lines.stride, at)
                               : hn::Set(tag, static_cast<T>(multiplies ? 1 : 0));
      });
      for (int64_t row = 0; row < end - first; ++row) {
        group.forEach([&](int at) LINNET_INLINE {
          const VectorOf<T> value = group.read(from + row * lines.stride, at);
          if constexpr (std::is_floating_point_v<T>) {
            totals[at] = multiplies ? hn::Mul(totals[at], value) : hn::Add(totals[at], value);
          } else {
            totals[at] = hn::Add(totals[at], value);
          }
        });
        group.forEach([&](int at)
                          LINNET_INLINE { group.write(totals[at], to + row * lines.stride, at); });
      }
    });
  }
}

void scanColumns(DataType type, Reduction reduction, const void* input, void* output,
                 const Lines& columns, bool continues) {
  const bool multiplies = reduction == Reduction::kProduct;
  switch (type) {
    case DataType::kFloat32:
      return scanColumnsOf<float>(multiplies, input, output, columns, continues);
    case DataType::kFloat64:
      return scanColumnsOf<double>(multiplies, input, output, columns, continues);
    case DataType::kInt32:
      return scanColumnsOf<int32_t>(multiplies, input, output, columns, continues);
    default:
      return scanColumnsOf<int64_t>(multiplies, input, output, columns, continues);
  }
}

void reduceLines(DataType type, Reduction reduction, const void* input, void* output,
                 const Lines& lines) {
  switch (type) {
    case DataType::kFloat32:
      return reduceLinesOf<float>(type, reduction, input, output, lines);
    case DataType::kFloat64:
      return reduceLinesOf<double>(type, reduction, input, output, lines);
    case DataType::kInt32:
      return reduceLinesOf<int32_t>(type, reduction, input, output, lines);
    case DataType::kInt64:
    case DataType::kUInt64:
      return reduceLinesOf<int64_t>(type, reduction, input, output, lines);
    default:
      return reduceLinesOf<int8_t>(type, reduction, input, output, lines);
  }
}

}  // namespace

extern constinit const ReduceKernels kReduce{
    .reduce = reduceLines,
    .scanColumns = scanColumns,
    .softmax = softmaxLines,
    .normalize = normalizeRows,
    .findExtremes = findExtremes,
    .rankColumns = rankColumns,
    .findAtLeast = findAtLeast,
    .overlapsAny = overlapsAny,
};

}  // namespace linnet::kernels::LINNET_BUILD
