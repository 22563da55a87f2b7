/// Exact products of integers: uint8 rows by int8 weights, and the 16-bit ones of Winograd's
/// transforms.
///
/// A panel has the int32 sum of each column, then the weights in the order of dot_product.h with
/// the depth padded to whole steps, and on AVX2 the order of those steps. The column sums take the
/// input's zero point out of the result, so the microkernels multiply the bytes as they are.
#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/product/integer/integer_tiles.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr int64_t kSumBytes = sizeof(int32_t);

template <typename AnyDot>
constexpr int64_t paddedDepth(int64_t depth) {
  return wholeSteps(HWY_MAX(depth, 1), AnyDot::kDepth);
}

/// The bytes of a panel before the order of its steps.
template <typename AnyDot>
constexpr int64_t stepOrderAt(int64_t depth, int64_t width) {
  return width *
         (kSumBytes + paddedDepth<AnyDot>(depth) * int64_t{sizeof(typename AnyDot::Weight)});
}

template <typename AnyDot>
int64_t integerPanelBytes(const ProductShape& shape, int64_t width) {
  const int64_t steps = paddedDepth<AnyDot>(shape.depth) / AnyDot::kDepth;
  const int64_t orderBytes = int64_t{sizeof(StepOrder)} + steps * int64_t{sizeof(uint32_t)};
  return stepOrderAt<AnyDot>(shape.depth, width) +
         (AnyDot::kSortsSteps ? wholeSteps(orderBytes, kByteLanes) : 0);
}

/// Bytes that are widened have room to lose their zero points as they are packed. Otherwise those
/// are taken out of the sums, which needs the sum of each row.
template <typename AnyDot>
constexpr bool kPacksZeroPoints = sizeof(typename AnyDot::Weight) > 1;

template <typename AnyDot>
HWY_INLINE bool needsRowSums(const ProductShape& shape) {
  return shape.hasWeightZeroPoints && !kPacksZeroPoints<AnyDot>;
}

/// Packs the whole groups of steps of a matrix of bytes that lies by rows, a vector of columns at a
/// time, and sets the column sums to theirs. Returns how many steps that was.
template <typename AnyDot>
int64_t packByteRows(const StridedMatrix& values, const int32_t* zeroPoints, int64_t depth,
                     int64_t columns, std::byte* panel) {
  constexpr int kGroup = AnyDot::kGroup;
  constexpr int kWeightBytes = sizeof(typename AnyDot::Weight);
  constexpr uint32_t kWeightMask = (1U << 8 * kWeightBytes) - 1;
  using Word = hwy::UnsignedFromSize<kGroup * kWeightBytes>;
  using Words = typename CompilerVector<Word, kLanes>::Type;
  using Wide = typename CompilerVector<uint32_t, kLanes>::Type;
  const int64_t width = wholeSteps(columns, kLanes);
  const int64_t steps = depth / kGroup * kGroup;
  const int64_t stride = values.depthStride;
  const auto* source = static_cast<const uint8_t*>(values.data) + values.offset;
  std::byte* target = panel + width * kSumBytes;

  // Bytes are read as unsigned ones, and so 128 too high.
  const uint32_t toUnsigned = values.type == DataType::kUInt8 ? 0 : 0x80;
  const auto packVector = [&](int64_t column, int64_t count) LINNET_INLINE {
    const Ints own =
        zeroPoints != nullptr ? loadFirstInts(zeroPoints + column, count) : hn::Zero(kInts);
    const Wide excess = __builtin_bit_cast(Wide, own.raw) + 128;
    Wide sum{};
    for (int64_t step = 0; step < steps; step += kGroup) {
      Wide words{};
      unroll<kGroup>([&](auto member) LINNET_INLINE {
        const Ints bytes = widenBytes(source + (step + member) * stride + column, count);
        const Wide codes = (__builtin_bit_cast(Wide, bytes.raw) ^ toUnsigned) - excess;
        sum += codes;
        words |= (member + 1 < kGroup ? codes & kWeightMask : codes) << (8 * kWeightBytes * member);
      });
      const Words packed = __builtin_convertvector(words, Words);
      __builtin_memcpy(target + packedIndex<AnyDot>(step, column, width) * kWeightBytes, &packed,
                       sizeof(packed));
    }
    __builtin_memcpy(panel + column * kSumBytes, &sum, sizeof(sum));
  };
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    packVector(column, kLanes);
  }
  if (column < columns) {
    packVector(column, columns - column);
  }
  return steps;
}

