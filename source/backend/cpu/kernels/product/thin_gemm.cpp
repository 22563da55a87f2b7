/// Products in which one side is thin, so that the usual tiles would be mostly padding, or packing
/// the weights would take longer than multiplying by them.
#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/product/plain_vector.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Each output is a dot product, with the vector along the depth. A panel is its columns, one after
/// another. That serves a matrix of a few columns, and a transposed one where it lies.
template <typename T>
struct DotGemm : PlainVector<T> {
  using Plain = PlainVector<T>;
  using Lanes = typename Plain::Lanes;
  using Plain::kCount;

  static constexpr int kTileRows = 4;
  static constexpr int kTileColumns = !std::is_same_v<T, float> ? 1 : kRegisters == 32 ? 4 : 3;

  /// The time that adding up an output's lanes and storing it takes, in multiply-adds.
  static constexpr int64_t kEndCost = 8;

  static bool suits(const ProductShape& shape) {
    if (shape.segmentLength == 0) {
      return false;
    }
    // Packing a transposed matrix takes about as long as 16 rows do. The other types' tiles, of one
    // column, are slower than their usual ones.
    if (shape.weightsLie == WeightsLie::kByColumns && shape.rows <= 8 * kTileColumns &&
        shape.rows * kEndCost <= shape.depth) {
      return true;
    }
    const int64_t segments = shape.depth / shape.segmentLength;
    const int64_t vectors = segments * ((shape.segmentLength - 1) / kCount + 1);
    const bool isNarrow = shape.columns < kCount;
    return isNarrow && shape.columns > 0 &&
           shape.columns * (vectors + vectors / 2 + kEndCost) < shape.depth;
  }

  static void pack(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
    Plain::copyWeights(weights, shape.depth, columns, reinterpret_cast<T*>(panel), 1, shape.depth);
  }

  /// The sums of neighbouring lanes: those of `first`, and then those of `second`.
  template <int... kLane>
  HWY_INLINE static Lanes addPairs(Lanes first, Lanes second,
                                   std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(first, second, (2 * kLane)...) +
           __builtin_shufflevector(first, second, (2 * kLane + 1)...);
  }

  /// Writes the total of each vector. All are added in one order, wherever they stand in the tile.
  template <int kParts = kCount, int kVectors>
  HWY_INLINE static void addLanes(const Lanes (&vectors)[kVectors], T* totals) {
    if constexpr (kParts == 1) {
      __builtin_memcpy(totals, vectors, sizeof(vectors));
    } else {
      Lanes halved[(kVectors + 1) / 2];
      unroll<(kVectors + 1) / 2>([&](auto pair) LINNET_INLINE {
        halved[pair] = addPairs(vectors[2 * pair], vectors[HWY_MIN(2 * pair + 1, kVectors - 1)],
                                std::make_integer_sequence<int, kCount>());
      });
      addLanes<kParts / 2>(halved, totals);
    }
  }

  /// Writes the sums by columns, kRows to each.
  template <int kRows, int kColumns>
  static void multiplyTile(const LeftMatrix& left, const T* const* rows, const T* weights,
                           int64_t columnStride, T* totals) {
    Lanes sums[kColumns * kRows] = {};
    const auto addStep = [&](int64_t start, int64_t step, auto... count) LINNET_INLINE {
      Lanes factors[kColumns];
      unroll<kColumns>([&](auto column) LINNET_INLINE {
        factors[column] = Plain::read(weights, column * columnStride + step, count...);
      });
      unroll<kRows>([&](auto row) LINNET_INLINE {
        const Lanes input = Plain::read(rows[row], start + step, count...);
        unroll<kColumns>([&](auto column) LINNET_INLINE {
          Lanes& sum = sums[column * kRows + row];
          sum = Plain::mulAdd(input, factors[column], sum);
        });
      });
    };
    const int64_t length = left.segmentLength;
    for (int64_t segment = 0; segment < left.segmentCount; ++segment, weights += length) {
      const int64_t start = segmentOffset(left, segment);
      int64_t step = 0;
      for (; step + kCount <= length; step += kCount) {
        addStep(start, step);
      }
      if (step < length) {
        addStep(start, step, length - step);
      }
    }
    addLanes(sums, totals);
  }

