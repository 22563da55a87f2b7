/// Matrix products in every number format. Each way to multiply is one ProductKernel, and the
/// driver in backend/cpu/product knows nothing else about it.
///
/// The left matrix has `rows` by `depth` elements and the right one, the weights, `depth` by
/// `columns`. A kernel packs the weights into panels of some columns each, in a form of its own.
/// The bits of an output never depend on which other rows and columns are computed with it, so
/// threads may divide a product as they like.
#pragma once

#include <linnet/data_type.h>

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/quantized.h"
#include "base/activation.h"

namespace linnet::kernels {

/// How packed weights are stored, which also decides the type of the left matrix.
enum class WeightFormat : uint8_t {
  kFloat32,
  kFloat16,      ///< By float32 rows. Each column is scaled, so no weight is out of range.
  kBFloat16,     ///< By float32 rows.
  kInt4Blocks,   ///< By float32 rows, with a scale and a zero point for each block of the depth.
  kInt8Blocks,   ///< The same.
  kCodedBlocks,  ///< By float32 rows that are rounded to bytes. A BlockCoding says the rest.
  kFloat64,
  kInt8,   ///< By uint8 rows. The sums are exact, and wrap at 32 bits.
  kInt16,  ///< By int16 rows, likewise.
  kInt32,  ///< Signed or not: the sums wrap, and so have the same bits.
  kInt64,
};

/// What the blocks of kCodedBlocks hold. coded_panels.h explains it.
struct BlockCoding {
  enum class Scaling : uint8_t {
    kHalf,
    kHalfAndLeast,
    kFloat,
    kFloatAndZero,
    kNested,
    kNestedHalves
  };

  uint8_t bits = 4;  ///< 4, 5 or 8, or 6 with kNestedHalves.
  Scaling scaling = Scaling::kFloat;
};

/// How weights that are known only in a run lie, if a kernel might read them without packing.
enum class WeightsLie : uint8_t {
  kNowhere,
  kByRows,     ///< The columns of each step lie together.
  kByColumns,  ///< The steps of each column do.
};

/// All that the choice of a kernel, and the form of its operands, may depend on.
struct ProductShape {
  WeightFormat format = WeightFormat::kFloat32;
  int64_t rows = 0;
  int64_t depth = 0;

  int64_t segmentLength = depth;  ///< As in LeftMatrix.
  bool evenRows = true;           ///< Whether the rows are evenly spaced.

  /// With those of any siblings, or 0 for a kernel that is good at any number.
  int64_t columns = 0;
  WeightsLie weightsLie = WeightsLie::kNowhere;
  int64_t weightStride = 0;  ///< From one of those rows or columns to the next.

  /// Whether float32 rows may be rounded to about the precision of narrow weights.
  bool mayRoundRows = false;
  bool hasWeightZeroPoints = false;  ///< As in Epilogue.
  bool hasUnsignedWeights = false;

  /// Of a block format: a multiple of 8, up to 128. That of coded blocks is a multiple of 32, and
  /// divides the depth.
  int64_t blockSize = 0;
  BlockCoding coding{};
};

/// The left matrix, where it lies. Strides and offsets count elements.
///
/// A plain matrix sets only the first three fields. The others let a convolution read its patches
/// with no im2col copy: a row is an output pixel, rows are grouped into the lines of the image, and
/// a row's depth is made of separate segments, such as one for each line of the window.
struct LeftMatrix {
  const void* data = nullptr;
  int64_t rowStride = 0;
  int64_t segmentLength = 0;

  int64_t segmentCount = 1;
  const int64_t* segmentOffsets = nullptr;  ///< From the start of a row. Null for one segment at 0.

  int64_t rowsPerLine = INT64_MAX;
  int64_t lineStride = 0;
  int64_t firstRow = 0;  ///< The row, counted from `data`, that gives the first output.

