/// What the kernels for coded panels share: reading such a panel, and rounding rows to bytes.
/// kernels/coded_panels.h describes the panels.
#pragma once

#include "backend/cpu/kernels/coded_panels.h"
#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/product/integer/byte_dots.h"
#include "backend/cpu/kernels/product/tiling.h"

namespace linnet::kernels::LINNET_BUILD {

inline constexpr int kCodedVectors = 2;
inline constexpr int kCodedWidth = kCodedVectors * kLanes;

/// Of a line of words or of floats.
inline constexpr int64_t kCodedLineBytes = int64_t{kCodedVectors} * kByteLanes;

inline constexpr int64_t kCacheLineBytes = 64;

/// A rounded row is one of these for each group.
struct RoundedGroup {
  uint8_t bytes[kGroupLength];  ///< Within 127 of zero, plus an offset that the kernel chooses.
  float scale;
  float sum;            ///< Of the values that the bytes stand for.
  int32_t halfSums[2];  ///< Of the bytes, without their offset.
};

void roundRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape, uint8_t offset,
               std::byte* target);

/// In these terms, a weight is scale * (code - middle) + shift, where `middle` is half the range.
HWY_INLINE bool hasShifts(BlockCoding coding) {
  using enum BlockCoding::Scaling;
  return coding.scaling == kHalfAndLeast || coding.scaling == kFloatAndZero ||
         coding.scaling == kNested;
}

/// One group of one vector of columns.
template <int kBits>
struct CodedGroup {
  static constexpr int kMiddle = 1 << (kBits - 1);

  /// Only 6-bit codes have a scale for each half of a group, and they have no shift.
  static constexpr bool kHasHalves = kBits == 6;

  /// The codes of four steps, a byte each.
  template <int kWord>
  HWY_INLINE Ints word() const {
    const auto line = [this](int index)
                          LINNET_INLINE { return loadAs<Ints>(codes + index * kCodedLineBytes); };
    if constexpr (kBits == 8) {
      return line(kWord);
    } else {
      const Ints low = hn::And(hn::ShiftRight<kWord / 4 * 4>(line(kWord % 4)), eachByte(0x0F));
      if constexpr (kBits == 4) {
        return low;
      } else {
        constexpr int kExtra = kBits - 4;
        constexpr int kPlace = kWord * kExtra % 8;
        const Ints high = hn::ShiftRight<HWY_MAX(kPlace - 4, 0)>(
            hn::ShiftLeft<HWY_MAX(4 - kPlace, 0)>(line(4 + kWord * kExtra / 8)));
        return hn::OrAnd(low, high, eachByte(((1 << kExtra) - 1) << 4));
      }
    }
  }

  const std::byte* codes;
  Vector scales[2];
  Vector shift;
};

/// Reads a panel from its start. The scaling is chosen as it goes, by branches that always go the
/// same way: a loop for each would be several times the code, and no faster.
template <int kBits>
class CodedReader {
 public:
  using Group = CodedGroup<kBits>;

  HWY_INLINE explicit CodedReader(const Product& product)
      : next_(product.weights),
        scaling_(product.shape->coding.scaling),
        groupsPerBlock_(product.shape->blockSize / kGroupLength) {}

  /// Calls `body(group, vector)` for each vector of the next group.
  template <typename Body>
  HWY_INLINE void takeGroup(const Body& body) {
    prefetch();
    if (--groupsLeft_ < 0) {
      groupsLeft_ = groupsPerBlock_ - 1;
      takeHeader();
    }
    Group groups[kCodedVectors];
    forEachVector([&](auto vector) LINNET_INLINE {
      groups[vector].scales[0] = scales_[vector];
      groups[vector].shift = shifts_[vector];
    });
    if (Group::kHasHalves || (kBits < 8 && scaling_ == kNested)) {
      forEachVector([&](auto vector) LINNET_INLINE {
        Group& group = groups[vector];
        const Vector second = signedBytesAt(next_ + kCodedWidth, vector);
        group.scales[0] = hn::Mul(scales_[vector], signedBytesAt(next_, vector));
        group.scales[1] = hn::Mul(scales_[vector], second);
        group.shift = hn::NegMulAdd(shifts_[vector], second, hn::Mul(group.scales[0], middle()));
      });
      next_ += int64_t{2} * kCodedWidth;
    }
    forEachVector([&](auto vector) LINNET_INLINE {
      groups[vector].codes = next_ + vector * kByteLanes;
      body(groups[vector], vector);
    });
    next_ += kBits * kCodedLineBytes;
  }

 private:
  using enum BlockCoding::Scaling;

  template <typename Body>
  HWY_INLINE static void forEachVector(const Body& body) {
    unroll<kCodedVectors>(body);
  }

  HWY_INLINE static Vector middle() { return splat(Group::kMiddle); }