template <typename AnyDot, typename Source>
void packIntegers(const Weights& weights, const ProductShape& shape, int64_t columns,
                  std::byte* panel) {
  using Weight = typename AnyDot::Weight;
  const int64_t width = wholeSteps(columns, kLanes);
  __builtin_memset(panel, 0, integerPanelBytes<AnyDot>(shape, width));
  auto* target = reinterpret_cast<Weight*>(panel + width * kSumBytes);
  const StridedMatrix values = weights.values;
  const int64_t taps = weights.taps;
  const int64_t channels = shape.depth / taps;
  const int64_t channelStride = taps * values.depthStride;
  const Source flip = values.type == DataType::kUInt8 ? INT8_MIN : 0;
  const int32_t* zeroPoints = kPacksZeroPoints<AnyDot> ? weights.zeroPoints : nullptr;
  int64_t done = 0;
  if constexpr (sizeof(Source) == 1 && AnyDot::kGroup <= 4) {
    if (taps == 1 && values.columnStride == 1) {
      done = packByteRows<AnyDot>(values, zeroPoints, shape.depth, columns, panel);
    }
  }
  for (int64_t column = 0; done < shape.depth && column < columns; ++column) {
    uint32_t sum = 0;
    __builtin_memcpy(&sum, panel + column * kSumBytes, sizeof(sum));
    const int32_t zeroPoint = zeroPoints != nullptr ? zeroPoints[column] : 0;
    auto step = static_cast<uint64_t>(done);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Source* source = static_cast<const Source*>(values.data) + values.offset +
                             column * values.columnStride + (done + tap) * values.depthStride;
      // The steps of a group lie together, so most need no index of their own.
      const auto packSteps = [&](auto count) LINNET_INLINE {
        Weight* group = target + packedIndex<AnyDot>(step, column, width);
        unroll<count>([&](auto member) LINNET_INLINE {
          const auto weight =
              static_cast<Weight>((source[member * channelStride] ^ flip) - zeroPoint);
          group[member] = weight;
          sum += static_cast<uint32_t>(int32_t{weight});
        });
        source += count * channelStride;
        return count;
      };
      for (const uint64_t end = (tap + 1) * channels; step < end;) {
        if (step % AnyDot::kGroup == 0 && step + AnyDot::kGroup <= end) {
          step += packSteps(std::integral_constant<int, AnyDot::kGroup>());
        } else {
          step += packSteps(std::integral_constant<int, 1>());
        }
      }
    }
    __builtin_memcpy(panel + column * kSumBytes, &sum, sizeof(sum));
  }
  if constexpr (AnyDot::kSortsSteps) {
    sortSteps<AnyDot>(
        target, paddedDepth<AnyDot>(shape.depth) / AnyDot::kDepth, width / kLanes,
        *reinterpret_cast<StepOrder*>(panel + stepOrderAt<AnyDot>(shape.depth, width)));
  }
}

/// A prepared row is its elements, padded to whole steps, and then the sum that the weights' zero
/// points multiply. The padding is left as it is, since it meets weights of zero.
template <typename AnyDot>
HWY_INLINE int64_t rowSumAt(const ProductShape& shape) {
  return wholeSteps(paddedDepth<AnyDot>(shape.depth) * int64_t{sizeof(typename AnyDot::Element)},
                    kSumBytes);
}

template <typename AnyDot>
int64_t gatheredRowBytes(const ProductShape& shape) {
  const bool readsInPlace = std::is_same_v<typename AnyDot::Element, uint8_t> &&
                            !shape.hasWeightZeroPoints && shape.evenRows &&
                            shape.segmentLength == shape.depth &&
                            shape.depth == paddedDepth<AnyDot>(shape.depth);
  return readsInPlace ? 0 : rowSumAt<AnyDot>(shape) + (needsRowSums<AnyDot>(shape) ? kSumBytes : 0);
}

