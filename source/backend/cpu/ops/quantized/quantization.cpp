/// QuantizeLinear and DequantizeLinear. Whatever the types, a chunk at a time is widened to
/// float32, computed there and narrowed.

#include <algorithm>
#include <array>

#include "backend/cpu/creator_registry.h"
#include "base/half.h"

namespace linnet::cpu {
namespace {

/// Even, so that no two chunks share a byte of 4-bit elements.
constexpr int64_t kQuantizationChunk = 512;

using FloatChunk = std::array<float, kQuantizationChunk>;

void widenElements(DataType type, const std::byte* data, int64_t first, int64_t count,
                   float* target) {
  if (bitsOf(type) == 4) {
    const int sign = type == kInt4 ? 8 : 0;
    for (int64_t index = first; index < first + count; ++index) {
      const int nibble = std::to_integer<int>(data[index >> 1]) >> (index & 1) * 4 & 15;
      *target++ = static_cast<float>((nibble ^ sign) - sign);
    }
    return;
  }
  dispatchType<float, uint8_t, int8_t, uint16_t, int16_t, int32_t, Float16, BFloat16>(
      type, [&]<typename T>(T) {
        const T* source = reinterpret_cast<const T*>(data) + first;
        std::transform(source, source + count, target, [](T value) {
          if constexpr (std::is_class_v<T>) {
            return toFloat(value);
          } else {
            return static_cast<float>(value);
          }
        });
      });
}

/// Values for an integer type must be whole and within its range.
void narrowElements(const float* source, DataType type, std::byte* data, int64_t first,
                    int64_t count) {
  if (bitsOf(type) == 4) {
    const auto nibble = [&](int64_t index) {
      return index < count ? static_cast<int>(source[index]) & 15 : 0;
    };
    for (int64_t index = 0; index < count; index += 2) {
      data[(first + index) / 2] = static_cast<std::byte>(nibble(index) | nibble(index + 1) << 4);
    }
    return;
  }
  const auto convert = [&]<typename T>(T (*narrow)(float)) {
    std::transform(source, source + count, reinterpret_cast<T*>(data) + first, narrow);
  };
  const auto truncate = [&]<typename T>(T) {
    std::transform(source, source + count, reinterpret_cast<T*>(data) + first,
                   [](float value) { return static_cast<T>(static_cast<int32_t>(value)); });
  };
  if (type == kFloat16) {
    convert(toFloat16);
  } else if (type == kBFloat16) {
    convert(toBFloat16);
  } else if (type == kFloat32) {
    std::copy_n(source, count, reinterpret_cast<float*>(data) + first);
  } else if (bitsOf(type) == 8) {
    truncate(uint8_t{});
  } else {
    truncate(uint16_t{});
  }
}

/// Gives each element of the input, seen as [outer, size, inner], its scale and zero point.
class QuantizationParameters {
 public:
  explicit QuantizationParameters(const Context& context) {
    const Dims& dims = context.input(0).dims;
    inner_ = elementCount(dims);
    if (context.input(1).count() != 1) {
      const int axis = normalizeAxis(context.attributes().integer("axis", 1), dims.size());
      size_ = dims[axis];
      inner_ = elementCount(dims, axis + 1, dims.size());
      block_ = context.attributes().integer("block_size", 0);
      blocks_ = block_ > 0 ? context.input(1).dims[axis] : 0;
    }
  }

  /// Widens the parameters, which are of `type`, of `count` elements from `first`.
  void spread(DataType type, const std::byte* parameters, int64_t first, int64_t count,
              float* target) const {
    for (const int64_t end = first + count; first < end;) {
      const int64_t position = first / inner_ % size_;
      const int64_t within = first % inner_;
      const int64_t entry =
          block_ > 0 ? (first / inner_ / size_ * blocks_ + position / block_) * inner_ + within
                     : position;
      // A span lies along the innermost axis that has several elements, and has a parameter for
      // each element or one for all.
      int64_t span = inner_ > 1 ? inner_ - within : size_ - position;
      if (inner_ == 1 && block_ > 0) {
        span = std::min(span, block_ - position % block_);
      }
      span = std::min(span, end - first);
      const bool varies = (inner_ > 1) == (block_ > 0);
      widenElements(type, parameters, entry, varies ? span : 1, target);
      if (!varies) {
        std::fill_n(target + 1, span - 1, target[0]);
      }
      first += span;
      target += span;
    }
  }