  int32_t zeroPoint = 0;  ///< Of uint8 rows.
};

/// A matrix of depth by columns, at any alignment. The offset and the strides count elements.
struct StridedMatrix {
  const void* data = nullptr;
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  int64_t depthStride = 0;
  int64_t columnStride = 0;
};

/// The right matrix before packing.
struct Weights {
  /// Floats need one stride of 1. For kInt8, uint8 values are packed as 128 less.
  StridedMatrix values{};

  /// Says that the depth is stored [channel][tap], as a convolution's is. It is packed
  /// [tap][channel], which is how channels-last pixels lie.
  int64_t taps = 1;

  /// A factor for each column, or null. Formats with float sums pack it into the weights.
  const float* scales = nullptr;

  /// Those of the epilogue, if the weights are known only in a run. A kernel applies either.
  const int32_t* zeroPoints = nullptr;

  /// For a block format, with a row for each `blockLength` steps of depth. That is a multiple of
  /// the packed block size, or the whole depth. A missing zero point is the middle of the range.
  StridedMatrix blockScales{};
  StridedMatrix blockZeroPoints{};
  int64_t blockLength = 0;
};

/// How exact sums become uint8.
struct Requantization {
  ByteRange range{};

  /// An addend joins the result once that is a byte, exactly as a quantised Add would: each less
  /// its zero point and times its factor, and then brought into `sumRange`.
  int32_t addendZeroPoint = 0;
  float addendFactor = 1;
  float resultFactor = 1;
  ByteRange sumRange{};
};

/// What is done to the sums, and where they go. Any pointer but `output` may be null.
///
/// | Sums    | `type`  | Output                                                  |
/// |---------|---------|---------------------------------------------------------|
/// | float32 | float32 | activation(sum + bias + addend)                         |
/// | int32   | float32 | activation(sum * (scale * inputScale) + bias + addend)  |
/// | int32   | uint8   | (sum + bias) * scale, requantised, and then the addend  |
/// | any     | theirs  | sum + bias                                              |
struct Epilogue {
  void* output = nullptr;
  int64_t outputStride = 0;

  const void* bias = nullptr;    ///< One for each column: of `type`, but int32 for uint8.
  const void* addend = nullptr;  ///< A matrix of `type`. It may be the output itself.
  int64_t addendStride = 0;
  Activation activation{};
  DataType type = DataType::kFloat32;

  // For kInt8 weights. The first two have an entry for each column.
  const float* scales = nullptr;
  const int32_t* weightZeroPoints = nullptr;
  const Requantization* requantization = nullptr;
  float inputScale = 1;

  // Kernels call these too, so they are always inlined.

  [[gnu::always_inline]] int64_t storedBytes() const {
    using enum DataType;
    return type == kFloat32 || type == kInt32 || type == kUInt32 ? 4 : type == kUInt8 ? 1 : 8;
  }

  /// Points this copy of `whole`, or `whole` itself, at one of its rows and columns.
  [[gnu::always_inline]] void moveWithin(const Epilogue& whole, int64_t row, int64_t column) {
    const int64_t bytes = storedBytes();
    output = static_cast<std::byte*>(whole.output) + (row * whole.outputStride + column) * bytes;
    bias = moved(whole.bias, column * (bytes == 8 ? 8 : 4));
    addend = moved(whole.addend, (row * whole.addendStride + column) * bytes);
    scales = whole.scales != nullptr ? whole.scales + column : nullptr;
    weightZeroPoints =
        whole.weightZeroPoints != nullptr ? whole.weightZeroPoints + column : nullptr;
  }

