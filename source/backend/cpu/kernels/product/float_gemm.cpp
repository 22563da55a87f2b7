#include "backend/cpu/kernels/product/float_gemm.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Zen 4 finishes this many sums while it starts the next tile, and stalls on more. So on AVX-512
/// a shallow product, which often finishes a tile, takes low ones.
constexpr int kLowTileSums = 12;
constexpr int kShallowDepth = 128;

/// Up to this depth, starting so many tiles costs more than they save: 8% on Zen 5.
constexpr int kTinyDepth = 8;

template <bool kShares = false, int kRows, int kVectors, bool kWhole>
HWY_INLINE void addFloatStep(TileSums<kRows, kVectors, kWhole>& sums, int64_t step,
                             const float* weights) {
  Vector factors[kVectors];
  unroll<kVectors>([&](auto vector)
                       LINNET_INLINE { factors[vector] = load(weights + vector * kLanes); });
  if constexpr (kShares) {
    sums.addSharedStep(step, factors);
  } else {
    sums.addStep(step, factors);
  }
}

struct FloatMicrokernels {
  static constexpr int kStepsAtOnce = 1;

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const FloatTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.startFromBias();
    const LeftMatrix& left = product.left;
    const float* weights = tile.weights;
    Prefetcher prefetcher = tile.prefetcher;
    const auto addStep = [&](int64_t step) LINNET_INLINE {
      addFloatStep(sums, step, weights);
      weights += product.width;
    };
    if (left.segmentLength == 1 && left.segmentOffsets != nullptr) {
      for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
        addStep(left.segmentOffsets[segment]);
      }
    } else {
      for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
        const int64_t begin = segmentOffset(left, segment);
        const int64_t end = begin + left.segmentLength;
        for (int64_t step = begin; step < end; ++step) {
          addStep(step);
          prefetcher.advance();
        }
      }
    }
    sums.finish();
  }

  template <int kRows, int kVectors, bool kShares>
  static void loop(const Product& product, const FloatTile& first, int64_t count) {
    const LeftMatrix& left = product.left;
    constexpr bool kLow = kRows * kVectors <= kLowTileSums + (kShares ? kVectors : 0);
    const int64_t depth = left.segmentLength;
    const int64_t width = product.width;
    Prefetcher prefetcher = first.prefetcher;
    Cursor<const float> rows(first.rows[0], 0, left.rowStride);
    FloatTile tile;
    for (tile.firstRow = first.firstRow; count > 0; --count, tile.firstRow += kRows) {
      unroll<kRows>([&](auto row) LINNET_INLINE { tile.rows[row] = rows.next(); });
      TileSums<kRows, kVectors, !kIsAvx512> sums(product, tile);
      // On AVX-512 this costs a shallow product or a first layer more than it saves.
      if (!kIsAvx512 || (!kLow && left.segmentOffsets == nullptr)) {
        sums.prefetchEnds();
      }
      sums.startFromBias();
      if constexpr (kShares) {
        sums.startSharing();
      }
      const float* weights = first.weights;
      if (left.segmentOffsets != nullptr) {
        for (int64_t step = 0; step < left.segmentCount; ++step, weights += width) {
          addFloatStep<kShares>(sums, left.segmentOffsets[step], weights);
        }
      } else {
#if HWY_ARCH_X86
#pragma GCC unroll 4
#endif
        for (int64_t step = 0; step < depth; ++step, weights += width) {
          addFloatStep<kShares>(sums, step, weights);
          prefetcher.advance();
        }
      }
      if constexpr (kShares) {
        sums.endSharing();
      }
      sums.finish();
    }
  }
};

/// Only the two tallest tiles of each width are common enough to have loops.
template <bool kLow, bool kShares, int kVectors = kWidestPanelVectors>
constexpr FloatTileTable withLoops(FloatTileTable table = listTiles<FloatMicrokernels>()) {
  constexpr int kLowRows = wholeSteps(kLowTileSums / kVectors, kShares ? 2 : 1);
  constexpr int kRows = HWY_MIN(kLow ? kLowRows : kMostTileRows, tileRowsFor(kVectors));
  table.mostRows[kVectors - 1] = kRows;
  table.loops[kVectors - 1][kRows - 1] = FloatMicrokernels::loop<kRows, kVectors, kShares>;
  table.loops[kVectors - 1][kRows - 2] = FloatMicrokernels::loop<kRows - 1, kVectors, kShares>;
  if constexpr (kVectors > (!kIsAvx512 ? kPanelVectors : kShares ? 2 : 1)) {
    return withLoops<kLow, kShares, kVectors - 1>(table);
  }
  return table;
}

/// A single row waits on memory, and a core reads two streams from there faster than one.
int panelsForOneRow(const LeftMatrix& left, int64_t rows) {
  return rows == 1 && left.segmentOffsets == nullptr ? 2 : 1;
}

