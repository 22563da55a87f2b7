/// Products of the types that models seldom multiply: float64, and 32-bit and 64-bit integers.
/// Operands and sums have one type, so one microkernel serves all.
#include "backend/cpu/kernels/product/float_tiles.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Integers are unsigned, so that their sums wrap.
template <typename T, int kMostVectors, int kCount = HWY_MAX(sizeof(Vector) / sizeof(T), 1)>
struct PlainGemm {
  static constexpr int kTallTile = tileRowsFor(kPanelVectors);

  using Lanes = typename CompilerVector<T, kCount>::Type;

  HWY_INLINE static Lanes mulAdd(T left, Lanes right, Lanes sum) {
    if constexpr (std::is_same_v<T, double> && kCount > 1) {
      using Doubles = hn::Vec<hn::ScalableTag<T>>;
      return hn::MulAdd(hn::Set(hn::ScalableTag<T>(), left), Doubles{right}, Doubles{sum}).raw;
    } else {
      return left * right + sum;
    }
  }

  /// Reads `count` elements, if that is fewer than a vector's. The other lanes are zero.
  HWY_INLINE static Lanes read(const void* source, int64_t index, int64_t count = kCount) {
    Lanes lanes{};
    if (count >= kCount) {
      __builtin_memcpy(&lanes, static_cast<const T*>(source) + index, sizeof(lanes));
    } else {
      __builtin_memcpy(&lanes, static_cast<const T*>(source) + index, count * sizeof(T));
    }
    return lanes;
  }

  static int64_t panelBytes(const ProductShape& shape, int64_t width) {
    return shape.depth * width * int64_t{sizeof(T)};
  }

  static void pack(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
    const StridedMatrix values = weights.values;
    const int64_t width = wholeSteps(columns, kCount);
    const int64_t channels = shape.depth / weights.taps;
    for (int64_t step = 0; step < shape.depth; ++step, panel += width * sizeof(T)) {
      const int64_t stored =
          weights.taps == 1 ? step : step % channels * weights.taps + step / channels;
      const auto* source = static_cast<const std::byte*>(values.data) +
                           (values.offset + stored * values.depthStride) * sizeof(T);
      __builtin_memset(panel + (width - kCount) * sizeof(T), 0, sizeof(Lanes));
      int64_t column = 0;
      for (; values.columnStride == 1 && column + kCount <= columns; column += kCount) {
        __builtin_memcpy(panel + column * sizeof(T), source + column * sizeof(T), sizeof(Lanes));
      }
      for (; column < columns; ++column) {
        __builtin_memcpy(panel + column * sizeof(T),
                         source + column * values.columnStride * sizeof(T), sizeof(T));
      }
    }
  }

  /// Writes the sums densely, with rows of kMostVectors vectors.
  template <int kRows, int kVectors>
  static void multiplyTile(const Product& product, const T* const* rows, Lanes* target) {
    const LeftMatrix& left = product.left;
    const T* weights =
        reinterpret_cast<const T*>(product.weights) + product.firstStep * product.width;
    const int64_t width = product.width;
    Lanes sums[kRows][kVectors] = {};
    for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
      const int64_t begin = segmentOffset(left, segment);
      for (int64_t step = begin; step < begin + left.segmentLength; ++step) {
        unroll<kRows * kVectors>([&](auto index) LINNET_INLINE {
          Lanes& sum = sums[index / kVectors][index % kVectors];
          sum = mulAdd(rows[index / kVectors][step], read(weights, index % kVectors * kCount), sum);
        });
        weights += width;
      }
    }
    unroll<kRows * kVectors>([&](auto index) LINNET_INLINE {
      target[index / kVectors * kMostVectors + index % kVectors] =
          sums[index / kVectors][index % kVectors];
    });
  }

  static void finishRow(const Lanes* sums, const Epilogue& epilogue, int64_t row, int64_t columns) {
    T* output = static_cast<T*>(epilogue.output) + row * epilogue.outputStride;
    for (int64_t column = 0; column < columns; column += kCount, ++sums) {
      const int64_t count = columns - column;
      Lanes value = *sums;
      if (epilogue.bias != nullptr) {
        value += read(epilogue.bias, column, count);
      }
      if (epilogue.addend != nullptr) {
        value += read(epilogue.addend, row * epilogue.addendStride + column, count);
      }
      if (count >= kCount) {
        __builtin_memcpy(output + column, &value, sizeof(value));
      } else {
        __builtin_memcpy(output + column, &value, count * sizeof(T));
      }
    }
  }

  template <int kVectors = kMostVectors>
  static void multiply(const Product& product) {
    if constexpr (kVectors > 1) {
      if (product.columns <= int64_t{kVectors - 1} * kCount) {
        multiply<kVectors - 1>(product);
        return;
      }
    }
    RowWalk<T> walk(product.left);
    const T* rows[kMostTileRows];
    Lanes sums[kTallTile][kMostVectors];
    for (int64_t first = 0, height = 0; first < product.rows; first += height) {
      height = HWY_MIN(product.rows - first, kTallTile);
      walk.take(height, rows);
      // A tile of a few rows repeats its last, which spares a microkernel for each height.
      for (int64_t row = height; row < kTallTile; ++row) {
        rows[row] = rows[height - 1];
      }
      (height == 1 ? multiplyTile<1, kVectors> : multiplyTile<kTallTile, kVectors>)(product, rows,
                                                                                    sums[0]);
      for (int64_t row = 0; row < height; ++row) {
        finishRow(sums[row], product.epilogue, first + row, product.columns);
      }
    }
  }

  static constexpr ProductKernel kernel(const char* name, WeightFormat format, float cost) {
    return {.name = name,
            .format = format,
            .cost = cost,
            .lanes = kCount,
            .tileRows = kTallTile,
            .panelWidth = kMostVectors * kCount,
            .packing = "plain " LINNET_BUILD_NAME,
            .panelBytes = panelBytes,
            .pack = pack,
            .readsUnpacked = true,
            .elementBytes = sizeof(T),
            .splitsDepth = true,
            .multiply = multiply<>};
  }
};

/// A single column would be padded to many times its size.
template <typename T>
constexpr ProductKernel columnKernel(const char* name, WeightFormat format) {
  ProductKernel kernel = PlainGemm<T, 1, 1>::kernel(name, format, 16);
  kernel.suits = [](const ProductShape& shape) { return shape.oneColumn; };
  return kernel;
}

}  // namespace

extern constinit const ProductKernel kFloat64Gemv =
    columnKernel<double>("float64 gemv", WeightFormat::kFloat64);
extern constinit const ProductKernel kInt32Gemv =
    columnKernel<uint32_t>("int32 gemv", WeightFormat::kInt32);
extern constinit const ProductKernel kInt64Gemv =
    columnKernel<uint64_t>("int64 gemv", WeightFormat::kInt64);
extern constinit const ProductKernel kFloat64Gemm =
    PlainGemm<double, kPanelVectors>::kernel("float64 gemm", WeightFormat::kFloat64, 2);
extern constinit const ProductKernel kInt32Gemm =
    PlainGemm<uint32_t, 1>::kernel("int32 gemm", WeightFormat::kInt32, 4);
extern constinit const ProductKernel kInt64Gemm =
    PlainGemm<uint64_t, 1>::kernel("int64 gemm", WeightFormat::kInt64, 16);

}  // namespace linnet::kernels::LINNET_BUILD
