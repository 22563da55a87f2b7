#include "backend/cpu/kernels/copy.h"

#include "backend/cpu/kernels/simd/copy_loops.h"
#include "backend/cpu/kernels/simd/line_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// The widest single move. Even the portable build's compiler can move 16 bytes at once.
constexpr int64_t kWidestMove = kLanes > 4 ? kLanes * 4 : 16;

/// From this many bytes, the C library's copy is the faster. On Zen 5 it took a third longer over 3
/// KB.
constexpr int64_t kLongSpan = 8192;

template <int64_t kBytes>
HWY_INLINE void moveBytes(const std::byte* source, std::byte* target) {
  if constexpr (kBytes > 16) {
    // GCC would split a memcpy of this size.
    const hn::CappedTag<uint8_t, kBytes> tag;
    storeBytes(loadBytes(tag, source), tag, target);
  } else {
    __builtin_memcpy(target, source, kBytes);
  }
}

/// Calls `loop(move)`, where `move(source, target)` copies `bytes` bytes in the best way for that
/// length. So the choice is made once, and a short span costs one or two moves.
template <int64_t kWidth = kWidestMove, typename Loop>
HWY_INLINE void withSpanCopier(int64_t bytes, const Loop& loop) {
  if constexpr (kWidth == kWidestMove) {
    if (bytes >= kLongSpan) {
      return loop(
          [bytes](const std::byte* from, std::byte* to) { __builtin_memcpy(to, from, bytes); });
    }
  }
  if (bytes == kWidth) {
    loop([](const std::byte* from, std::byte* to) { moveBytes<kWidth>(from, to); });
  } else if constexpr (kWidth > 1) {
    if (bytes < kWidth) {
      return withSpanCopier<kWidth / 2>(bytes, loop);
    }
    loop([last = bytes - kWidth](const std::byte* from, std::byte* to) {
      moveBytes<kWidth>(from, to);
      if constexpr (kWidth == kWidestMove) {
        for (int64_t first = kWidth; first < last; first += kWidth) {
          moveBytes<kWidth>(from + first, to + first);
        }
      }
      moveBytes<kWidth>(from + last, to + last);
    });
  }
}

template <typename Body>
HWY_INLINE void forEachRow(const CopyBlock& block, const std::byte* source, std::byte* target,
                           const Body& body) {
  forEachStep(block.planes, source, target, [&](const std::byte* from, std::byte* to) {
    forEachStep(block.rows, from, to, body);
  });
}

/// Takes every second word of each row, as the stems that turn space into depth do, or the words
/// backwards, as a flip or a reflection does. Returns false for any other block.
HWY_INLINE bool copyShuffledWords([[maybe_unused]] const CopyBlock& block,
                                  [[maybe_unused]] const std::byte* source,
                                  [[maybe_unused]] std::byte* target) {
#if HWY_TARGET != HWY_SCALAR
  const int64_t count = block.columns.count;
  if (block.elementBytes != 4 || block.columns.targetStride != 4) {
    return false;
  }
  if (block.columns.sourceStride == -4 && count >= 4) {
    forEachRow(block, source, target, [count](const std::byte* from, std::byte* to) {
      const hn::Full128<uint32_t> four;
      coverWith<4>(count, [&](int64_t first) {
        storeBytes(hn::Reverse(four, loadBytes(four, from - (first + 3) * 4)), four,
                   to + first * 4);
      });
    });
    return true;
  }
  if (block.columns.sourceStride == 8 && count > kLanes) {
    forEachRow(block, source, target, [count](const std::byte* from, std::byte* to) {
      // The word after the last is not ours to read, so the last is moved alone.
      coverWith<kLanes>(count - 1, [&](int64_t first) {
        const Vector low = loadBytes(kFloats, from + first * 8);
        const Vector high = loadBytes(kFloats, from + first * 8 + sizeof(Vector));
        storeBytes(hn::ConcatEven(kFloats, high, low), kFloats, to + first * 4);
      });
      moveBytes<4>(from + (count - 1) * 8, to + (count - 1) * 4);
    });
    return true;
  }
#endif
  return false;
}