void multiplyRowByTwoPanels(const Product& product, int64_t distance) {
  constexpr int kVectors = 2 * kPanelVectors;
  FloatTile tile;
  tile.firstRow = 0;
  tile.rows[0] = RowWalk<float>(product.left).next();
  TileSums<1, kVectors, true> sums(product, tile);
  sums.startFromBias();
  const float* first = floatsAt(product.weights) + product.firstStep * kPanelWidth;
  const float* second = floatsAt(product.weights + distance) + product.firstStep * kPanelWidth;
  for (int64_t step = 0; step < product.left.segmentLength; ++step) {
    Vector factors[kVectors];
    unroll<kPanelVectors>([&](auto vector) LINNET_INLINE {
      factors[vector] = load(first + step * kPanelWidth + vector * kLanes);
      factors[kPanelVectors + vector] = load(second + step * kPanelWidth + vector * kLanes);
    });
    sums.addStep(step, factors);
  }
  sums.finish();
  if (appliesAfterStore(product.epilogue.activation)) {
    activateRows(product.epilogue, 0, 1, int64_t{kVectors} * kLanes);
  }
}

void multiplyRowByPanels(const Product& product, int64_t distance) {
  int64_t index = 0;
  for (; (index + 2) * kPanelWidth <= product.columns; index += 2) {
    multiplyRowByTwoPanels(panelOfGroup(product, distance, index), distance);
  }
  for (; index * kPanelWidth < product.columns; ++index) {
    multiplyFloats(panelOfGroup(product, distance, index));
  }
}

/// Whether a vector can hold the inputs, and the outputs, of several rows: points by a 3 x 3
/// matrix, say. Four lanes hold too few.
bool hasShortRows(const Product& product) {
  const LeftMatrix& left = product.left;
  const Epilogue& epilogue = product.epilogue;
  return kLanes >= 8 && product.columns <= kLanes / 2 && product.rows >= 4 * kLanes &&
         left.rowStride <= kLanes / 2 && left.segmentLength <= left.rowStride &&
         left.segmentLength > 0 && left.segmentOffsets == nullptr &&
         left.rowsPerLine == INT64_MAX && epilogue.outputStride == product.columns &&
         (epilogue.addend == nullptr || epilogue.addendStride == product.columns);
}

/// With one column, most lanes would be idle, so the rows of whole vectors are taken apart into
/// their steps instead. Returns how many rows that was.
template <int kDepth>
int64_t multiplyShortRowsByColumn(const float* input, int64_t rows, const Vector* factors,
                                  Vector bias, float* output) {
  int64_t row = 0;
  for (; row + kLanes <= rows; row += kLanes, input += kDepth * kLanes) {
    Vector steps[kDepth];
    if constexpr (kDepth == 2) {
      hn::LoadInterleaved2(kFloats, input, steps[0], steps[1]);
    } else if constexpr (kDepth == 3) {
      hn::LoadInterleaved3(kFloats, input, steps[0], steps[1], steps[2]);
    } else {
      hn::LoadInterleaved4(kFloats, input, steps[0], steps[1], steps[2], steps[3]);
    }
    Vector sums = bias;
    unroll<kDepth>([&](auto step)
                       LINNET_INLINE { sums = hn::MulAdd(steps[step], factors[step], sums); });
    store(sums, output + row);
  }
  return row;
}