  /// For one row and one column. Several sums take turns, as each would wait for its last step.
  HWY_INLINE static T multiplyPair(const T* inputs, const T* weights, int64_t length) {
    constexpr int64_t kSums = 4;
    Lanes sums[kSums] = {};
    int64_t step = 0;
    for (; step + kSums * kCount <= length; step += kSums * kCount) {
      unroll<kSums>([&](auto turn) LINNET_INLINE {
        const int64_t index = step + turn * kCount;
        sums[turn] =
            Plain::mulAdd(Plain::read(inputs, index), Plain::read(weights, index), sums[turn]);
      });
    }
    Lanes sum[] = {(sums[0] + sums[1]) + (sums[2] + sums[3])};
    for (; step < length; step += kCount) {
      const int64_t count = length - step;
      sum[0] = Plain::mulAdd(Plain::read(inputs, step, count), Plain::read(weights, step, count),
                             sum[0]);
    }
    T totals[kCount];
    addLanes(sum, totals);
    return totals[0];
  }

  template <int kColumns = kTileColumns>
  HWY_INLINE static auto tileFor(bool oneRow, int64_t columns) {
    if constexpr (kColumns > 1) {
      if (columns < kColumns) {
        return tileFor<kColumns - 1>(oneRow, columns);
      }
    }
    return oneRow ? multiplyTile<1, kColumns> : multiplyTile<kTileRows, kColumns>;
  }

  static void multiply(const Product& product) {
    const ProductShape& shape = *product.shape;
    const T* weights = reinterpret_cast<const T*>(product.weights) + product.firstStep;
    const int64_t columnStride =
        shape.weightsLie == WeightsLie::kByColumns ? shape.weightStride : shape.depth;
    // One row takes long columns singly, so that they are read as one stream.
    constexpr int64_t kLongColumn = 512;
    // Constant weights keep to one order of sums, so that a row has the same bits in any batch.
    if (product.rows == 1 && shape.rows == 1 &&
        (shape.columns == 1 || shape.depth >= kLongColumn) &&
        shape.weightsLie != WeightsLie::kNowhere && product.left.segmentCount == 1) {
      const T* inputs = RowWalk<T>(product.left).next() + segmentOffset(product.left, 0);
      for (int64_t column = 0; column < product.columns; ++column, weights += columnStride) {
        finish(multiplyPair(inputs, weights, product.left.segmentLength), product.epilogue, 0,
               column);
      }
    } else {
      multiplyTiles(product, weights, columnStride);
    }
    if (product.epilogue.activation.kind != Activation::Kind::kNone) {
      activateRows(product.epilogue, 0, product.rows, product.columns);
    }
  }

  HWY_INLINE static void multiplyTiles(const Product& product, const T* weights,
                                       int64_t columnStride) {
    const Epilogue epilogue = product.epilogue;
    const bool oneRow = product.rows == 1;
    // A tile's rows are this far apart, so that memory is read in a few long streams.
    const int64_t apart = (product.rows + kTileRows - 1) / kTileRows;
    const T* rows[kTileRows];
    T totals[kTileRows * kTileColumns + kCount];
    for (int64_t column = 0, width = 0; column < product.columns; column += width) {
      width = HWY_MIN(product.columns - column, kTileColumns);
      const auto tile = tileFor(oneRow, width);
      RowWalk<T> walks[kTileRows] = {RowWalk<T>(product.left), RowWalk<T>(product.left, apart),
                                     RowWalk<T>(product.left, 2 * apart),
                                     RowWalk<T>(product.left, 3 * apart)};
      for (int64_t first = 0; first < apart; ++first) {
        // A low tile repeats its first row, which spares a microkernel for each height.
        unroll<kTileRows>([&](auto row) LINNET_INLINE {
          rows[row] = row == 0 || first + row * apart < product.rows ? walks[row].next() : rows[0];
        });
        tile(product.left, rows, weights + column * columnStride, columnStride, totals);
        for (int64_t index = 0; index < width; ++index) {
          const T* total = totals + index * (oneRow ? 1 : kTileRows);
          for (int64_t row = first; row < product.rows; row += apart) {
            finish(*total++, epilogue, row, column + index);
          }
        }
      }
    }
  }