/// Turns one segment of `rows` rows into elements, in pieces of kCount that may overlap.
template <typename AnyDot, int kCount = HWY_MAX(kByteLanes / sizeof(typename AnyDot::Element), 16)>
void gatherSegments(const uint8_t* source, int64_t sourceStride, int64_t rows, int64_t length,
                    std::byte* target, int64_t rowBytes) {
  if constexpr (kCount > 1) {
    if (length < kCount) {
      gatherSegments<AnyDot, kCount / 2>(source, sourceStride, rows, length, target, rowBytes);
      return;
    }
  }
  using Element = typename AnyDot::Element;
  using Narrow = typename CompilerVector<uint8_t, kCount>::Type;
  using Wide = typename CompilerVector<Element, kCount>::Type;
  for (int64_t row = 0; row < rows; ++row, source += sourceStride, target += rowBytes) {
    for (int64_t next = 0; next < length; next += kCount) {
      const int64_t index = HWY_MIN(next, length - kCount);
      Narrow bytes;
      __builtin_memcpy(&bytes, source + index, sizeof(bytes));
      const Wide elements = __builtin_convertvector(bytes - uint8_t{AnyDot::kInputOffset}, Wide);
      __builtin_memcpy(target + index * sizeof(Element), &elements, sizeof(elements));
    }
  }
}

/// The sum of a row's bytes, each less the zero point.
int32_t centredSum(const uint8_t* row, const LeftMatrix& left) {
  int64_t sum = -left.segmentCount * left.segmentLength * left.zeroPoint;
  for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
    sum += sumOfBytes(row + segmentOffset(left, segment), left.segmentLength);
  }
  return static_cast<int32_t>(sum);
}

/// This is im2col, for a block of rows at a time.
template <typename AnyDot>
void gatherRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape,
                std::byte* target) {
  // Few enough that their targets stay in the first-level cache from one segment to the next.
  constexpr int64_t kGatheredRows = 32;
  const int64_t rowBytes = gatheredRowBytes<AnyDot>(shape);
  const int64_t segmentBytes = left.segmentLength * int64_t{sizeof(typename AnyDot::Element)};
  RowWalk<uint8_t> walk(left);
  while (rows > 0) {
    const int64_t count = HWY_MIN(HWY_MIN(rows, walk.leftInLine()), kGatheredRows);
    const uint8_t* first = walk.next(count);
    for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
      gatherSegments<AnyDot>(first + segmentOffset(left, segment), left.rowStride, count,
                             left.segmentLength, target + segment * segmentBytes, rowBytes);
    }
    for (int64_t row = 0; needsRowSums<AnyDot>(shape) && row < count; ++row) {
      const int32_t sum = centredSum(first + row * left.rowStride, left);
      __builtin_memcpy(target + row * rowBytes + rowSumAt<AnyDot>(shape), &sum, sizeof(sum));
    }
    rows -= count;
    target += count * rowBytes;
  }
}

template <typename AnyDot>
HWY_INLINE IntegerTiles<AnyDot> tilesOf(const Product& product, const int32_t* initialSums) {
  const int64_t depth = paddedDepth<AnyDot>(product.left.segmentLength);
  const int64_t tiles =
      (product.rows - 1) / (groupsFor<AnyDot>(AnyDot::kPanelVectors) * AnyDot::kRows) + 1;
  const std::byte* weights = product.weights + product.width * kSumBytes;
  return {.input = RowWalk<typename AnyDot::Element>(product.left).next(),
          .rowStride = product.left.rowStride,
          .depth = depth,
          .rows = product.rows,
          .sums = {},
          .initialSums = initialSums,
          .weights = reinterpret_cast<const typename AnyDot::Weight*>(weights) +
                     product.firstStep * product.width,
          .order = reinterpret_cast<const StepOrder*>(
              product.weights + stepOrderAt<AnyDot>(product.shape->depth, product.width)),
          .prefetcher = {product, tiles * (depth / AnyDot::kDepth)}};
}

