/// How the elementwise kernels stay small, though there is one for each function and type.
///
/// Each is only a loop over whole vectors. One driver, computeByRows, turns every ElementBlock into
/// calls of such a loop, and so deals once with broadcasts, partial vectors and short rows.
#pragma once

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/simd/bytes.h"
#include "backend/cpu/kernels/simd/lanes.h"

namespace linnet::kernels::LINNET_BUILD {

/// At least one whole vector of results, and where their inputs lie.
struct VectorRow {
  const uint8_t* inputs[ElementBlock::kMostInputs];

  /// Bytes from one vector of an input to the next: 0 if one element fills every lane of them all.
  int64_t steps[ElementBlock::kMostInputs];

  uint8_t* output;
  int64_t vectors;
};

struct RowKernel {
  /// One function holds many loops, and `variant` chooses among them.
  void (*compute)(const VectorRow& row, int variant);
  int variant;

  /// The sizes of elements. An absent input has 0.
  int inputBytes[ElementBlock::kMostInputs];
  int outputBytes;

  /// Of the widest type that the loop works in, which decides how many lanes its vectors have.
  int widestBytes;
};

void computeByRows(const ElementBlock& block, const RowKernel& kernel);

/// Returns `function(inputs...)` for the row's first vector, and moves the inputs past that.
template <typename Widest, typename... Inputs, typename Function>
HWY_INLINE auto takeVector(VectorRow& row, const Function& function) {
  return [&]<size_t... kInput>(std::index_sequence<kInput...>) LINNET_INLINE {
    const auto result = function(hn::LoadU(hn::Rebind<Inputs, hn::ScalableTag<Widest>>(),
                                           reinterpret_cast<const Inputs*>(row.inputs[kInput]))...);
    ((row.inputs[kInput] += row.steps[kInput]), ...);
    return result;
  }
  (std::index_sequence_for<Inputs...>());
}

/// Stores `function(inputs...)` for each vector of a row.
template <typename Widest, typename... Inputs, typename Function>
HWY_INLINE void mapVectors(const VectorRow& sharedRow, const Function& function) {
  // A copy, so that the compiler knows that no store changes it.
  VectorRow row = sharedRow;
  do {
    const auto result = takeVector<Widest, Inputs...>(row, function);
    constexpr hn::DFromV<decltype(result)> kTag;
    using Output = hn::TFromD<decltype(kTag)>;
    hn::StoreU(result, kTag, reinterpret_cast<Output*>(row.output));
    row.output += hn::MaxLanes(kTag) * sizeof(Output);
  } while (--row.vectors > 0);
}

/// The same for a function whose lanes are int32 or int64 that fit in a Byte. Only AVX-512 has an
/// instruction to narrow one vector. Elsewhere, narrowing a whole vector of bytes costs little
/// more.
template <typename Byte, typename Widest, typename... Inputs, typename Function>
HWY_INLINE void mapToBytes(const VectorRow& sharedRow, const Function& function) {
  VectorRow row = sharedRow;
#if HWY_TARGET != HWY_SCALAR
  constexpr int kGroup = kQuarters * sizeof(Widest) / sizeof(int32_t);
  constexpr uint8_t kOffset = std::is_signed_v<Byte> ? 0x80 : 0;
  for (; !kIsAvx512 && row.vectors > kGroup; row.vectors -= kGroup, row.output += kByteLanes) {
    Ints quarters[kQuarters];
    unroll<kQuarters>([&](auto quarter) LINNET_INLINE {
      const auto first = takeVector<Widest, Inputs...>(row, function);
      if constexpr (kGroup == kQuarters) {
        quarters[quarter] = first;
      } else if constexpr (sizeof(hn::TFromV<decltype(first)>) == 8) {
        const auto second = takeVector<Widest, Inputs...>(row, function);
        quarters[quarter] =
            hn::ConcatEven(kInts, hn::BitCast(kInts, second), hn::BitCast(kInts, first));
      } else {
        quarters[quarter] = hn::Combine(kInts, takeVector<Widest, Inputs...>(row, function), first);
      }
    });
    storeAs(hn::Xor(unscatter(packScattered(quarters, kOffset)), splatBytes(kOffset)), row.output);
  }
#endif
  mapVectors<Widest, Inputs...>(
      row, [&](auto... inputs) LINNET_INLINE { return convertLanes<Byte>(function(inputs...)); });
}

/// Returns `visit(T{})` for a type's elements. Bools and 16-bit floats count as unsigned integers.
template <typename Visitor>
HWY_INLINE auto withLaneType(DataType type, const Visitor& visit) {
  switch (type) {
    case DataType::kFloat32:
      return visit(float{});
    case DataType::kFloat64:
      return visit(double{});
    case DataType::kInt8:
      return visit(int8_t{});
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kInt64:
      return visit(int64_t{});
    case DataType::kFloat16:
    case DataType::kBFloat16:
    case DataType::kUInt16:
      return visit(uint16_t{});
    case DataType::kUInt32:
      return visit(uint32_t{});
    case DataType::kUInt64:
      return visit(uint64_t{});
    default:
      return visit(uint8_t{});
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