  HWY_INLINE static void finish(T value, const Epilogue& epilogue, int64_t row, int64_t column) {
    if (epilogue.bias != nullptr) {
      value += static_cast<const T*>(epilogue.bias)[column];
    }
    if (epilogue.addend != nullptr) {
      value += static_cast<const T*>(epilogue.addend)[row * epilogue.addendStride + column];
    }
    static_cast<T*>(epilogue.output)[row * epilogue.outputStride + column] = value;
  }

  static constexpr ProductKernel kernel(const char* name, WeightFormat format, float cost) {
    if (kCount == 1) {
      return {};
    }
    return {.name = name,
            .format = format,
            .suits = suits,
            .cost = cost,
            .tileRows = kTileRows,
            .panelWidth = 16 * kTileColumns,
            .packing = "columns",
            .panelBytes = Plain::panelBytes,
            .pack = pack,
            .readsUnpacked = WeightsLie::kByColumns,
            .elementBytes = sizeof(T),
            .multiply = multiply};
  }
};

/// A row at a time, by a matrix that lies by rows. The sums wait in the output, which stays in the
/// first-level cache, so the matrix is read in long streams and in the order that it lies.
template <typename T>
struct RowGemm : PlainVector<T> {
  using Plain = PlainVector<T>;
  using Lanes = typename Plain::Lanes;
  using Plain::kCount;

  static constexpr int kWidth = 4096 / sizeof(T);
  static constexpr int kStreams = 4;
  static constexpr int kFewRows = 4;

  static bool suits(const ProductShape& shape) {
    if (shape.segmentLength != shape.depth || shape.depth == 0 || shape.columns == 0) {
      return false;
    }
    // With a few steps, the usual tiles would spend their time on being set up if there are few
    // rows, and on storing short pieces of them if they are long.
    constexpr int64_t kLongRow = 256;
    if (shape.depth <= kStreams && (shape.rows <= kFewRows || shape.columns >= kLongRow)) {
      return true;
    }
    // The sums of a few whole vectors are better kept in registers.
    return shape.rows == 1 && shape.weightsLie == WeightsLie::kByRows &&
           (shape.columns % kCount != 0 || shape.columns > 4 * kCount);
  }

  static void pack(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
    Plain::copyWeights(weights, shape.depth, columns, reinterpret_cast<T*>(panel), columns, 1);
  }

  /// One pass over a row's sums: output = start + products + addend. Those two may be null.
  struct Pass {
    const T* inputs;
    const T* weights;
    const T* start;
    const T* addend;
    T* output;
  };

  template <int kSteps>
  static void addSteps(const Pass& given, int64_t stride, int64_t columns) {
    const Pass pass = given;
    Lanes factors[kSteps];
    unroll<kSteps>([&](auto step)
                       LINNET_INLINE { factors[step] = Plain::repeat(pass.inputs[step]); });
    const auto addVectors = [&]<int kVectors>(int64_t column, auto... count) LINNET_INLINE {
      Lanes sums[kVectors] = {};
      const auto forEach = [&](const auto& body) LINNET_INLINE {
        unroll<kVectors>([&](auto at) LINNET_INLINE { body(sums[at], column + at * kCount); });
      };
      if (pass.start != nullptr) {
        forEach([&](Lanes& sum, int64_t at)
                    LINNET_INLINE { sum = Plain::read(pass.start, at, count...); });
      }
      unroll<kSteps>([&](auto step) LINNET_INLINE {
        forEach([&](Lanes& sum, int64_t at) LINNET_INLINE {
          sum = Plain::mulAdd(factors[step],
                              Plain::read(pass.weights, step * stride + at, count...), sum);
        });
      });
      if (pass.addend != nullptr) {
        forEach([&](Lanes& sum, int64_t at)
                    LINNET_INLINE { sum += Plain::read(pass.addend, at, count...); });
      }
      forEach([&](Lanes& sum, int64_t at)
                  LINNET_INLINE { Plain::write(sum, pass.output, at, count...); });
    };
    // With a step or two, the branches would take as long as the arithmetic of one vector.
    constexpr int kTogether = std::is_same_v<T, float> && kSteps <= 2 ? 4 : 1;
    int64_t column = 0;
    for (; column + kTogether * kCount <= columns; column += kTogether * kCount) {
      addVectors.template operator()<kTogether>(column);
    }
    for (; column < columns; column += kCount) {
      addVectors.template operator()<1>(column, columns - column);
    }
  }

