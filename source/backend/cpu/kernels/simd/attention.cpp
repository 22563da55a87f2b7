#include "backend/cpu/kernels/product/float_tiles.h"
#include "backend/cpu/kernels/simd/attention_parts.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// With three vectors, a tile of this many rows fills three quarters of the registers with sums. It
/// also divides every common head size.
constexpr int kWideTileRows = kRegisters / 4;
static_assert(kOutputElementsPadding % kWideTileRows == 0);

/// Both products of a wide block: a matrix that is read an element at a time, by rows of queries.
struct WideProduct {
  const float* left;
  int64_t rows;
  int64_t rowStride;
  int64_t steps;
  int64_t stepStride;
  const float* right;
  QueryFactors factors;
  float* target;
  UpcomingRows upcoming;
};

/// A head's keys and values are short rows that lie far apart, which no CPU fetches ahead by
/// itself. So at each step a tile fetches a line from another row. The next tile takes the next
/// line of the same rows, until they are done.
class RowPrefetcher {
 public:
  struct Walk {
    uintptr_t address;
    int64_t stride;
  };

  HWY_INLINE explicit RowPrefetcher(const UpcomingRows& rows) : rows_(rows) {}

  /// For a tile of this many steps: where it begins, and how far it moves at each.
  HWY_INLINE Walk nextTile(int64_t steps) {
    constexpr int64_t kLineBytes = 64;
    const uintptr_t first = rows_.address + column_;
    const int64_t stride = rows_.count > 0 ? rows_.strideBytes : 0;
    column_ += kLineBytes;
    if (column_ >= static_cast<int64_t>(rows_.address % kLineBytes) + rows_.rowBytes) {
      column_ = 0;
      rows_.address += steps * stride;
      rows_.count -= steps;
    }
    return {first, stride};
  }

 private:
  UpcomingRows rows_;
  int64_t column_ = 0;
};

template <int kVectors>
HWY_NOINLINE void multiplyWideTiles(const WideProduct& given) {
  constexpr int kWidth = kVectors * kLanes;
  const WideProduct product = given;  // A copy cannot alias the target, so it stays in registers.
  RowPrefetcher prefetcher(product.upcoming);
  for (int64_t first = 0; first < product.rows; first += kWideTileRows) {
    auto [ahead, aheadStride] = prefetcher.nextTile(product.steps);
    const float* rows[kWideTileRows];
    Vector sums[kWideTileRows][kVectors];
    // The last tile repeats the last row into the target's padding.
    unroll<kWideTileRows>([&](auto row) LINNET_INLINE {
      rows[row] = product.left + HWY_MIN(first + row, product.rows - 1) * product.rowStride;
      unroll<kVectors>([&](auto vector) LINNET_INLINE { sums[row][vector] = zero(); });
    });
    const float* end = product.right + product.steps * kWidth;
    int64_t offset = 0;
    for (const float* right = product.right; right != end; right += kWidth) {
      Vector queries[kVectors];
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        queries[vector] = inRegister(load(right + vector * kLanes));
      });
      unroll<kWideTileRows>([&](auto row) LINNET_INLINE {
        if (row == kWideTileRows / 2) {
          stopHoisting();
        }
        const Vector element = splat(rows[row][offset]);
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          sums[row][vector] = hn::MulAdd(element, queries[vector], sums[row][vector]);
        });
      });
      offset += product.stepStride;
      prefetchToLevel2(ahead);
      ahead += aheadStride;
    }
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      float* target = product.target + first * kWidth + vector * kLanes;
      const Vector fresh = load(product.factors.fresh + vector * kLanes);
      unroll<kWideTileRows>(
          [&](auto row) LINNET_INLINE { sums[row][vector] = hn::Mul(sums[row][vector], fresh); });
      if (product.factors.kept != nullptr) {
        const Vector kept = load(product.factors.kept + vector * kLanes);
        unroll<kWideTileRows>([&](auto row) LINNET_INLINE {
          sums[row][vector] = hn::MulAdd(load(target + row * kWidth), kept, sums[row][vector]);
        });
      }
      unroll<kWideTileRows>([&](auto row)
                                LINNET_INLINE { store(sums[row][vector], target + row * kWidth); });
    });
  }
}

void multiplyWide(const WideProduct& product, int64_t width) {
  constexpr void (*kByVectors[kWideBlockVectors])(const WideProduct&) = {
      multiplyWideTiles<1>, multiplyWideTiles<2>, multiplyWideTiles<3>};
  kByVectors[width / kLanes - 1](product);
}

/// A narrow block does little but read, so with each vector that it loads it fetches the one at the
/// same place in the upcoming rows. Fetching whole rows between its tiles was a fifth slower.
template <typename Element>
class NarrowReader {
 public:
  HWY_INLINE NarrowReader(const Element* rows, const UpcomingRows& upcoming)
      : distance_(upcoming.count > 0 ? upcoming.address - reinterpret_cast<uintptr_t>(rows) : 0) {}