/// What each column's sum starts from: an integer bias, less the part of the input's zero point.
template <typename AnyDot>
void startSums(const Product& product, const StepOrder* order, int32_t* initialSums) {
  const int32_t* bias = integerBias(product.epilogue);
  const Ints zeroPoint = hn::Set(kInts, product.left.zeroPoint - AnyDot::kInputOffset);
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    Ints sums = bias != nullptr
                    ? loadFirstInts(bias + column, HWY_MIN(product.columns - column, kLanes))
                    : hn::Zero(kInts);
    if constexpr (AnyDot::kSortsSteps) {
      sums = hn::Add(sums, loadAs<Ints>(order->corrections + column));
    }
    const Ints columnSums = loadAs<Ints>(product.weights + column * kSumBytes);
    storeAs(hn::Sub(sums, hn::Mul(columnSums, zeroPoint)), initialSums + column);
  }
}

template <typename AnyDot>
void subtractWeightZeroPoints(const Product& product, const typename AnyDot::Element* rows,
                              int64_t count, SumRows sums) {
  const auto* rowSums = reinterpret_cast<const std::byte*>(rows) + rowSumAt<AnyDot>(*product.shape);
  const int64_t rowBytes = product.left.rowStride * int64_t{sizeof(*rows)};
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    const Ints zeroPoints = loadFirstInts(product.epilogue.weightZeroPoints + column,
                                          HWY_MIN(product.columns - column, kLanes));
    for (int64_t row = 0; row < count; ++row) {
      int32_t* place = sums.data + row * sums.stride + column;
      storeAs(loadAs<Ints>(place) - hn::Mul(zeroPoints, splatWord(rowSums + row * rowBytes)),
              place);
    }
  }
}

template <typename AnyDot>
void multiplyBytes(const Product& product) {
  // The sums wait for the epilogue in the first-level cache. Every tile's height divides the rows.
  constexpr int kWidth = AnyDot::kPanelVectors * kLanes;
  constexpr int64_t kSumRows = kWidth > 32 ? 48 : 96;
  constexpr int kTileRows = groupsFor<AnyDot>(AnyDot::kPanelVectors) * AnyDot::kRows;
  HWY_ALIGN_MAX int32_t sums[kSumRows * kWidth];
  HWY_ALIGN_MAX int32_t initialSums[kWidth];
  IntegerTiles<AnyDot> tiles = tilesOf<AnyDot>(product, initialSums);
  startSums<AnyDot>(product, tiles.order, initialSums);
  Epilogue epilogue = product.epilogue;
  const bool storesSums = epilogue.type == DataType::kInt32 && product.columns == product.width;
  for (int64_t first = 0, rows = 0; first < product.rows; first += rows) {
    // The last two blocks share their rows evenly.
    const int64_t rest = product.rows - first;
    rows = rest <= kSumRows ? rest : HWY_MIN(wholeSteps(rest / 2, kTileRows), kSumRows);
    const auto* input = tiles.input;
    epilogue.moveWithin(product.epilogue, first, 0);
    const SumRows block =
        storesSums ? SumRows{static_cast<int32_t*>(epilogue.output), epilogue.outputStride}
                   : SumRows{sums, product.width};
    tiles.rows = rows;
    tiles.sums = block;
    multiplyInIntegerTiles(tiles, product.width / kLanes);
    if (needsRowSums<AnyDot>(*product.shape)) {
      subtractWeightZeroPoints<AnyDot>(product, input, rows, block);
    }
    if (!storesSums) {
      finishIntegerSums(block, rows, product.columns, epilogue);
    }
  }
}

#if HWY_TARGET == HWY_AVX2 && !defined(LINNET_HAS_VNNI)

/// A lone row would split each weight for one product. So the row is split instead, once for many
/// panels. Each byte x is centred, c = x - 128, and |c| multiplies the weight w, or ~w if c is
/// negative. That cannot saturate either. As |c| * ~w = c * w - |c|, every sum falls short by the
/// total of |c| over the negative c.
struct SplitRow {
  static constexpr int64_t kMostDepth = 8192;