  [[gnu::always_inline]] static const void* moved(const void* start, int64_t bytes) {
    return start != nullptr ? static_cast<const std::byte*>(start) + bytes : nullptr;
  }
};

/// Memory to fetch into the second-level cache while a product runs. It need not be readable.
struct Prefetch {
  const std::byte* start = nullptr;
  int64_t bytes = 0;
};

/// A kernel multiplies some rows by one panel. The driver is given a product by a whole matrix,
/// with only `left`, `rows`, `weights` and `epilogue`, and fills in the rest for each panel.
struct Product {
  /// For a kernel, these are prepared rows if it asks for them. They cover the steps of depth from
  /// `firstStep`, which may be fewer than the panel has.
  LeftMatrix left{};
  int64_t rows = 0;
  int64_t firstStep = 0;

  const ProductShape* shape = nullptr;
  const std::byte* weights = nullptr;
  int64_t columns = 0;
  int64_t width = 0;  ///< The panel's columns with their padding.

  Epilogue epilogue{};
  Prefetch prefetch{};
  std::byte* workspace = nullptr;
};

/// A build that lacks the instructions for a kernel leaves it empty.
struct ProductKernel {
  const char* name = nullptr;  ///< As a profile shows it.
  WeightFormat format = WeightFormat::kFloat32;

  /// Null if it suits every product of its format.
  bool (*suits)(const ProductShape& shape) = nullptr;

  /// The time of a multiply-add, where float32's is 1. It decides when threads are worth waking.
  float cost = 1;

  // The tile: what the innermost loop keeps in registers. Any number of rows works.

  int lanes = 1;  ///< A panel is padded to a multiple of this many columns.
  int tileRows = 1;
  int panelWidth = 1;            ///< The columns of the fastest tile.
  int widestPanel = panelWidth;  ///< For a matrix that would otherwise need a second, narrow panel.

  // The right matrix.

  /// Names the packed form. Kernels that agree in this and in `lanes` share their weights.
  const char* packing = nullptr;
  int64_t (*panelBytes)(const ProductShape& shape, int64_t width) = nullptr;

  /// Writes every byte of a panel. Null if the kernel suits only weights that it reads unpacked.
  void (*pack)(const Weights& weights, const ProductShape& shape, int64_t columns,
               std::byte* panel) = nullptr;

  /// Gives some steps of a panel back as float32, [step][width]. Null where nothing needs that.
  void (*unpack)(const std::byte* panel, const ProductShape& shape, int64_t width,
                 int64_t firstStep, int64_t steps, float* target) = nullptr;

  /// If a panel is just the plain rows or columns of the weights, a matrix that lies that way can
  /// stand for its panels. Rows then have their stride as their width, and must be whole `lanes`.
  WeightsLie readsUnpacked = WeightsLie::kNowhere;

  // The left matrix.

  /// Of the rows that `multiply` reads.
  int elementBytes = 1;

  /// The size of a row once it is gathered, narrowed or rounded, as a multiple of `elementBytes`.
  /// It is 0, or the function is null, if rows are read where they lie.
  int64_t (*preparedRowBytes)(const ProductShape& shape) = nullptr;
  void (*prepareRows)(const LeftMatrix& left, int64_t rows, const ProductShape& shape,
                      std::byte* target) = nullptr;

  // The product.

  /// Whether a deep product may be computed in parts, each adding to the output of the one before.
  bool splitsDepth = false;

  /// For a kernel that expands its panel at each call: the room that it needs for so many steps.
  int64_t (*workspaceBytes)(const ProductShape& shape, int64_t steps) = nullptr;

  /// If that is cheap, the rows that repay it. Threads may then take rows, and each expand it.
  int rowsPerExpansion = 0;

  void (*multiply)(const Product& product) = nullptr;

  /// Some left matrices are faster by several panels at once. This says how many they need at
  /// least, or 1. It may look at the data, as the bits of the result are the same either way.
  int (*groupSize)(const LeftMatrix& left, int64_t rows) = nullptr;

  /// Multiplies by that many panels or more, all of `panelWidth`, which lie `distance` bytes apart.
  void (*multiplyGroup)(const Product& product, int64_t distance) = nullptr;
};

}  // namespace linnet::kernels