  template <typename Place>
  HWY_INLINE Vector read(const Element* row, Place place) const {
    prefetchToLevel1(reinterpret_cast<uintptr_t>(row + place.index) + distance_);
    if constexpr (std::is_same_v<Element, float>) {
      return place.read(row);
    } else {
      return WholeVector{place.index}.read(row);
    }
  }

 private:
  uintptr_t distance_;
};

/// Calls `body(rows)` with a pointer of their own type.
template <typename Body>
HWY_INLINE void withElements(const TokenRows& rows, const Body& body) {
  if constexpr (kConvertsHalves) {
    if (rows.areHalves) {
      return body(static_cast<const hwy::float16_t*>(rows.data));
    }
  }
  body(static_cast<const float*>(rows.data));
}

/// Calls `body(width)` with the width of a narrow block as a compile-time constant.
template <int kWidth = 1, typename Body>
HWY_INLINE void withNarrowWidth(int64_t width, const Body& body) {
  if constexpr (kWidth < HWY_MIN(kLanes, kNarrowBlockQueries + 1)) {
    if (width == kWidth) {
      return body(std::integral_constant<int, kWidth>());
    }
    withNarrowWidth<2 * kWidth>(width, body);
  }
}

#if HWY_TARGET != HWY_SCALAR

/// The sums of each 128 bits of four vectors, side by side. Shuffles that stay within those have
/// half the latency of others, and the sums of a vector of scores wait on little else.
HWY_INLINE Vector sumsOfBlocks(const Vector* four) {
  const hn::Repartition<double, FloatTag> pairs;
  const auto sumsOfHalves = [&](Vector first, Vector second) LINNET_INLINE {
    return hn::BitCast(pairs, hn::Add(hn::InterleaveLower(kFloats, first, second),
                                      hn::InterleaveUpper(kFloats, first, second)));
  };
  const auto low = sumsOfHalves(four[0], four[1]);
  const auto high = sumsOfHalves(four[2], four[3]);
  return hn::Add(hn::BitCast(kFloats, hn::InterleaveLower(pairs, low, high)),
                 hn::BitCast(kFloats, hn::InterleaveUpper(pairs, low, high)));
}

#endif

/// A vector whose lane i is the sum of the lanes of `vectors[i]`.
HWY_INLINE Vector sumOfEach(const Vector (&vectors)[kLanes]) {
#if HWY_TARGET == HWY_SCALAR
  return vectors[0];
#elif HWY_MAX_BYTES == 16
  return sumsOfBlocks(vectors);
#else
  const auto sumsOfHalves = [&](int first) LINNET_INLINE {
    const Vector low = sumsOfBlocks(vectors + first);
    const Vector high = sumsOfBlocks(vectors + first + kLanes / 2);
    return hn::Add(hn::ConcatLowerLower(kFloats, high, low),
                   hn::ConcatUpperUpper(kFloats, high, low));
  };
  if constexpr (kLanes == 8) {
    return sumsOfHalves(0);
  } else {
    const Vector even = sumsOfHalves(0);
    const Vector odd = sumsOfHalves(4);
    return hn::Add(hn::OddEvenBlocks(odd, even),
                   hn::SwapAdjacentBlocks(hn::OddEvenBlocks(even, odd)));
  }
#endif
}

/// Each vector of scores comes from as many dot products as it has lanes.
template <int kWidth, typename Element>
HWY_INLINE void multiplyNarrowKeys(ScoreBlock block, const float* queries, const Element* data,
                                   TokenRows keys, QueryFactors factors, UpcomingRows upcoming) {
  constexpr int kKeys = kLanes / kWidth;
  const NarrowReader reader(data, upcoming);
  int64_t offsets[kKeys];
  for (int64_t first = 0; first < block.keys; first += kKeys) {
    // The last vector repeats the last key into the padding.
    if (first == 0 || first + kKeys > block.keys) {
      for (int64_t key = 0; key < kKeys; ++key) {
        offsets[key] = HWY_MIN(key, block.keys - 1 - first) * keys.stride;
      }
    }
    const Element* rows = data + first * keys.stride;
    Vector sums[kLanes];
    unroll<kLanes>([&](auto lane) LINNET_INLINE { sums[lane] = zero(); });
    const auto addProducts = [&](auto place) LINNET_INLINE {
      Vector parts[kWidth];
      unroll<kWidth>([&](auto query)
                         LINNET_INLINE { parts[query] = place.read(queries + query * keys.size); });
      unroll<kKeys>([&](auto key) LINNET_INLINE {
        const Vector part = inRegister(reader.read(rows + offsets[key], place));
        unroll<kWidth>([&](auto query) LINNET_INLINE {
          Vector& sum = sums[key * kWidth + query];
          sum = hn::MulAdd(part, parts[query], sum);
        });
      });
    };
    if constexpr (std::is_same_v<Element, float>) {
      forEachVector(keys.size, addProducts);
    } else {
      for (int64_t index = 0; index < keys.size; index += kLanes) {
        addProducts(WholeVector{index});
      }
    }
    float* target = block.scores + first * kWidth;
    const Vector scores = hn::Mul(sumOfEach(sums), load(factors.fresh));
    const bool keeps = factors.kept != nullptr;
    store(keeps ? hn::MulAdd(load(target), load(factors.kept), scores) : scores, target);
  }
}

