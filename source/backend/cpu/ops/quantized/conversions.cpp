/// Between floats and bytes, and from bytes to bytes.

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/ops/quantized/dynamic_quantizer.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"

namespace linnet::cpu {
namespace {

/// A loop over elements whose chunks write whole cache lines.
Loop conversionLoop(int64_t count) {
  constexpr int64_t kLineBytes = 64;
  return {
      .count = count, .grain = kLineBytes, .flopsPerItem = 8, .bytesPerItem = sizeof(float) + 1};
}

QuantizedData fixedQuantization(const Attributes& attributes) {
  return {.scale = attributes.real("scale", 1),
          .zeroPoint = static_cast<int32_t>(attributes.integer("zero_point"))};
}

void quantizeInput(const RunContext& run, const kernels::QuantizedKernels& kernels, int64_t count,
                   const QuantizedData& like, uint8_t* output) {
  run.parallelFor(conversionLoop(count), [&](int64_t begin, int64_t end, int) {
    kernels.quantize(run.input<float>(0) + begin, end - begin, like.scale, like.zeroPoint,
                     output + begin);
  });
}

}  // namespace

DynamicQuantizer::DynamicQuantizer(Context& context)
    : kernels_(&context.kernels().quantized),
      count_(context.input(0).count()),
      ranges_(context.workerScratch<kernels::FloatRange>(1)) {}

QuantizedData DynamicQuantizer::quantize(const RunContext& run, uint8_t* output) const {
  const auto widen = [](kernels::FloatRange& range, kernels::FloatRange other) {
    range = {std::min(range.low, other.low), std::max(range.high, other.high)};
  };
  for (int worker = 0; worker < run.workers().count(); ++worker) {
    *run.scratch(ranges_, worker) = {};
  }
  run.parallelFor(conversionLoop(count_), [&](int64_t begin, int64_t end, int worker) {
    widen(*run.scratch(ranges_, worker), kernels_->range(run.input<float>(0) + begin, end - begin));
  });
  kernels::FloatRange range;
  for (int worker = 0; worker < run.workers().count(); ++worker) {
    widen(range, *run.scratch(ranges_, worker));
  }
  const float scale = range.high == range.low ? 1 : (range.high - range.low) / UINT8_MAX;
  const QuantizedData data{output, scale, saturate<uint8_t>(std::nearbyint(-range.low / scale))};
  quantizeInput(run, *kernels_, count_, data, output);
  return data;
}

Task planDynamicQuantizeBytes(Context& context) {
  return [quantizer = DynamicQuantizer(context)](const RunContext& run) {
    const QuantizedData data = quantizer.quantize(run, run.output<uint8_t>(0));
    *run.output<float>(1) = data.scale;
    *run.output<uint8_t>(2) = static_cast<uint8_t>(data.zeroPoint);
  };
}

Task planQuantizeBytes(Context& context) {
  return [&kernels = context.kernels().quantized, like = fixedQuantization(context.attributes()),
          count = context.input(0).count()](const RunContext& run) {
    quantizeInput(run, kernels, count, like, run.output<uint8_t>(0));
  };
}

Task planQuantizePlanes(Context& context) {
  static_assert(kPixelChannels == kernels::QuantizedKernels::kPixelBytes);
  const Dims& dims = context.input(0).dims;
  const int64_t planes = dims[1];
  const int64_t pixels = elementCount(dims, 2, dims.size());
  Loop loop = conversionLoop(dims[0] * pixels);
  loop.flopsPerItem *= kPixelChannels;
  loop.bytesPerItem *= kPixelChannels;
  return [=, &kernels = context.kernels().quantized,
          like = fixedQuantization(context.attributes())](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      while (begin < end) {
        const int64_t count = std::min(end - begin, pixels - begin % pixels);
        kernels.quantizePlanes(
            run.input<float>(0) + begin / pixels * planes * pixels + begin % pixels, planes, pixels,
            count, like.scale, like.zeroPoint, run.output<uint8_t>(0) + begin * kPixelChannels);
        begin += count;
      }
    });
  };
}

Task planDequantizeBytes(Context& context) {
  return [&kernels = context.kernels().quantized, like = fixedQuantization(context.attributes()),
          loop = conversionLoop(context.input(0).count())](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      kernels.dequantize(run.input<uint8_t>(0) + begin, end - begin, like.scale, like.zeroPoint,
                         run.output<float>(0) + begin);
    });
  };
}

Task planByteLookup(Context& context) {
  std::array<uint8_t, UINT8_MAX + 1> table{};
  if (context.node().op == kFlipSign) {
    for (size_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = static_cast<uint8_t>(byte ^ 0x80U);
    }
  } else {
    std::ranges::copy(context.attributes().tensor("table").values<uint8_t>(), table.begin());
  }
  context.allowInPlace(0, 0);
  return [table, &kernels = context.kernels().quantized,
          loop = conversionLoop(context.input(0).count())](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      kernels.lookUp(run.input<uint8_t>(0) + begin, end - begin, table.data(),
                     run.output<uint8_t>(0) + begin);
    });
  };
}

}  // namespace linnet::cpu