  SplitRow(const uint8_t* row, int64_t depth) {
    for (int64_t step = 0; step < depth; step += kByteLanes) {
      const Bytes bytes = loadFirstBytes(row + step, HWY_MIN(depth - step, kByteLanes));
      const __m256i centred = bytes.raw ^ _mm256_set1_epi8(INT8_MIN);
      storeAs(Bytes{_mm256_abs_epi8(centred)}, sizes + step);
      storeAs(Bytes{_mm256_cmpgt_epi8(_mm256_setzero_si256(), centred)}, flips + step);
    }
    const auto centredTotal = static_cast<int32_t>(sumOfBytes(row, depth) - 128 * depth);
    shortfall = (sumOfBytes(sizes, depth) - centredTotal) / 2;
  }

  HWY_ALIGN_MAX uint8_t sizes[kMostDepth];
  HWY_ALIGN_MAX uint8_t flips[kMostDepth];
  int32_t shortfall;
};

/// Takes two of a group's panels at once, by their numbers, as a core fetches two streams faster
/// than one. They may be the same.
HWY_INLINE void multiplySplitRow(const SplitRow& row, const Product& group, int64_t distance,
                                 const int64_t (&panels)[2], int32_t* sums) {
  constexpr int kVectors = Dot::kPanelVectors;
  constexpr int kWidth = kVectors * kLanes;
  const int64_t depth = group.shape->depth;
  const Ints offset = hn::Set(kInts, 128 - group.left.zeroPoint);
  Ints totals[2][kVectors];
  const std::byte* weights[2];
  const uint32_t* indices[2];
  unroll<2>([&](auto side) LINNET_INLINE {
    const std::byte* panel = group.weights + panels[side] * distance;
    weights[side] = panel + kWidth * kSumBytes;
    indices[side] =
        reinterpret_cast<const StepOrder*>(panel + stepOrderAt<Dot>(depth, kWidth))->indices();
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const Ints columnSums = loadAs<Ints>(panel + vector * kByteLanes);
      totals[side][vector] = hn::Add(hn::Mul(columnSums, offset), hn::Set(kInts, row.shortfall));
    });
  });
  for (int64_t step = 0; step < paddedDepth<Dot>(depth) / Dot::kDepth; ++step) {
    unroll<2>([&](auto side) LINNET_INLINE {
      const int64_t place = int64_t{indices[side][step]} * Dot::kDepth;
      const Ints sizes = splatWord(row.sizes + place);
      const Ints flips = splatWord(row.flips + place);
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        const Ints codes = loadAs<Ints>(weights[side] + (step * kVectors + vector) * kByteLanes);
        totals[side][vector] = Dot::add(totals[side][vector], sizes, hn::Xor(codes, flips));
      });
    });
  }
  unroll<2>([&](auto side) LINNET_INLINE {
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      storeAs(totals[side][vector], sums + panels[side] * kWidth + vector * kLanes);
    });
  });
}

int panelsForSplitRow(const LeftMatrix& left, int64_t rows) {
  return rows == 1 && left.segmentLength > 0 && left.segmentLength <= SplitRow::kMostDepth ? 2 : 1;
}

void multiplyByteRowByPanels(const Product& product, int64_t distance) {
  constexpr int64_t kWidth = int64_t{Dot::kPanelVectors} * kLanes;
  constexpr int64_t kMostColumns = 1024;
  const uint8_t* input = RowWalk<uint8_t>(product.left).next();
  const SplitRow row(input, paddedDepth<Dot>(product.shape->depth));
  HWY_ALIGN_MAX int32_t sums[kMostColumns];
  Product part = product;
  for (int64_t first = 0; first < product.columns; first += kMostColumns) {
    part.columns = HWY_MIN(product.columns - first, kMostColumns);
    part.epilogue.moveWithin(product.epilogue, 0, first);
    part.weights = product.weights + first / kWidth * distance;
    // Each stream is a half of the part, as one shallow panel is too short to be prefetched.
    const int64_t last = (part.columns - 1) / kWidth;
    for (int64_t panel = 0; panel <= last / 2; ++panel) {
      multiplySplitRow(row, part, distance, {panel, panel + last - last / 2}, sums);
    }
    const int32_t* bias = integerBias(part.epilogue);
    for (int64_t column = 0; bias != nullptr && column < part.columns; column += kLanes) {
      const Ints terms = loadFirstInts(bias + column, HWY_MIN(part.columns - column, kLanes));
      storeAs(hn::Add(loadAs<Ints>(sums + column), terms), sums + column);
    }
    if (needsRowSums<Dot>(*product.shape)) {
      subtractWeightZeroPoints<Dot>(part, input, 1, {sums, kMostColumns});
    }
    finishIntegerSums({sums, kMostColumns}, 1, part.columns, part.epilogue);
  }
}