HWY_FLATTEN void copyContiguous(const CopyBlock& block, const std::byte* source,
                                std::byte* target) {
  withSpanCopier(block.columns.count * block.elementBytes,
                 [&](const auto& move) { forEachRow(block, source, target, move); });
}

HWY_FLATTEN void copyRepeated(const CopyBlock& block, const std::byte* source, std::byte* target) {
  const int64_t count = block.columns.count;
  // The C library can clear whole lines without reading them first.
  constexpr uint64_t kZero = 0;
  if (block.planes.count * block.rows.count == 1 && count * block.elementBytes >= kLongSpan &&
      __builtin_memcmp(source, &kZero, block.elementBytes) == 0) {
    __builtin_memset(target, 0, count * block.elementBytes);
    return;
  }
  withElementType(block.elementBytes, [&]<typename T>(T) {
    const auto fillWith = [&]<typename Tag>(Tag tag) {
      constexpr int64_t kWidth = hn::MaxLanes(Tag());
      if (count < kWidth) {
        return false;
      }
      forEachRow(block, source, target, [count, tag](const std::byte* from, std::byte* to) {
        T element;
        __builtin_memcpy(&element, from, sizeof(T));
        const auto repeated = hn::Set(tag, element);
        coverWith<kWidth>(
            count, [&](int64_t first) { storeBytes(repeated, tag, to + first * sizeof(T)); });
      });
      return true;
    };
    // The borders of a Pad are often narrower than a wide vector.
    constexpr bool kHasNarrower = kLanes > 4 && sizeof(T) <= 4;
    if (!fillWith(hn::ScalableTag<T>()) &&
        !(kHasNarrower && fillWith(hn::CappedTag<T, 16 / sizeof(T)>()))) {
      copyStrided(block, source, target);
    }
  });
}

/// Highway has no product of 64-bit integers.
using LongWords [[gnu::vector_size(HWY_MAX(sizeof(Vector), 16))]] = uint64_t;
constexpr int kLongLanes = sizeof(LongWords) / sizeof(uint64_t);

void countUp(int64_t start, int64_t step, int64_t count, int64_t* target) {
  const auto rise = static_cast<uint64_t>(step);
  LongWords values{};
  unroll<kLongLanes>([&](auto lane) LINNET_INLINE { values[int{lane}] = lane; });
  values = values * rise + static_cast<uint64_t>(start);
  int64_t done = 0;
  for (; done + kLongLanes <= count; done += kLongLanes, values += kLongLanes * rise) {
    __builtin_memcpy(target + done, &values, sizeof(values));
  }
  for (uint64_t value = values[0]; done < count; ++done, value += rise) {
    target[done] = static_cast<int64_t>(value);
  }
}

bool addIndices(IndexedAxis axis, const int64_t* indices, int64_t count, int64_t* offsets) {
  // In unsigned arithmetic, a position is in range if neither it nor its distance to the last is
  // negative: one sign bit gathers all the checks.
  const auto size = static_cast<uint64_t>(axis.size);
  // Only AVX-512 multiplies vectors of 64 bits, and the stride of a last axis is a power of two.
  const auto stride = static_cast<uint64_t>(axis.stride);
  const bool shifts = !kIsAvx512 && __builtin_popcountll(stride) == 1;
  const int shift = shifts ? __builtin_ctzll(stride) : 0;
  const auto add = [&]<typename Words>(Words& signs, int64_t first) LINNET_INLINE {
    Words index;
    Words offset;
    __builtin_memcpy(&index, indices + first, sizeof(Words));
    __builtin_memcpy(&offset, offsets + first, sizeof(Words));
    const Words position = index + (-(index >> 63) & size);
    signs |= position | (size - 1 - position);
    offset += shifts ? position << shift : position * stride;
    __builtin_memcpy(offsets + first, &offset, sizeof(Words));
  };
  uint64_t signs = 0;
  int64_t done = 0;
  if constexpr (kLanes >= 8) {
    LongWords lanes{};
    for (; done + kLongLanes <= count; done += kLongLanes) {
      add(lanes, done);
    }
    unroll<kLongLanes>([&](auto lane) LINNET_INLINE { signs |= lanes[int{lane}]; });
  }
  for (; done < count; ++done) {
    add(signs, done);
  }
  return signs >> 63 == 0;
}

