#include "backend/cpu/kernels/integer_gemm.h"

#include "backend/cpu/kernels/simd/integer_tiles.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

using Element = Dot::Element;

void multiplyIntegerPanel(const IntegerProduct& product) {
  const int64_t vectors = (product.columns - 1) / kLanes + 1;
  const Ints zeroPoint = hn::Set(kInts, product.zeroPoint - Dot::kInputOffset);
  const std::byte* weights = product.panel + vectors * kLanes * sizeof(int32_t);
  const auto* order =
      reinterpret_cast<const StepOrder*>(weights + vectors * kLanes * product.paddedDepth);
  int32_t initialSums[Dot::kPanelVectors * kLanes];
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    Ints bias = product.bias != nullptr ? loadFirstInts(product.bias + column,
                                                        HWY_MIN(product.columns - column, kLanes))
                                        : hn::Zero(kInts);
    if constexpr (Dot::kSortsSteps) {
      bias = hn::Add(bias, loadAs<Ints>(order->corrections + column));
    }
    const Ints columnSums = loadAs<Ints>(product.panel + column * sizeof(int32_t));
    storeAs(hn::Sub(bias, hn::Mul(columnSums, zeroPoint)), initialSums + column);
  }
  multiplyInIntegerTiles<Dot>(product, initialSums, reinterpret_cast<const int8_t*>(weights),
                              order);
}

int64_t integerPanelBytes(int64_t paddedDepth, int64_t columns) {
  constexpr int64_t kWordBytes = sizeof(int32_t);
  const int64_t bytes = (columns + kLanes - 1) / kLanes * kLanes * (kWordBytes + paddedDepth);
  if constexpr (Dot::kSortsSteps) {
    const int64_t orderBytes = int64_t{sizeof(StepOrder)} + paddedDepth / Dot::kDepth * kWordBytes;
    return bytes + (orderBytes + kByteLanes - 1) / kByteLanes * kByteLanes;
  }
  return bytes;
}

void packIntegerPanel(const IntegerWeights& weights, int64_t depth, int64_t columns,
                      std::byte* panel) {
  const uint64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const uint64_t paddedDepth = (HWY_MAX(depth, 1) + Dot::kDepth - 1) / Dot::kDepth * Dot::kDepth;
  __builtin_memset(panel, 0, integerPanelBytes(static_cast<int64_t>(paddedDepth), columns));
  const int64_t taps = weights.taps;
  const int64_t channels = depth / taps;
  const int64_t channelStride = taps * weights.depthStride;
  const uint8_t flip = weights.isUnsigned ? 0x80 : 0;
  for (int64_t column = 0; column < columns; ++column) {
    auto* target = reinterpret_cast<int8_t*>(panel + width * sizeof(int32_t));
    uint32_t sum = 0;
    uint64_t step = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const uint8_t* source =
          weights.data + column * weights.columnStride + tap * weights.depthStride;
      for (int64_t channel = 0; channel < channels; ++channel, ++step) {
        const auto weight = static_cast<int8_t>(source[channel * channelStride] ^ flip);
        target[packedIndex<Dot>(step, column, width)] = weight;
        sum += static_cast<uint32_t>(int32_t{weight});
      }
    }
    __builtin_memcpy(panel + column * sizeof(int32_t), &sum, sizeof(sum));
  }
  if constexpr (Dot::kSortsSteps) {
    std::byte* packed = panel + width * sizeof(int32_t);
    sortSteps<Dot>(reinterpret_cast<int8_t*>(packed), paddedDepth / Dot::kDepth, width / kLanes,
                   *reinterpret_cast<StepOrder*>(packed + width * paddedDepth));
  }
}

template <typename Target>
void convertInput(const uint8_t* input, int64_t count, void* output) {
  const hn::ScalableTag<Target> tag;
  const hn::Rebind<uint8_t, decltype(tag)> narrow;
  constexpr auto kAtOnce = static_cast<int64_t>(hn::MaxLanes(decltype(tag)()));
  auto* elements = static_cast<Target*>(output);
  int64_t index = 0;
  for (; index + kAtOnce <= count; index += kAtOnce) {
    const auto bytes =
        hn::Sub(hn::LoadU(narrow, input + index), hn::Set(narrow, Dot::kInputOffset));
    if constexpr (sizeof(Target) == 1) {
      hn::StoreU(hn::BitCast(tag, bytes), tag, elements + index);
    } else {
      hn::StoreU(hn::PromoteTo(tag, bytes), tag, elements + index);
    }
  }
  for (; index < count; ++index) {
    elements[index] = static_cast<Target>(input[index] - Dot::kInputOffset);
  }
}

}  // namespace

extern constinit const IntegerGemmKernels kIntegerGemm{
    .panelWidth = Dot::kPanelVectors * kLanes,
    .tileRows = groupsFor<Dot>(Dot::kPanelVectors) * Dot::kRows,
    .depthStep = Dot::kDepth,
    .convert = std::is_same_v<Element, uint8_t> ? nullptr : convertInput<Element>,
    .elementBytes = sizeof(Element),
    .panelBytes = integerPanelBytes,
    .pack = packIntegerPanel,
    .multiply = multiplyIntegerPanel,
};

}  // namespace linnet::kernels::LINNET_TIER
