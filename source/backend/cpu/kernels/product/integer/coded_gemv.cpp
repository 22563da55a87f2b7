/// Rounds rows to bytes, and multiplies one or two of them by coded panels as those are read from
/// memory. That is a step of decoding, and it waits on nothing but the memory.
#include "backend/cpu/kernels/product/integer/coded_reader.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr int kGroupVectors = kGroupLength / kLanes;

HWY_INLINE float largestOfGroup(const float* values) {
  // Compared as integers, so that NaN wins and reaches the result through the scale. The least
  // size keeps the factor finite.
  Ints most = hn::BitCast(kInts, splat(0x1p-119F));
  for (int64_t vector = 0; vector < kGroupVectors; ++vector) {
    most = hn::Max(most, hn::BitCast(kInts, hn::Abs(load(values + vector * kLanes))));
  }
  return hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, most)));
}

HWY_INLINE void roundGroup(const float* values, float largest, uint8_t offset,
                           RoundedGroup& group) {
  const Vector factor = splat(INT8_MAX / largest);
  const hn::Rebind<int8_t, IntTag> narrow;
  const auto flips = hn::Set(narrow, static_cast<int8_t>(offset));
  // One sum serves both halves: that of the first ends in its upper 16 bits.
  Ints sums = hn::Zero(kInts);
  for (int64_t half = 0; half < 2; ++half) {
    sums = hn::ShiftLeft<16>(sums);
    for (int64_t vector = 0; vector < kGroupVectors / 2; ++vector) {
      const int64_t step = half * kGroupLength / 2 + vector * kLanes;
      // On x86 a NaN becomes the lowest integer, which would overflow the sum.
      const Ints whole =
          hn::Max(roundToInts(hn::Mul(load(values + step), factor)), hn::Set(kInts, -INT8_MAX));
      sums = hn::Add(sums, whole);
      hn::StoreU(hn::Xor(hn::DemoteTo(narrow, whole), flips), narrow,
                 reinterpret_cast<int8_t*>(group.bytes + step));
    }
  }
  const int64_t both = hn::GetLane(hn::SumOfLanes(kInts, sums));
  group.halfSums[0] = static_cast<int32_t>((both + 0x8000) >> 16);
  group.halfSums[1] = static_cast<int16_t>(both);
  group.scale = largest * (1.0F / INT8_MAX);
  group.sum = group.scale * static_cast<float>(group.halfSums[0] + group.halfSums[1]);
}

/// The exact sums of half a group of a row by the codes, less their middle.
template <int kHalf, int kBits>
HWY_INLINE Ints multiplyHalfGroup(const RoundedGroup& row, const CodedGroup<kBits>& group) {
  const RowWords words(row.bytes + kHalf * kGroupLength / 2);
  const auto sumOf = [&](auto first, auto count, const auto& weightsOf) LINNET_INLINE {
    Ints partial = hn::Zero(kInts);
    unroll<count>([&](auto index) LINNET_INLINE {
      constexpr int kWord = decltype(first)::value + decltype(index)::value;
      const Ints weights = weightsOf(group.template word<4 * kHalf + kWord>());
      partial = words.template addProducts<kWord, false>(partial, weights);
    });
    return totalOfPartial(partial);
  };
  constexpr std::integral_constant<int, 0> kNone;
  constexpr std::integral_constant<int, 2> kTwo;
  constexpr std::integral_constant<int, 4> kAll;
  const auto whole = [](Ints codes) LINNET_INLINE { return codes; };
  Ints sum;
  if constexpr (kBits == 8 && !kUnsignedLeft) {
    return sumOf(kNone, kAll,
                 [](Ints codes) LINNET_INLINE { return hn::Xor(codes, eachByte(0x80)); });
  } else if constexpr (kBits == 8 && kShortPartials) {
    const auto low = [](Ints codes) LINNET_INLINE { return hn::And(codes, eachByte(0x0F)); };
    const auto high = [&](Ints codes) LINNET_INLINE { return low(hn::ShiftRight<4>(codes)); };
    sum = hn::Add(sumOf(kNone, kAll, low), hn::ShiftLeft<4>(sumOf(kNone, kAll, high)));
  } else if constexpr (kBits == 6 && kShortPartials) {
    sum = hn::Add(sumOf(kNone, kTwo, whole), sumOf(kTwo, kTwo, whole));
  } else {
    sum = sumOf(kNone, kAll, whole);
  }
  return hn::Sub(sum, hn::ShiftLeft<kBits - 1>(splatWord(&row.halfSums[kHalf])));
}