  static void multiply(const Product& product) {
    // Floats take any few steps in one pass. The other types spare the code.
    constexpr bool kHasAll = std::is_same_v<T, float>;
    static constexpr decltype(&addSteps<1>) kPasses[] = {addSteps<1>, addSteps < kHasAll ? 2 : 1 >,
                                                         addSteps < kHasAll ? 3 : 1 >, addSteps<4>};
    const Epilogue& epilogue = product.epilogue;
    const int64_t depth = product.left.segmentLength;
    const int64_t stride = product.width;
    RowWalk<T> walk(product.left);
    for (int64_t row = 0; row < product.rows; ++row) {
      const auto* addend = static_cast<const T*>(epilogue.addend);
      Pass pass{walk.next() + segmentOffset(product.left, 0),
                reinterpret_cast<const T*>(product.weights) + product.firstStep * stride,
                static_cast<const T*>(epilogue.bias),
                addend != nullptr ? addend + row * epilogue.addendStride : nullptr,
                static_cast<T*>(epilogue.output) + row * epilogue.outputStride};
      for (int64_t left = depth; left > 0;) {
        const int64_t steps = left >= kStreams ? kStreams : kHasAll ? left : 1;
        kPasses[steps - 1](pass, stride, product.columns);
        pass = {pass.inputs + steps, pass.weights + steps * stride, pass.output, nullptr,
                pass.output};
        left -= steps;
      }
      if (epilogue.activation.kind != Activation::Kind::kNone) {
        activateRows(epilogue, row, 1, product.columns);
      }
    }
  }

  static constexpr ProductKernel kernel(const char* name, WeightFormat format, float cost) {
    if (kCount == 1) {
      return {};
    }
    return {.name = name,
            .format = format,
            .suits = suits,
            .cost = cost,
            .tileRows = kFewRows,
            .panelWidth = kWidth,
            .packing = "rows",
            .panelBytes = Plain::panelBytes,
            .pack = pack,
            .readsUnpacked = WeightsLie::kByRows,
            .elementBytes = sizeof(T),
            .multiply = multiply};
  }
};

}  // namespace

extern constinit const ProductKernel kFloatDots =
    DotGemm<float>::kernel("dot products", WeightFormat::kFloat32, 2);
extern constinit const ProductKernel kFloat64Dots =
    DotGemm<double>::kernel("float64 dot products", WeightFormat::kFloat64, 4);
extern constinit const ProductKernel kInt32Dots =
    DotGemm<uint32_t>::kernel("int32 dot products", WeightFormat::kInt32, 4);
extern constinit const ProductKernel kInt64Dots =
    DotGemm<uint64_t>::kernel("int64 dot products", WeightFormat::kInt64, 16);

extern constinit const ProductKernel kFloatGemv =
    RowGemm<float>::kernel("gemv", WeightFormat::kFloat32, 2);
extern constinit const ProductKernel kFloat64Gemv =
    RowGemm<double>::kernel("float64 gemv", WeightFormat::kFloat64, 4);
extern constinit const ProductKernel kInt32Gemv =
    RowGemm<uint32_t>::kernel("int32 gemv", WeightFormat::kInt32, 4);
extern constinit const ProductKernel kInt64Gemv =
    RowGemm<uint64_t>::kernel("int64 gemv", WeightFormat::kInt64, 16);

}  // namespace linnet::kernels::LINNET_BUILD