/// Each lane is one output. It has the same bits as a tile would give it.
void multiplyShortRows(const Product& product, const float* weights) {
  const Epilogue epilogue = product.epilogue;
  const int64_t columns = product.columns;
  const int64_t stride = product.left.rowStride;
  const int64_t depth = product.left.segmentLength;
  const auto indicesOf = [](Vector places) LINNET_INLINE {
    const Vector inside = hn::Min(places, splat(kLanes - 1));
    return hn::IndicesFromVec(kFloats, hn::ConvertTo(hn::RebindToSigned<FloatTag>(), inside));
  };
  const Vector lanes = hn::Iota(kFloats, 0);
  const Vector width = splat(static_cast<float>(columns));
  const Vector rowOfLane = hn::Floor(hn::Div(lanes, width));
  const auto columnOfLane = indicesOf(hn::NegMulAdd(rowOfLane, width, lanes));
  const Vector starts = hn::Mul(rowOfLane, splat(static_cast<float>(stride)));
  Vector factors[kLanes / 2 + 1] = {};
  decltype(indicesOf(lanes)) places[kLanes / 2 + 1] = {};
  for (int64_t step = 0; step < depth; ++step) {
    factors[step] = hn::TableLookupLanes(load(weights + step * product.width), columnOfLane);
    places[step] = indicesOf(hn::Add(starts, splat(static_cast<float>(step))));
  }
  const Vector bias =
      epilogue.bias != nullptr
          ? hn::TableLookupLanes(loadFirst(floatsAt(epilogue.bias), columns), columnOfLane)
          : zero();

  const float* input = RowWalk<float>(product.left).next();
  const int64_t most = kLanes / HWY_MAX(stride, columns);
  const auto sumsOf = [&](Vector inputs) LINNET_INLINE {
    Vector sums = bias;
    unroll<kLanes / 2>([&](auto step) LINNET_INLINE {
      if (step < depth) {
        sums = hn::MulAdd(hn::TableLookupLanes(inputs, places[step]), factors[step], sums);
      }
    });
    return sums;
  };
  auto* output = static_cast<float*>(epilogue.output);
  int64_t row = 0;
  // Eight lanes hold too few rows to repay the lookups. A short row fills at most half of them.
  if constexpr (kLanes == 8) {
    static constexpr decltype(&multiplyShortRowsByColumn<2>) kByColumn[] = {
        multiplyShortRowsByColumn<2>, multiplyShortRowsByColumn<3>, multiplyShortRowsByColumn<4>};
    if (columns == 1 && depth == stride && depth > 1 && epilogue.addend == nullptr) {
      row = kByColumn[depth - 2](input, product.rows, factors, bias, output);
    }
  }
  // Away from the end, whole vectors may be stored: the next rows overwrite the surplus.
  const int64_t wholeEnd = epilogue.addend == nullptr ? product.rows - kLanes : 0;
  for (; row < wholeEnd; row += most) {
    store(sumsOf(load(input + row * stride)), output + row * columns);
  }
  for (; row < product.rows; row += most) {
    const int64_t count = HWY_MIN(product.rows - row, most);
    Vector sums = sumsOf(loadFirst(input + row * stride, (count - 1) * stride + depth));
    if (epilogue.addend != nullptr) {
      sums = hn::Add(sums, loadFirst(floatsAt(epilogue.addend) + row * columns, count * columns));
    }
    storeFirst(sums, output + row * columns, count * columns);
  }
  if (epilogue.activation.kind != Activation::Kind::kNone) {
    activateRows(epilogue, 0, product.rows, columns);
  }
}

}  // namespace

int64_t floatPanelBytes(const ProductShape& shape, int64_t width) {
  return shape.depth * width * int64_t{sizeof(float)};
}

void unpackFloats(const std::byte* panel, const ProductShape& /*shape*/, int64_t width,
                  int64_t firstStep, int64_t steps, float* target) {
  __builtin_memcpy(target, floatsAt(panel) + firstStep * width, steps * width * sizeof(float));
}

void multiplyFloats(const Product& product) {
  // Narrower vectors waste too little for rows to share one.
  static constexpr FloatTileTable kTables[2][2] = {
      {withLoops<false, false>(), withLoops<false, kIsAvx512>()},
      {withLoops<kIsAvx512, false>(), withLoops<kIsAvx512, kIsAvx512>()}};
  const LeftMatrix& left = product.left;
  const float* weights = floatsAt(product.weights) + product.firstStep * product.width;
  if (hasShortRows(product)) {
    multiplyShortRows(product, weights);
    return;
  }
  const bool isShallow = left.segmentOffsets == nullptr && left.segmentLength > kTinyDepth &&
                         left.segmentLength <= kShallowDepth;
  const bool isHalfEmpty = product.columns > kLanes && (product.columns - 1) % kLanes < kLanes / 2;
  multiplyInTiles(kTables[kIsAvx512 && isShallow ? 1 : 0][kIsAvx512 && isHalfEmpty ? 1 : 0],
                  product, weights);
}

Product panelOfGroup(const Product& group, int64_t distance, int64_t index) {
  Product product = group;
  product.weights += index * distance;
  product.columns = HWY_MIN(group.columns - index * kPanelWidth, kPanelWidth);
  product.epilogue.moveWithin(group.epilogue, 0, index * kPanelWidth);
  return product;
}

double peakLoop(int64_t iterations) {
  // Enough chains to cover the latency of every FMA pipe.
  constexpr int kChains = kRegisters == 32 ? 24 : 12;
  volatile float opaque = 0.5F;
  const Vector half = splat(opaque);
  Vector chains[kChains];
  unroll<kChains>([&](auto chain) LINNET_INLINE { chains[chain] = splat(opaque); });
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    unroll<kChains>([&](auto chain)
                        LINNET_INLINE { chains[chain] = hn::MulAdd(chains[chain], half, half); });
  }
  unroll<kChains>([&](auto chain) LINNET_INLINE { opaque = hn::GetLane(chains[chain]); });
  return 2.0 * kChains * kLanes * static_cast<double>(iterations);
}

extern constinit const ProductKernel kFloatGemm = [] {
  ProductKernel kernel = kFloatTiles;
  kernel.groupSize = panelsForOneRow;
  kernel.multiplyGroup = multiplyRowByPanels;
  return kernel;
}();

}  // namespace linnet::kernels::LINNET_BUILD
