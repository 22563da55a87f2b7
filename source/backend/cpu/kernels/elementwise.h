/// Kernels whose every result depends on one position of their inputs. An output may be an input
/// of the same layout, and a value gets the same bits wherever in a call it lies.
#pragma once

#include <linnet/data_type.h>

#include <cstdint>

#include "base/activation.h"

namespace linnet::kernels {

/// A function of one float that is not an Activation.
struct UnaryFunction {
  enum class Kind : uint8_t {
    kAbs,
    kNegate,
    kFloor,
    kCeil,
    kRound,  ///< Ties go to even.
    kSign,   ///< Zeros and NaN stay as they are.
    kSqrt,
    kExp,
    kExpm1,
    kLog,
    kSin,
    kCos,    ///< The last that has a kernel for doubles.
    kPower,  ///< x^alpha, for a small multiple of 0.5 other than 0.
    kLog1p,
    kTan,
    kAsin,
    kAcos,
    kAtan,
    kSinh,
    kCosh,
    kAsinh,
    kAcosh,
    kAtanh,
    kErf,
    kSoftsign,
    kSoftplus,
    kMish,
    kElu,  ///< x < 0 ? alpha * (exp(x / beta) - 1) : gamma * x
  };

  Kind kind = Kind::kAbs;
  float alpha = 0;
  float beta = 0;
  float gamma = 0;
};

/// Each takes float32, float64 and every integer type, unless it says otherwise. Integers wrap
/// round, and give 0 for a divisor of 0.
enum class BinaryFunction : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kMinimum,    ///< NaN if either is.
  kMaximum,    ///< NaN if either is.
  kPRelu,      ///< left < 0 ? left * right : left, for floats.
  kThreshold,  ///< left > right ? left : 0, for floats.

  // For floats, int32, int64 and uint64.
  kDivide,     ///< Integers are truncated.
  kRemainder,  ///< With the sign of the dividend.
  kModulo,     ///< With the sign of the divisor.

  // On the bits of any type.
  kAnd,
  kOr,
  kXor,

  // For integers of 32 and 64 bits. A distance that is negative or too long shifts every bit out.
  kShiftLeft,
  kShiftRight,  ///< Keeps the sign.

  // These give bools.
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
};

/// A rectangle of results, and where their inputs lie. Strides count elements.
struct ElementBlock {
  static constexpr int kMostInputs = 3;

  struct Input {
    const void* data = nullptr;
    int64_t rowStride = 0;
    int64_t step = 1;  ///< 0 if one element stands for its whole row, else 1.
  };

  Input inputs[kMostInputs];
  void* output = nullptr;
  int64_t outputStride = 0;
  int64_t rows = 0;
  int64_t columns = 0;

  /// Of the inputs and the output, unless the kernel says otherwise. Bools count as uint8.
  DataType type = DataType::kFloat32;
};

struct ElementwiseKernels {
  void (*activate)(const float* input, float* output, int64_t count, const Activation& activation);
  void (*unary)(const float* input, float* output, int64_t count, const UnaryFunction& function);

  /// On float64, for the functions up to kCos.
  void (*unaryOfDoubles)(const ElementBlock& block, UnaryFunction::Kind function);

  /// For signed integers. The lowest stays as it is.
  void (*absolute)(const ElementBlock& block);

  /// UnaryFunction::Kind::kSign, for float16 and bfloat16.
  void (*signOfHalves)(const ElementBlock& block);

  void (*binary)(const ElementBlock& block, BinaryFunction function);

  /// A float32 to the power of a float64, with the special values of C's pow.
  void (*power)(const ElementBlock& block);

  /// input 0 ? input 1 : input 2. The first is a bool.
  void (*select)(const ElementBlock& block);

  /// min(max(input 0, input 1), input 2). NaN stays NaN, and as a bound it has no effect.
  void (*clamp)(const ElementBlock& block);

  /// Floats saturate and give 0 for NaN, and integers wrap round. It takes only these pairs:
  ///   - float32 to or from any other float type
  ///   - float32 or float64 to any integer but uint32, except for float32 to uint64
  ///   - uint8, int32, int64 or uint64 to float32 or float64, and int8 to float32
  ///   - uint8, int32 and int64 to one another
  ///   - int8, int16 or uint16 to int32, int32 to uint16, and uint32 to int64
  void (*convert)(const ElementBlock& block, DataType target);

  /// round(input 0 / input 1) + input 2, saturated, and the lowest level for NaN. The first two are
  /// float32, and the block's type is an integer of 8 or 16 bits.
  void (*quantize)(const ElementBlock& block);

  /// (input 0 - input 2) * input 1. The second and the output are float32, and the block's type is
  /// int8, uint8 or int32.
  void (*dequantize)(const ElementBlock& block);

  /// One step of an LSTM with the usual functions. `gates` holds the sums for the input, output,
  /// forget and cell gates, `size` of each.
  void (*stepLstm)(const float* gates, float* cell, float* hidden, int64_t size);
};

}  // namespace linnet::kernels
