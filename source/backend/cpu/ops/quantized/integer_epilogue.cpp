#include "backend/cpu/ops/quantized/integer_epilogue.h"

#include <algorithm>

#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "backend/cpu/product/product_node.h"

namespace linnet::cpu {

IntegerEpilogue::IntegerEpilogue(Context& context)
    : kernels_(&context.kernels().quantized),
      type_(context.output(0).type),
      stride_(context.output(0).dims.back()),
      activation_(fusedActivation(context.attributes())) {
  const Attributes& attributes = context.attributes();
  if (type_ == kUInt8) {
    range_ = byteRangeOf(attributes);
  }
  if (!context.hasInput(kProductAddend)) {
    return;
  }
  if (type_ == kUInt8) {
    residual_ = {.addend = byteTermOf(attributes, 1),
                 .resultFactor = byteTermOf(attributes, 0).factor,
                 .range = byteRangeOf(attributes, "sum_range")};
    residual_.addend.rowStride = stride_;
  }
  // An addend that is also the input is still being read.
  if (context.node().input(kProductAddend) != context.node().input(kProductInput)) {
    context.allowInPlace(0, kProductAddend);
  }
}

const int32_t* IntegerEpilogue::initialSums(const RunContext& run, int64_t column) const {
  const auto* bias = type_ != kFloat32 ? run.input<int32_t>(kProductBias) : nullptr;
  return bias != nullptr ? bias + column : nullptr;
}

void IntegerEpilogue::finish(const RunContext& run, kernels::SumRows sums, const SumPlace& place,
                             float inputScale) const {
  const int64_t offset = place.row * stride_ + place.column;
  const auto floatsFrom = [&](int input, int64_t first) {
    const auto* values = run.input<float>(input);
    return values != nullptr ? values + first : nullptr;
  };
  if (type_ == kUInt8) {
    const auto* addend = run.input<uint8_t>(kProductAddend);
    kernels::Residual residual = residual_;
    residual.addend.data = addend != nullptr ? addend + offset : nullptr;
    kernels_->requantize(
        sums, floatsFrom(kProductScale, place.column), addend != nullptr ? &residual : nullptr,
        {run.output<uint8_t>(0) + offset, stride_, place.rows, place.columns, range_});
  } else if (type_ == kFloat32) {
    kernels_->scaleToFloats(sums, {.output = run.output<float>(0) + offset,
                                   .outputStride = stride_,
                                   .rows = place.rows,
                                   .columns = place.columns,
                                   .scales = floatsFrom(kProductScale, place.column),
                                   .factor = inputScale,
                                   .bias = floatsFrom(kProductBias, place.column),
                                   .addend = floatsFrom(kProductAddend, offset),
                                   .activation = activation_});
  } else {
    for (int64_t row = 0; row < place.rows; ++row) {
      std::copy_n(sums.data + row * sums.stride, place.columns,
                  run.output<int32_t>(0) + offset + row * stride_);
    }
  }
}

}  // namespace linnet::cpu