 private:
  int64_t size_ = 1;
  int64_t inner_ = 1;
  int64_t block_ = 0;
  int64_t blocks_ = 0;
};

/// Calls `convert(values, scales, zeroPoints, count)` on each chunk, and stores the values.
template <typename Convert>
Task planByChunks(const Context& context, const Convert& convert) {
  const QuantizationParameters parameters(context);
  const DataType inputType = context.input(0).type;
  const DataType scaleType = context.input(1).type;
  const DataType zeroType = context.hasInput(2) ? context.input(2).type : kUndefined;
  const DataType outputType = context.output(0).type;
  const Loop loop{.count = context.input(0).count(),
                  .grain = kQuantizationChunk,
                  .flopsPerItem = 16,
                  .bytesPerItem = 5};
  return [=](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      FloatChunk values;
      FloatChunk scales;
      FloatChunk zeroPoints{};
      for (int64_t first = begin; first < end; first += kQuantizationChunk) {
        const int64_t count = std::min(kQuantizationChunk, end - first);
        widenElements(inputType, run.input(0), first, count, values.data());
        parameters.spread(scaleType, run.input(1), first, count, scales.data());
        if (zeroType != kUndefined) {
          parameters.spread(zeroType, run.input(2), first, count, zeroPoints.data());
        }
        convert(values, scales, zeroPoints, count);
        narrowElements(values.data(), outputType, run.output(0), first, count);
      }
    });
  };
}

Task planQuantize(Context& context) {
  const DataType type = context.output(0).type;
  const auto levels = static_cast<float>(1 << bitsOf(type));
  const float lowest = kSignedTypes.contains(type) || type == kInt4 ? -levels / 2 : 0;
  const float highest = lowest + levels - 1;
  const DataType precision = context.attributes().integer("precision", 0) == 0
                                 ? context.input(1).type
                                 : context.attributes().type("precision", kFloat32);
  return planByChunks(context, [=](FloatChunk& values, const FloatChunk& scales,
                                   const FloatChunk& zeroPoints, int64_t count) {
    for (int64_t index = 0; index < count; ++index) {
      values[index] /= scales[index];
    }
    if (bitsOf(precision) == 16) {
      std::array<uint16_t, kQuantizationChunk> halves;
      auto* bytes = reinterpret_cast<std::byte*>(halves.data());
      narrowElements(values.data(), precision, bytes, 0, count);
      widenElements(precision, bytes, 0, count, values.data());
    }
    // Adding this leaves no fraction, and ties go to even. What is too large for that is clamped.
    constexpr float kRounder = 0x1.8p23F;
    for (int64_t index = 0; index < count; ++index) {
      const float level = values[index] + kRounder - kRounder + zeroPoints[index];
      values[index] = std::min(std::max(lowest, level), highest);  // NaN gives the lowest.
    }
  });
}

Task planDequantize(Context& context) {
  return planByChunks(context, [](FloatChunk& values, const FloatChunk& scales,
                                  const FloatChunk& zeroPoints, int64_t count) {
    for (int64_t index = 0; index < count; ++index) {
      values[index] = (values[index] - zeroPoints[index]) * scales[index];
    }
  });
}

}  // namespace

void addQuantization(CreatorRegistry& registry) {
  registry.add("QuantizeLinear", {.plan = planQuantize});
  registry.add("DequantizeLinear", {.plan = planDequantize, .types = kAllTypes});
}

}  // namespace linnet::cpu
