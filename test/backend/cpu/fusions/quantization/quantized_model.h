#pragma once

#include "support/test_model.h"

namespace linnet::test {

/// Seeded values over the whole range of an integer type of 8 bits or fewer.
Constant randomBytes(DataType type, const Dims& dims, uint32_t seed);

/// A graph with quantised tensors, which is run with and without the passes.
class QuantizedModel : public TestModel {
 public:
  explicit QuantizedModel(DataType activations = kUInt8) : activations_(activations) {}

  /// An input, with the values that it is run on: seeded floats, or those given.
  ValueId feed(const Dims& dims);
  ValueId feed(const Constant& values);

  /// QuantizeLinear and DequantizeLinear. The zero point is given as it would be for uint8.
  ValueId quantize(ValueId id, float scale, int zeroPoint);
  ValueId roundTrip(ValueId id, float scale, int zeroPoint);
  ValueId zeroPointOf(int zeroPoint);

  /// Dequantised weights, with a scale for each index of `axis`. Those of uint8 have zero points.
  ValueId weights(const Dims& dims, int axis, DataType type = kInt8);

  /// Ends the graph. Its results must be within `tolerance` of those without the passes, and the
  /// same on any number of threads. Returns the operators that ran.
  Texts compare(ValueId result, double tolerance = 0);

 private:
  DataType activations_;
  std::vector<Constant> inputs_;
  uint32_t seed_ = 0;
};

}  // namespace linnet::test