template <int kBits>
HWY_NOINLINE void multiplyCodedRow(const Product& product, const RoundedGroup* row, float* sums) {
  CodedReader<kBits> reader(product);
  Vector totals[kCodedVectors] = {zero(), zero()};
  for (const RoundedGroup* end = row + product.shape->depth / kGroupLength; row < end; ++row) {
    reader.takeGroup([&](const CodedGroup<kBits>& group, auto vector) LINNET_INLINE {
      const Ints first = multiplyHalfGroup<0>(*row, group);
      const Ints second = multiplyHalfGroup<1>(*row, group);
      Vector& total = totals[vector];
      const auto add = [&](Ints sum, Vector scale) LINNET_INLINE {
        total = hn::MulAdd(toFloats(sum), hn::Mul(scale, splat(row->scale)), total);
      };
      if constexpr (CodedGroup<kBits>::kHasHalves) {
        add(first, group.scales[0]);
        add(second, group.scales[1]);
      } else {
        add(hn::Add(first, second), group.scales[0]);
        total = hn::MulAdd(group.shift, splat(row->sum), total);
      }
    });
  }
  store(totals[0], sums);
  store(totals[1], sums + kLanes);
}

/// More rows repay expanding a panel.
constexpr int64_t kMostStreamedRows = 2;

void multiplyCodedRows(const Product& product) {
  RowWalk<std::byte> walk(product.left);
  float sums[kMostStreamedRows][kCodedWidth];
  Epilogue epilogue = product.epilogue;
  for (int64_t first = 0; first < product.rows; first += kMostStreamedRows) {
    const int64_t rows = HWY_MIN(product.rows - first, kMostStreamedRows);
    epilogue.moveWithin(product.epilogue, first, 0);
    prefetchResults(epilogue, rows);
    for (int64_t row = 0; row < rows; ++row) {
      const auto* groups = reinterpret_cast<const RoundedGroup*>(walk.next());
      withCodeBits(product.shape->coding, [&](auto bits) LINNET_INLINE {
        multiplyCodedRow<bits>(product, groups, sums[row]);
      });
    }
    finishFloatSums(sums[0], kCodedWidth, rows, product.columns, epilogue);
  }
}

}  // namespace

void roundRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape, uint8_t offset,
               std::byte* target) {
  RowWalk<float> walk(left);
  const int64_t groups = shape.depth / kGroupLength;
  auto* rounded = reinterpret_cast<RoundedGroup*>(target);
  for (int64_t row = 0; row < rows; ++row, rounded += groups) {
    const float* values = walk.next();
    // In one pass, a group would be too long a chain for the core to overlap with the next.
    for (int64_t index = 0; index < groups; ++index) {
      rounded[index].scale = largestOfGroup(values + index * kGroupLength);
    }
    for (int64_t index = 0; index < groups; ++index) {
      roundGroup(values + index * kGroupLength, rounded[index].scale, offset, rounded[index]);
    }
  }
}

extern constinit const ProductKernel kCodedGemv = [] {
  ProductKernel kernel = kCodedKernel<0>;
  kernel.name = "blocks by int8 rows";
  // Without vectors, expanding a panel would gain little.
  kernel.suits = [](const ProductShape& shape) {
    return kLanes == 1 || shape.rows <= kMostStreamedRows;
  };
  kernel.multiply = multiplyCodedRows;
  return kernel;
}();

}  // namespace linnet::kernels::LINNET_BUILD
