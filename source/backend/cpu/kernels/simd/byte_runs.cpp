#include "backend/cpu/kernels/simd/byte_runs.h"

#include "backend/cpu/kernels/simd/bytes.h"

namespace linnet::kernels::LINNET_TIER {

void lookUpBytes(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
  int64_t index = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // A shuffle looks in 16 entries, and gives zero where the saturating sum sets the top bit.
  constexpr int kEntries = 16;
  for (; index + kByteLanes <= count; index += kByteLanes) {
    Bytes bytes = loadAs<Bytes>(input + index);
    Bytes found = splatBytes(0);
    unroll<256 / kEntries>([&](auto part) LINNET_INLINE {
      const Bytes places = hn::SaturatedAdd(bytes, splatBytes(0x80 - kEntries));
      found = hn::Or(
          found, hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table + part * kEntries), places));
      bytes = hn::Sub(bytes, splatBytes(kEntries));
    });
    storeAs(found, output + index);
  }
#elif HWY_TARGET == HWY_NEON
  constexpr int kEntries = 64;
  uint8x16x4_t parts[256 / kEntries];
  unroll<256 / kEntries>([&](auto part)
                             LINNET_INLINE { parts[part] = vld1q_u8_x4(table + part * kEntries); });
  for (; index + kByteLanes <= count; index += kByteLanes) {
    const uint8x16_t bytes = vld1q_u8(input + index);
    uint8x16_t found = bytes;
    unroll<256 / kEntries>([&](auto part) LINNET_INLINE {
      found = vqtbx4q_u8(found, parts[part], vsubq_u8(bytes, vdupq_n_u8(part * kEntries)));
    });
    vst1q_u8(output + index, found);
  }
#endif
  for (; index < count; ++index) {
    output[index] = table[input[index]];
  }
}

void maxOfByteWindows(const ByteWindowRow& sharedRow) {
  // A copy, so that the compiler knows that no store changes it.
  const ByteWindowRow row = sharedRow;
  for (int64_t x = 0; x < row.outputWidth; ++x) {
    for (int64_t channel = 0; channel < row.channels; channel += kByteLanes) {
      const int64_t count = HWY_MIN(row.channels - channel, kByteLanes);
      Bytes most = splatBytes(row.padding);
      for (int64_t tap = 0; tap < row.kernelWidth; ++tap) {
        const int64_t column = x * row.stride - row.padBefore + tap * row.dilation;
        if (column < 0 || column >= row.inputWidth) {
          continue;
        }
        const int64_t offset = column * row.channels + channel;
        for (int64_t line = 0; line < row.kernelHeight; ++line) {
          most = largerBytes(most, loadFirstBytes(row.inputRows[line] + offset, count));
        }
      }
      storeFirstBytes(most, row.output + x * row.channels + channel, count);
    }
  }
}

void sumBytePixels(const uint8_t* input, int64_t pixels, int64_t stride, int64_t channels,
                   int32_t* sums) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    Ints total = loadAs<Ints>(sums + channel);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      total = hn::Add(total, widenBytes(input + pixel * stride + channel, count));
    }
    storeAs(total, sums + channel);
  }
}

int32_t sumByteRun(const uint8_t* input, int64_t count) {
  Ints total = hn::Zero(kInts);
  for (int64_t index = 0; index < count; index += kLanes) {
    total = hn::Add(total, widenBytes(input + index, count - index));
  }
  return hn::GetLane(hn::SumOfLanes(kInts, total));
}

void copyByteRuns(const uint8_t* source, int64_t sourceStride, int64_t count, int64_t length,
                  uint8_t* target, int64_t targetStride) {
  if (length < kByteLanes) {
    for (int64_t run = 0; run < count; ++run) {
      copyFewBytes(source + run * sourceStride, length, target + run * targetStride);
    }
    return;
  }
  const int64_t last = length - kByteLanes;
  for (int64_t run = 0; run < count; ++run) {
    const uint8_t* from = source + run * sourceStride;
    uint8_t* to = target + run * targetStride;
    for (int64_t index = 0; index < last; index += kByteLanes) {
      storeAs(loadAs<Bytes>(from + index), to + index);
    }
    storeAs(loadAs<Bytes>(from + last), to + last);
  }
}

}  // namespace linnet::kernels::LINNET_TIER