void multiplyKeys(const ScoreBlock& block, const float* queries, const TokenRows& keys,
                  const QueryFactors& factors, const UpcomingRows& upcoming) {
  if (block.width >= kLanes) {
    multiplyWide({static_cast<const float*>(keys.data), block.keys, keys.stride, keys.size, 1,
                  queries, factors, block.scores, upcoming},
                 block.width);
    return;
  }
  withNarrowWidth(block.width, [&](auto width) LINNET_INLINE {
    constexpr int kWidth = width;
    withElements(keys, [&](const auto* data) LINNET_INLINE {
      multiplyNarrowKeys<kWidth>(block, queries, data, keys, factors, upcoming);
    });
  });
}

/// Computes kVectors vectors of each query's output, of which the first is at `place`.
template <int kWidth, int kVectors, typename Place>
HWY_INLINE void multiplyNarrowValues(ScoreBlock weights, TokenRows values, QueryFactors factors,
                                     float* outputs, UpcomingRows upcoming, Place place) {
  Vector sums[kVectors][kWidth];
  unroll<kVectors * kWidth>([&](auto index)
                                LINNET_INLINE { sums[index / kWidth][index % kWidth] = zero(); });
  withElements(values, [&](const auto* data) LINNET_INLINE {
    const NarrowReader reader(data, upcoming);
    for (int64_t key = 0; key < weights.keys; ++key) {
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        const Vector part = reader.read(data + key * values.stride + vector * kLanes, place);
        unroll<kWidth>([&](auto query) LINNET_INLINE {
          const Vector weight = splat(weights.scores[key * kWidth + query]);
          sums[vector][query] = hn::MulAdd(weight, part, sums[vector][query]);
        });
      });
    }
  });
  Vector stored[kVectors * kWidth];
  unroll<kVectors * kWidth>(
      [&](auto index) LINNET_INLINE { stored[index] = sums[index / kWidth][index % kWidth]; });
  for (int64_t index = 0; index < int64_t{kVectors} * kWidth; ++index) {
    const int64_t query = index % kWidth;
    float* target = outputs + query * values.size + index / kWidth * kLanes;
    Vector sum = hn::Mul(stored[index], splat(factors.fresh[query]));
    if (factors.kept != nullptr) {
      sum = hn::MulAdd(place.read(target), splat(factors.kept[query]), sum);
    }
    place.write(sum, target);
  }
}

void multiplyValues(const ScoreBlock& weights, const TokenRows& values, const QueryFactors& factors,
                    float* outputs, const UpcomingRows& upcoming) {
  if (weights.width >= kLanes) {
    multiplyWide({static_cast<const float*>(values.data), values.size, 1, weights.keys,
                  values.stride, weights.scores, factors, outputs, upcoming},
                 weights.width);
    return;
  }
  withNarrowWidth(weights.width, [&](auto width) LINNET_INLINE {
    constexpr int kWidth = width;
    constexpr int kMostVectors = HWY_MIN(4, kRegisters / 2 / kWidth);
    forEachStrip<kMostVectors>(values.size, [&](auto vectors, auto place) LINNET_INLINE {
      multiplyNarrowValues<kWidth, vectors>(weights, values, factors, outputs, upcoming, place);
    });
  });
}

/// In a narrow block, several lanes belong to each query. This gives them all one result.
template <typename Combine>
HWY_INLINE Vector combineByQuery(Vector value, int64_t width, const Combine& combine) {
  const hn::RebindToSigned<FloatTag> integers;
  for (int64_t distance = width; distance < kLanes; distance *= 2) {
    const auto partners =
        hn::Xor(hn::Iota(integers, 0), hn::Set(integers, static_cast<int32_t>(distance)));
    value = combine(value, hn::TableLookupLanes(value, hn::IndicesFromVec(kFloats, partners)));
  }
  return value;
}