HWY_FLATTEN void gatherSpans(const std::byte* source, const int64_t* offsets, int64_t count,
                             int64_t bytes, std::byte* target) {
  // Single words are the commonest, and a loop of one move would be bound by its branch.
  constexpr int kUnrolled = 4;
  const auto gatherWords = [&]<typename Word>(Word) LINNET_INLINE {
    for (; bytes == sizeof(Word) && count >= kUnrolled; count -= kUnrolled) {
      Word words[kUnrolled];
      unroll<kUnrolled>(
          [&](auto word) { __builtin_memcpy(&words[word], source + *offsets++, sizeof(Word)); });
      __builtin_memcpy(target, words, sizeof(words));
      target += sizeof(words);
    }
  };
  gatherWords(uint32_t{});
  gatherWords(uint64_t{});
  withSpanCopier(bytes, [=](const auto& move) {
    for (int64_t span = 0; span < count; ++span) {
      move(source + offsets[span], target + span * bytes);
    }
  });
}

HWY_FLATTEN void scatterSpans(const std::byte* source, const int64_t* offsets, int64_t count,
                              int64_t bytes, std::byte* target) {
  withSpanCopier(bytes, [=](const auto& move) {
    for (int64_t span = 0; span < count; ++span) {
      move(source + span * bytes, target + offsets[span]);
    }
  });
}

void interleaveRows(InterleavedRows layout, int64_t rows, const float* even, const float* odd,
                    float* target) {
  for (int64_t row = 0; row < rows; ++row) {
    if (layout.columns >= kLanes) {
      coverWith<kLanes>(layout.columns, [&](int64_t column) {
        hn::StoreInterleaved2(load(even + column), load(odd + column), kFloats,
                              target + 2 * column);
      });
    } else {
      for (int64_t column = 0; column < layout.columns; ++column) {
        target[2 * column] = even[column];
        target[2 * column + 1] = odd[column];
      }
    }
    even += layout.evenStride;
    odd += layout.oddStride;
    target += layout.targetStride;
  }
}

}  // namespace

HWY_FLATTEN HWY_NOINLINE void copyStrided(const CopyBlock& block, const std::byte* source,
                                          std::byte* target) {
  if (copyShuffledWords(block, source, target)) {
    return;
  }
  // A short inner loop would cost more than its moves.
  constexpr int64_t kFewSteps = 8;
  CopyBlock loops = block;
  if (loops.columns.count < HWY_MIN(kFewSteps, loops.rows.count)) {
    loops = {loops.planes, loops.columns, loops.rows, 0};
  }
  if (loops.columns.count < HWY_MIN(kFewSteps, loops.planes.count)) {
    loops = {loops.rows, loops.columns, loops.planes, 0};
  }
  withElementType(block.elementBytes, [&]<typename T>(T) {
    forEachRow(
        loops, source, target, [inner = loops.columns](const std::byte* from, std::byte* to) {
          int64_t step = 0;
          const auto move = [&](auto) LINNET_INLINE {
            moveBytes<sizeof(T)>(from + step * inner.sourceStride, to + step * inner.targetStride);
            ++step;
          };
          // One move a turn would be bound by the loop's branch.
          while (!kIsLastResort && step + 4 <= inner.count) {
            unroll<4>(move);
          }
          while (step < inner.count) {
            move(0);
          }
        });
  });
}

extern constinit const CopyKernels kCopy{
    .strided = copyStrided,
    .contiguous = copyContiguous,
    .repeat = copyRepeated,
    .transpose = copyTransposed,
    .interleave = interleaveRows,
    .countUp = countUp,
    .addIndices = addIndices,
    .gather = gatherSpans,
    .scatter = scatterSpans,
};

}  // namespace linnet::kernels::LINNET_BUILD
