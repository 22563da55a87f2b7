#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/quantized.h"

namespace linnet::cpu {

/// Where some sums belong in a node's output.
struct SumPlace {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Turns the sums of a QuantizedConv or QuantizedMatMul into its output.
class IntegerEpilogue {
 public:
  explicit IntegerEpilogue(Context& context);

  /// The bias that the sums start from, or null.
  const int32_t* initialSums(const RunContext& run, int64_t column) const;

  void finish(const RunContext& run, kernels::SumRows sums, const SumPlace& place,
              float inputScale) const;

 private:
  const kernels::QuantizedKernels* kernels_;
  DataType type_;
  int64_t stride_;
  kernels::ByteRange range_;
  kernels::Residual residual_;
  Activation activation_;
};

}  // namespace linnet::cpu
