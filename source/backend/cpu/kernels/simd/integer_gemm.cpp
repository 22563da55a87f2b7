#include "backend/cpu/kernels/integer_gemm.h"

#include "backend/cpu/kernels/simd/dot_product.h"
#include "backend/cpu/kernels/simd/step_order.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

using Element = Dot::Element;

/// More rows than this would spill their pointers on x86.
constexpr int kMostIntegerRows = 8;

/// The height of a tile, in groups of Dot::kRows rows.
constexpr int groupsFor(int vectors) {
  return HWY_MIN(Dot::kMostSums / vectors, kMostIntegerRows / Dot::kRows);
}

/// Consecutive tiles of one height.
struct TileRun {
  const Element* input;
  int32_t* sums;
  int64_t rows;
  const int32_t* initialSums;
  const int8_t* weights;
  const StepOrder* order;
  uintptr_t prefetch;
  int64_t prefetchStep;
};

template <typename AnyDot, bool kRisky>
HWY_INLINE auto loadFactor(const int8_t* weights) {
  if constexpr (kRisky) {
    return AnyDot::riskyRight(weights);
  } else {
    return AnyDot::right(weights);
  }
}

/// The vectors of weights of a step of one kind, which may differ in type.
template <int kKind, int kVectors>
struct Factors {
  HWY_INLINE explicit Factors(const int8_t* weights)
      : first(loadFactor<Dot, kKind % 2 != 0>(weights)), rest(weights + kLanes * Dot::kDepth) {}

  HWY_INLINE void addTo(Dot::Sums* sums, auto input) const {
    *sums = Dot::add(*sums, input, first);
    rest.addTo(sums + 1, input);
  }

  decltype(loadFactor<Dot, kKind % 2 != 0>(nullptr)) first;
  Factors<kKind / 2, kVectors - 1> rest;
};

template <>
struct Factors<0, 0> {
  HWY_INLINE explicit Factors(const int8_t* /*weights*/) {}
  HWY_INLINE void addTo(Dot::Sums* /*sums*/, auto /*input*/) const {}
};

template <int kGroups, int kVectors>
void multiplyIntegerTiles(const IntegerProduct& product, TileRun& run) {
  constexpr int kRows = kGroups * Dot::kRows;
  const int64_t depth = product.paddedDepth;
  const int64_t rowStride = product.rowStride;
  const int64_t sumStride = product.sums.stride;
  const int64_t prefetchStep = run.prefetchStep;
  const StepOrder* order = run.order;
  uintptr_t prefetch = run.prefetch;
  for (int64_t first = 0; first < run.rows; first += kRows) {
    // A group of two rows may have only one.
    const int64_t lastRow = Dot::kRows == 1 ? kRows - 1 : HWY_MIN(run.rows - first, kRows) - 1;
    const Element* rows[kRows];
    unroll<kRows>([&](auto row) LINNET_INLINE {
      rows[row] = run.input + (first + (row + 1 < kRows ? row : lastRow)) * rowStride;
    });
    Dot::Sums sums[kGroups][kVectors];
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const Dot::Sums initial = Dot::start(loadAs<Ints>(run.initialSums + vector * kLanes));
      unroll<kGroups>([&](auto group) LINNET_INLINE { sums[group][vector] = initial; });
    });

    const int8_t* weights = run.weights;
    const auto addStep = [&](auto kind, int64_t step) LINNET_INLINE {
      const Factors<kind, kVectors> factors(weights);
      unroll<kGroups>([&](auto group) LINNET_INLINE {
        factors.addTo(sums[group], Dot::left(rows + group * Dot::kRows, step));
      });
      weights += int64_t{kVectors} * kLanes * Dot::kDepth;
      prefetchToLevel2(prefetch);
      prefetch += prefetchStep;
    };
    if constexpr (Dot::kSortsSteps) {
      const uint32_t* index = order->indices();
      unroll<1 << kVectors>([&](auto kind) LINNET_INLINE {
        for (const uint32_t* end = index + order->counts[kind]; index != end; ++index) {
          addStep(kind, int64_t{*index} * Dot::kDepth);
        }
      });
    } else {
      int64_t step = 0;
      do {
        addStep(std::integral_constant<int, 0>(), step);
        step += Dot::kDepth;
      } while (step < depth);
    }

    int32_t* output = run.sums + first * sumStride;
    unroll<kRows>([&](auto row) LINNET_INLINE {
      if (row <= lastRow) {
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          storeAs(Dot::rowOf(sums[row / Dot::kRows][vector], row % Dot::kRows),
                  output + vector * kLanes);
        });
      }
      output += sumStride;
    });
  }
  run.input += run.rows * rowStride;
  run.sums += run.rows * sumStride;
  run.prefetch = prefetch;
}