void weighScores(const ScoreBlock& block, const RunningSoftmax& softmax) {
  // This many vectors at a time hide the latency of the maxima, and of the exponential.
  constexpr int kAtOnce = 4;
  static_assert(kScoreKeysPadding % (kAtOnce * kLanes) == 0);
  const int64_t width = block.width;
  const int64_t stride = HWY_MAX(width, kLanes);
  const int64_t count = block.keys * width;
  const int64_t padded = ((count - 1) / (kAtOnce * stride) + 1) * kAtOnce * stride;
  for (int64_t index = count; index < padded; index += kLanes) {
    storeFirst(splat(-kInfinity), block.scores + index, HWY_MIN(padded - index, kLanes));
  }

  const auto highest = [](Vector left, Vector right) LINNET_INLINE { return hn::Max(left, right); };
  const auto add = [](Vector left, Vector right) LINNET_INLINE { return hn::Add(left, right); };
  const auto relative = [](Vector score, Vector maximum) LINNET_INLINE {
    return exp2Bounded(hn::Mul(hn::Sub(score, maximum), splat(kLog2OfE)));
  };
  for (int64_t column = 0; column < stride; column += kLanes) {
    float* scores = block.scores + column;
    const auto fold = [&](Vector total, const auto& term, const auto& combine) LINNET_INLINE {
      for (int64_t index = 0; index < padded; index += kAtOnce * stride) {
        Vector terms[kAtOnce];
        unroll<kAtOnce>([&](auto row)
                            LINNET_INLINE { terms[row] = term(scores + index + row * stride); });
        total = combine(total, combine(combine(terms[0], terms[1]), combine(terms[2], terms[3])));
      }
      return combineByQuery(total, width, combine);
    };
    // As the maximum is finite, a query that sees nothing yet gets weights of 0, and not NaN.
    const Vector before = load(softmax.maxima + column);
    const Vector maximum = fold(
        before, [](const float* score) LINNET_INLINE { return load(score); }, highest);
    const auto weigh = [&](float* score) LINNET_INLINE {
      const Vector weight = relative(load(score), maximum);
      store(weight, score);
      return weight;
    };
    const Vector sum = fold(zero(), weigh, add);
    Vector correction = relative(before, maximum);
    const Vector total = hn::MulAdd(load(softmax.sums + column), correction, sum);
    store(maximum, softmax.maxima + column);
    store(total, softmax.sums + column);
    if (softmax.reciprocals != nullptr) {
      const Vector reciprocal = hn::Div(splat(1), total);
      store(reciprocal, softmax.reciprocals + column);
      correction = hn::Mul(correction, reciprocal);
    }
    store(correction, softmax.corrections + column);
  }
}

/// Putting all the even elements before the odd ones, log2(kLanes) times over, transposes a square.
template <int kRemaining = kLanes>
HWY_INLINE void transposeSquare(Vector (&rows)[kLanes]) {
  if constexpr (kRemaining > 1) {
    Vector sorted[kLanes];
    unroll<kLanes / 2>([&](auto pair) LINNET_INLINE {
      sorted[pair] = everyOtherLane(rows[2 * pair], rows[2 * pair + 1], false);
      sorted[kLanes / 2 + pair] = everyOtherLane(rows[2 * pair], rows[2 * pair + 1], true);
    });
    unroll<kLanes>([&](auto row) LINNET_INLINE { rows[row] = sorted[row]; });
    transposeSquare<kRemaining / 2>(rows);
  }
}

void transposeInSquares(const CopyBlock& block, const std::byte* source, std::byte* target) {
  constexpr int64_t kBytes = sizeof(float);
  const CopyAxis rows = block.rows;
  const CopyAxis columns = block.columns;
  // The last square each way overlaps the one before it.
  for (int64_t across = 0; across < columns.count; across += kLanes) {
    const int64_t column = HWY_MIN(across, columns.count - kLanes);
    for (int64_t down = 0; down < rows.count; down += kLanes) {
      const int64_t row = HWY_MIN(down, rows.count - kLanes);
      Cursor from(source, column * columns.sourceStride + row * kBytes, columns.sourceStride);
      Cursor to(target, row * rows.targetStride + column * kBytes, rows.targetStride);
      Vector square[kLanes];
      unroll<kLanes>([&](auto line) LINNET_INLINE {
        square[line] = inRegister(load(reinterpret_cast<const float*>(from.next())));
      });
      transposeSquare(square);
      unroll<kLanes>([&](auto line) LINNET_INLINE {
        store(square[line], reinterpret_cast<float*>(to.next()));
      });
    }
  }
}

}  // namespace

extern constinit const AttentionKernels kAttention{
    .readsHalves = kConvertsHalves,
    .transpose = transposeInSquares,
    .multiplyKeys = multiplyKeys,
    .weighScores = weighScores,
    .multiplyValues = multiplyValues,
    .rotate = rotateHeads,
    .stepLinear = stepLinear,
};

}  // namespace linnet::kernels::LINNET_BUILD
