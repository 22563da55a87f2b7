/// Kernels whose every result depends on one position of their inputs. An output may be an input
/// of the same layout, and a value gets the same bits wherever in a call it lies.
#pragma once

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
    kSqrt,
    kPower,  ///< x^alpha, for a small multiple of 0.5 other than 0.
    kExp,
    kLog,
    kSin,
    kCos,
    kErf,
    kSoftplus,
    kMish,
    kElu,  ///< x < 0 ? alpha * (exp(x / beta) - 1) : gamma * x
  };

  Kind kind = Kind::kAbs;
  float alpha = 0;
  float beta = 0;
  float gamma = 0;
};

enum class BinaryFunction : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMinimum,  ///< NaN if either is.
  kMaximum,  ///< NaN if either is.
  kPRelu,    ///< left < 0 ? left * right : left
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
};

struct ElementwiseKernels {
  void (*activate)(const float* input, float* output, int64_t count, const Activation& activation);
  void (*unary)(const float* input, float* output, int64_t count, const UnaryFunction& function);

  /// On floats. At least one input must have a step of 1.
  void (*binary)(const ElementBlock& block, BinaryFunction function);

  /// input 0 ? input 1 : input 2, for bools and elements of any 4-byte type.
  void (*select)(const ElementBlock& block);

  /// One step of an LSTM with the usual functions. `gates` holds the sums for the input, output,
  /// forget and cell gates, `size` of each.
  void (*stepLstm)(const float* gates, float* cell, float* hidden, int64_t size);

  /// These convert the leading whole vectors, if the build has instructions for IEEE half
  /// precision, and return how many values that was.
  int64_t (*widenHalves)(const void* input, float* output, int64_t count);
  int64_t (*narrowToHalves)(const float* input, void* output, int64_t count);
};

}  // namespace linnet::kernels