  HWY_INLINE static Vector signedBytesAt(const std::byte* line, int64_t vector) {
    const hn::Rebind<int8_t, IntTag> narrow;
    const auto* bytes = reinterpret_cast<const int8_t*>(line) + vector * kLanes;
    return toFloats(hn::PromoteTo(kInts, hn::LoadU(narrow, bytes)));
  }

  HWY_INLINE void takeHalves(Vector (&values)[kCodedVectors]) {
    const hn::Rebind<hwy::float16_t, FloatTag> narrow;
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(next_);
    forEachVector([&](auto vector) LINNET_INLINE {
      values[vector] = hn::PromoteTo(kFloats, hn::LoadU(narrow, halves + vector * kLanes));
    });
    next_ += kCodedLineBytes / 2;
  }

  /// With kNested, it leaves the block's own m in `shifts_`.
  HWY_INLINE void takeHeader() {
    if (kBits % 4 == 0 && (scaling_ == kFloat || scaling_ == kFloatAndZero)) {
      forEachVector([&](auto vector) LINNET_INLINE {
        scales_[vector] = loadAs<Vector>(next_ + vector * kByteLanes);
      });
      next_ += kCodedLineBytes;
      if (scaling_ == kFloatAndZero) {
        forEachVector([&](auto vector) LINNET_INLINE {
          const Ints zeros = widenBytes(reinterpret_cast<const uint8_t*>(next_) + vector * kLanes);
          shifts_[vector] = hn::Mul(scales_[vector], hn::Sub(middle(), toFloats(zeros)));
        });
        next_ += kCodedWidth;
      }
      return;
    }
    takeHalves(scales_);
    if (kBits < 6 && scaling_ != kHalf) {
      takeHalves(shifts_);
      const Vector raise = scaling_ == kNested ? zero() : middle();
      forEachVector([&](auto vector) LINNET_INLINE {
        shifts_[vector] = hn::MulAdd(scales_[vector], raise, shifts_[vector]);
      });
    }
  }

  HWY_INLINE void prefetch() const {
    // Far enough ahead to cover the latency of memory. The extra line is for the scales.
    constexpr int64_t kDistance = 8192;
    unroll<((kBits + 1) * kCodedLineBytes - 1) / kCacheLineBytes + 1>([&](auto line) LINNET_INLINE {
      prefetchToLevel2(reinterpret_cast<uintptr_t>(next_) + kDistance + line * kCacheLineBytes);
    });
  }

  const std::byte* next_;
  BlockCoding::Scaling scaling_;
  int64_t groupsPerBlock_;
  int64_t groupsLeft_ = 0;
  Vector scales_[kCodedVectors] = {zero(), zero()};
  Vector shifts_[kCodedVectors] = {zero(), zero()};
};

/// On x86, GCC would need to be told that the instruction exists. Older cores ignore it.
HWY_INLINE void prefetchForWriting(const float* address) {
#if defined(LINNET_X86_ASSEMBLY)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Asks for the lines that some rows of a panel's results will need, which another core may hold.
HWY_INLINE void prefetchResults(const Epilogue& epilogue, int64_t rows) {
  const void* addend = epilogue.addend != nullptr ? epilogue.addend : epilogue.output;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < kCodedWidth; column += kCacheLineBytes / sizeof(float)) {
      prefetchForWriting(floatsAt(epilogue.output) + row * epilogue.outputStride + column);
      __builtin_prefetch(floatsAt(addend) + row * epilogue.addendStride + column);
    }
  }
}

/// Calls `body(bits)`, with the bits of a code as a constant.
template <typename Body>
HWY_INLINE void withCodeBits(BlockCoding coding, const Body& body) {
  if (coding.bits == 4) {
    body(std::integral_constant<int, 4>());
  } else if (coding.bits == 5) {
    body(std::integral_constant<int, 5>());
  } else if (coding.bits == 6) {
    body(std::integral_constant<int, 6>());
  } else {
    body(std::integral_constant<int, 8>());
  }
}

/// What the two kernels have in common. Rows are given `kOffset` as they are rounded.
template <uint8_t kOffset>
inline constexpr ProductKernel kCodedKernel{
    .format = WeightFormat::kCodedBlocks,
    .lanes = kCodedWidth,
    .panelWidth = kCodedWidth,
    .packing = "coded",
    .panelBytes = codedPanelBytes,
    .pack = [](const Weights& weights, const ProductShape& shape, int64_t columns,
               std::byte* panel) { packCodedPanel(weights, shape, columns, kCodedWidth, panel); },
    .preparedRowBytes =
        [](const ProductShape& shape) {
          return shape.depth / kGroupLength * int64_t{sizeof(RoundedGroup)};
        },
    .prepareRows = [](const LeftMatrix& left, int64_t rows, const ProductShape& shape,
                      std::byte* target) { roundRows(left, rows, shape, kOffset, target); }};

}  // namespace linnet::kernels::LINNET_BUILD
