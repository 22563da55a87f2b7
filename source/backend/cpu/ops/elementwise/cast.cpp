// A cast goes by way of float, double or int64, so that it takes a loop for each type rather than
// for each pair of types.
#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/elementwise.h"
#include "base/half.h"

namespace linnet::cpu {
namespace {

/// Even, so that no two chunks share a byte of 4-bit elements.
constexpr int64_t kCastChunk = 1024;

using Conversion = void (*)(const kernels::ElementwiseKernels& table, const void* input,
                            void* output, int64_t count);

template <typename T>
constexpr bool kIsShortFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Rounds to a float whose last bit is set if anything was lost, so that rounding it again to 16
/// bits gives what one rounding would have.
float roundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || (bits & 1) != 0) {
    return nearest;
  }
  return std::bit_cast<float>(std::abs(value) > std::abs(nearest) ? bits + 1 : bits - 1);
}

template <typename To, typename From>
To castElement(From value) {
  if constexpr (kIsShortFloat<From>) {
    return castElement<To>(toFloat(value));
  } else if constexpr (kIsShortFloat<To> && !std::is_same_v<From, float>) {
    return castElement<To>(roundToOdd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return toFloat16(value);
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return toBFloat16(value);
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename From, typename To>
void convertElements([[maybe_unused]] const kernels::ElementwiseKernels& table, const void* input,
                     void* output, int64_t count) {
  int64_t index = 0;
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    index = table.widenHalves(input, static_cast<float*>(output), count);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16>) {
    index = table.narrowToHalves(static_cast<const float*>(input), output, count);
  }
  for (; index < count; ++index) {
    static_cast<To*>(output)[index] = castElement<To>(static_cast<const From*>(input)[index]);
  }
}

template <DataType kType>
void unpackNibbles(const kernels::ElementwiseKernels& /*table*/, const void* input, void* output,
                   int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    static_cast<int8_t*>(output)[index] = static_cast<int8_t>(readInteger(kType, input, index));
  }
}

void packNibbles(const kernels::ElementwiseKernels& /*table*/, const void* input, void* output,
                 int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(input);
  for (int64_t index = 0; index < count; index += 2) {
    const int high = index + 1 < count ? bytes[index + 1] : 0;
    static_cast<uint8_t*>(output)[index / 2] =
        static_cast<uint8_t>((bytes[index] & 0xF) | high << 4);
  }
}

template <typename Hub>
void appendByWayOf(DataType source, DataType target, std::vector<Conversion>& steps) {
  const auto append = [&](DataType type, const auto& conversionFor) {
    if (type != dataTypeOf<Hub>()) {
      steps.push_back(
          dispatchType<float, double, Float16, BFloat16, bool, int8_t, uint8_t, int16_t, uint16_t,
                       int32_t, uint32_t, int64_t, uint64_t>(type, conversionFor));
    }
  };
  // Bools are read as bytes, since a file may hold other values than 0 and 1.
  append(source, []<typename T>(T) -> Conversion {
    return convertElements<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>, Hub>;
  });
  append(target, []<typename T>(T) -> Conversion { return convertElements<Hub, T>; });
}

std::vector<Conversion> conversionSteps(DataType source, DataType target) {
  std::vector<Conversion> steps;
  if (bitsOf(source) == 4) {
    steps.push_back(source == kInt4 ? unpackNibbles<kInt4> : unpackNibbles<kUInt4>);
    source = kInt8;
  }
  const bool packs = bitsOf(target) == 4;
  target = packs ? kInt8 : target;
  if (!kFloatTypes.contains(source) && !kFloatTypes.contains(target)) {
    appendByWayOf<int64_t>(source, target, steps);
  } else if (source == kFloat32 || target == kFloat32 || bitsOf(source) <= 16) {
    appendByWayOf<float>(source, target, steps);
  } else {
    appendByWayOf<double>(source, target, steps);
  }
  if (packs) {
    steps.push_back(packNibbles);
  }
  return steps;
}

Task planConversion(Context& context, const std::vector<Conversion>& steps) {
  const int sourceBits = bitsOf(context.input(0).type);
  const int targetBits = bitsOf(context.output(0).type);
  const Loop loop{.count = context.input(0).count(),
                  .grain = kCastChunk,
                  .flopsPerItem = 4 * static_cast<double>(steps.size()),
                  .bytesPerItem = (sourceBits + targetBits) / 8.0};
  return [=, &table = context.kernels().elementwise](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
      alignas(double) std::byte buffers[2][kCastChunk * sizeof(double)];
      for (int64_t first = begin; first < end; first += kCastChunk) {
        const void* from = run.input(0) + first * sourceBits / 8;
        for (size_t step = 0; step < steps.size(); ++step) {
          void* to =
              step + 1 < steps.size() ? buffers[step % 2] : run.output(0) + first * targetBits / 8;
          steps[step](table, from, to, std::min(kCastChunk, end - first));
          from = to;
        }
      }
    });
  };
}

Task planCast(Context& context) {
  const DataType source = context.input(0).type;
  const DataType target = context.output(0).type;
  if (source == target) {
    context.makeView(0, 0);
    return {};
  }
  return planConversion(context, conversionSteps(source, target));
}

}  // namespace

void addCasts(CreatorRegistry& registry) {
  registry.add("Cast", {.plan = planCast, .types = kAllTypes});
}

}  // namespace linnet::cpu