struct IntegerTileTable {
  void (*tiles[Dot::kPanelVectors][kMostIntegerRows])(const IntegerProduct&, TileRun&);
  int mostGroups[Dot::kPanelVectors];
};

template <int kVectors = 1, int kGroups = 1>
constexpr IntegerTileTable listIntegerTiles(IntegerTileTable table = {}) {
  table.tiles[kVectors - 1][kGroups - 1] = multiplyIntegerTiles<kGroups, kVectors>;
  table.mostGroups[kVectors - 1] = kGroups;
  if constexpr (kGroups < groupsFor(kVectors)) {
    return listIntegerTiles<kVectors, kGroups + 1>(table);
  } else if constexpr (kVectors < Dot::kPanelVectors) {
    return listIntegerTiles<kVectors + 1, 1>(table);
  } else {
    return table;
  }
}

constexpr IntegerTileTable kIntegerTiles = listIntegerTiles();

/// Needs a row, a column and a step of depth.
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

  // Tiles of nearly equal height, as a last one of a row or two would wait on latency.
  const int64_t groups = (product.rows - 1) / Dot::kRows + 1;
  const int64_t tiles = (groups - 1) / kIntegerTiles.mostGroups[vectors - 1] + 1;
  const int64_t height = (groups - 1) / tiles + 1;
  const int64_t tallGroups = (groups - tiles * (height - 1)) * height;

  // The fetch is spread over the whole product, at no more than a cache line a step.
  constexpr int64_t kLineBytes = 64;
  TileRun run{.input = static_cast<const Element*>(product.input),
              .sums = product.sums.data,
              .rows = HWY_MIN(tallGroups * Dot::kRows, product.rows),
              .initialSums = initialSums,
              .weights = reinterpret_cast<const int8_t*>(weights),
              .order = order,
              .prefetch = reinterpret_cast<uintptr_t>(weights),
              .prefetchStep = 0};
  if (product.prefetchBytes > 0) {
    const int64_t steps = tiles * (product.paddedDepth / Dot::kDepth);
    run.prefetch = reinterpret_cast<uintptr_t>(product.prefetch);
    run.prefetchStep = HWY_MIN((product.prefetchBytes - 1) / steps + 1, kLineBytes);
  }
  kIntegerTiles.tiles[vectors - 1][height - 1](product, run);
  run.rows = product.rows - run.rows;
  if (run.rows > 0) {
    kIntegerTiles.tiles[vectors - 1][height - 2](product, run);
  }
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
  const uint64_t paddedDepth = (depth + Dot::kDepth - 1) / Dot::kDepth * Dot::kDepth;
  __builtin_memset(panel, 0, integerPanelBytes(static_cast<int64_t>(paddedDepth), columns));
  const int64_t taps = weights.taps;
  const int64_t channels = depth / taps;
  const int64_t channelStride = taps * weights.depthStride;
  const uint8_t flip = weights.isUnsigned ? 0x80 : 0;
  for (int64_t column = 0; column < columns; ++column) {
    int8_t* target = reinterpret_cast<int8_t*>(panel + width * sizeof(int32_t)) +
                     column / kLanes * kLanes * Dot::kDepth + column % kLanes * Dot::kGroup;
    uint32_t sum = 0;
    uint64_t step = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const uint8_t* source =
          weights.data + column * weights.columnStride + tap * weights.depthStride;
      for (int64_t channel = 0; channel < channels; ++channel, ++step) {
        const auto weight = static_cast<int8_t>(source[channel * channelStride] ^ flip);
        target[step / Dot::kDepth * Dot::kDepth * width +
               step % Dot::kDepth / Dot::kGroup * Dot::kGroup * kLanes + step % Dot::kGroup] =
            weight;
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
    .tileRows = groupsFor(Dot::kPanelVectors) * Dot::kRows,
    .depthStep = Dot::kDepth,
    .convert = std::is_same_v<Element, uint8_t> ? nullptr : convertInput<Element>,
    .elementBytes = sizeof(Element),
    .panelBytes = integerPanelBytes,
    .pack = packIntegerPanel,
    .multiply = multiplyIntegerPanel,
};

}  // namespace linnet::kernels::LINNET_TIER