#endif

template <typename AnyDot, typename Source>
constexpr ProductKernel integerKernel(const char* name, WeightFormat format, float cost) {
  return {.name = name,
          .format = format,
          .cost = cost,
          .lanes = kLanes,
          .tileRows = groupsFor<AnyDot>(AnyDot::kPanelVectors) * AnyDot::kRows,
          .panelWidth = AnyDot::kPanelVectors * kLanes,
          .packing = "integers " LINNET_BUILD_NAME,
          .panelBytes = integerPanelBytes<AnyDot>,
          .pack = packIntegers<AnyDot, Source>,
          .elementBytes = sizeof(typename AnyDot::Element)};
}

template <typename AnyDot>
constexpr ProductKernel byteKernel(const char* name) {
  ProductKernel kernel = integerKernel<AnyDot, int8_t>(name, WeightFormat::kInt8, 1.0F / 3);
  kernel.preparedRowBytes = gatheredRowBytes<AnyDot>;
  kernel.prepareRows = gatherRows<AnyDot>;
  kernel.multiply = multiplyBytes<AnyDot>;
  return kernel;
}

}  // namespace

#if HWY_TARGET == HWY_AVX2 && !defined(LINNET_HAS_VNNI)

extern constinit const ProductKernel kInt8Gemm = [] {
  ProductKernel kernel = byteKernel<Dot>("int8 gemm");
  kernel.groupSize = panelsForSplitRow;
  kernel.multiplyGroup = multiplyByteRowByPanels;
  return kernel;
}();

/// Weights that are known only in a run would have their steps sorted in each. Unless many rows
/// repay that, it is quicker to widen them to 16 bits, where nothing saturates.
extern constinit const ProductKernel kInt8AsInt16Gemm = [] {
  ProductKernel kernel = byteKernel<WideDot<int16_t>>("widened int8 gemm");
  kernel.packing = "widened integers";
  kernel.suits = [](const ProductShape& shape) {
    constexpr int64_t kRowsToRepaySorting = 256;
    return shape.weightsLie != WeightsLie::kNowhere && shape.rows <= kRowsToRepaySorting;
  };
  return kernel;
}();

#else

extern constinit const ProductKernel kInt8Gemm = byteKernel<Dot>("int8 gemm");
extern constinit const ProductKernel kInt8AsInt16Gemm{};

#endif

#if defined(LINNET_HAS_WIDE_DOT)

/// It stores the bare sums, in whole vectors. Its rows are evenly spaced, and its parts of the
/// depth are whole steps.
extern constinit const ProductKernel kInt16Gemm = [] {
  using ShortDot = WideDot<int16_t>;
  ProductKernel kernel = integerKernel<ShortDot, int16_t>("int16 gemm", WeightFormat::kInt16, 0.5F);
  kernel.multiply = [](const Product& product) {
    static constexpr int32_t kZeros[ShortDot::kPanelVectors * kLanes] = {};
    IntegerTiles<ShortDot> tiles = tilesOf<ShortDot>(product, kZeros);
    tiles.sums = {static_cast<int32_t*>(product.epilogue.output), product.epilogue.outputStride};
    multiplyInIntegerTiles(tiles, product.width / kLanes);
  };
  return kernel;
}();

#else

extern constinit const ProductKernel kInt16Gemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
