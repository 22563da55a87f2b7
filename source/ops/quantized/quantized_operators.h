/// The internal operators that quantised graphs become. Their activations are always uint8.
///
/// A `range` attribute holds a zero point and the least and greatest byte of the output.
#pragma once

#include <string_view>

#include "ops/conv/linear_operators.h"

namespace linnet {

/// Between float32 and uint8, with the attributes `scale` and `zero_point`.
inline constexpr std::string_view kQuantizeBytes = "QuantizeBytes";
inline constexpr std::string_view kDequantizeBytes = "DequantizeBytes";

/// QuantizeBytes from [N, C, ...] to [N, ..., kPixelChannels], padded with the zero point.
inline constexpr std::string_view kQuantizePlanes = "QuantizePlanes";
inline constexpr int64_t kPixelChannels = 4;

/// DynamicQuantizeLinear.
inline constexpr std::string_view kDynamicQuantizeBytes = "DynamicQuantizeBytes";

/// Between int8 and the uint8 that is 128 more.
inline constexpr std::string_view kFlipSign = "FlipSign";

/// Maps each byte through the 256 of the attribute `table`.
inline constexpr std::string_view kByteLookup = "ByteLookup";

/// Add and Mul of (input - zero point) * factor, with `zero_points`, `factors` and a `range`.
inline constexpr std::string_view kQuantizedAdd = "QuantizedAdd";
inline constexpr std::string_view kQuantizedMul = "QuantizedMul";

/// Pools over [N, ..., C] with one or two spatial axes and ONNX's attributes. An average also has
/// the input's `zero_point`, a `factor` and a `range`. Without a `kernel_shape` it is global.
inline constexpr std::string_view kQuantizedMaxPool = "QuantizedMaxPool";
inline constexpr std::string_view kQuantizedAveragePool = "QuantizedAveragePool";

/// ChannelsLastConv with one or two spatial axes, and FusedMatMul, on exact sums of bytes. They
/// have the inputs of ProductInput and QuantizedInput. A float32 input is first quantised as
/// DynamicQuantizeLinear would, which gives it its scale and zero point.
///
/// By `output_type`, the result is:
/// - int32: sum + bias;
/// - float32: activation(sum * (scale * input scale) + bias + addend);
/// - uint8: (sum + bias) * scale, as a byte of `range`. An addend then joins it as in a
/// QuantizedAdd
///   with `zero_points`, `factors` and `sum_range`.
///
/// A convolution marked `depthwise` gives uint8, has no addend, and has only constants but its
/// input.
inline constexpr std::string_view kQuantizedConv = "QuantizedConv";
inline constexpr std::string_view kQuantizedMatMul = "QuantizedMatMul";

/// All are optional. The weights' zero points are a constant int32 for each channel of the output,
/// and for uint8 weights are 128 less than they really are. The others are single values.
enum QuantizedInput { kWeightZeroPoints = kProductAddend + 1, kInputZeroPoint, kInputScale };

/// FusedMatMul by a constant matrix of `bits`-bit integers, `depth` by `columns`, that has a scale
/// and perhaps a zero point for each `block_size` steps of depth. `weight_strides`, `scale_strides`
/// and `zero_point_strides` give the elements from one step or block to the next, and from one
/// column to the next. A missing zero point is the middle of the range. With `quantize_input`, the
/// product may round each block of the input to 8 bits.
inline constexpr std::string_view kBlockMatMul = "BlockMatMul";

enum BlockInput { kBlockScales = kProductAddend + 1, kBlockZeroPoints };

inline constexpr std::string_view kMatMulNBits = "com.microsoft.MatMulNBits";

enum NBitsInput { kNBitsWeights = 1, kNBitsScales, kNBitsZeroPoints, kNBitsGroups, kNBitsBias };

/// The attributes of a MatMulNBits, checked.
struct NBitsLayout {
  explicit NBitsLayout(const Attributes& attributes);

  int64_t depth;
  int64_t columns;
  int64_t bits;
  int64_t blockSize;
  int64_t blocks = 0;

  // For each column.
  int64_t weightBytes = 0;
  int64_t zeroPointBytes = 0;
};

/// Whether the operator is one of ONNX Runtime's whose lowering is a float operator between
/// DequantizeLinear and QuantizeLinear.
bool lowersToQdq(std::string_view op);

}  // namespace linnet
