#include "backend/cpu/ops/conv/winograd_weights.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/product/product_inputs.h"

namespace linnet::cpu {

WinogradWeights::WinogradWeights(Context& context, const kernels::WinogradTransform& transform,
                                 int64_t inputChannels, int64_t outputChannels)
    : transform_(&transform),
      positions_(int64_t{transform.side} * transform.side),
      layout_(context.kernels(), inputChannels, outputChannels),
      widening_(context.settings().halfGemm != nullptr && inputChannels % 2 == 0
                    ? &context.kernels().wideningGemm
                    : nullptr) {
  const BlobPtr taps = context.takeConstant(kProductWeights)->blob();
  const BlobPtr scales = ProductInputs{}.takeScales(context);
  PackRequest request;
  request.sources = {taps};
  if (scales != nullptr) {
    request.sources.push_back(scales);
  }
  request.recipe = concat("winograd ", transform.tile, " of ", transform.kernel, " by ",
                          transform.stride, " ", context.kernels().name, " ", layout_.depth(), "x",
                          layout_.columns(), areHalves() ? " fp16" : "");
  request.bytes = byteSize(kFloat32, flagsAt() + layout_.panelCount());
  request.pieces = layout_.panelCount();
  request.fill = [taps, scales, unpacked = *this](std::byte* bytes, int64_t panel) {
    unpacked.packPanel(*taps, scales.get(), panel, reinterpret_cast<float*>(bytes));
  };
  packed_ = context.pack(std::move(request));
}

void WinogradWeights::packPanel(const Blob& taps, const Blob* scales, int64_t panel,
                                float* packed) const {
  const int64_t tapCount = int64_t{transform_->kernel} * transform_->kernel;
  const int64_t depth = tapCount * layout_.depth();
  const int64_t first = layout_.firstColumn(panel);
  kernels::GemmWeights weights{.data = taps.address() + first * depth * sizeof(float),
                               .depthStride = 1,
                               .columnStride = depth,
                               .taps = tapCount};
  if (scales != nullptr) {
    weights.scales = reinterpret_cast<const float*>(scales->aligned(sizeof(float))) + first;
  }
  const int64_t steps = positions_ * layout_.depth();
  const int64_t stride = layout_.strideOf(panel);
  std::vector<float> wide(areHalves() ? steps * stride : 0);
  float* target = areHalves() ? wide.data() : packed + offsetOf(panel, 0, 0);
  layout_.gemm().pack(weights, depth, layout_.columnsOf(panel), target);
  const bool transformed = transform_->transformWeights(target, layout_.depth() * stride);
  if (!transformed) {
    layout_.gemm().pack(weights, depth, layout_.columnsOf(panel), target);
    std::fill(target + depth * stride, target + steps * stride, 0.0F);
  }
  packed[flagsAt() + panel] = transformed ? 1 : 0;
  if (areHalves()) {
    widening_->fp16.narrowPanel(target, steps, stride, packed + offsetOf(panel, 0, 0),
                                packed + scalesAt(panel));
  }
}

void WinogradWeights::multiply(kernels::Product& product, int64_t panel, int64_t position) const {
  const auto* packed = packed_->data<float>();
  const int64_t stride = layout_.strideOf(panel);
  const int64_t count = floatsFor(layout_.depth() * stride);
  product.weights = packed + offsetOf(panel, position, 0);
  product.scales.columnScales = packed + scalesAt(panel);
  const auto kernel = areHalves() ? widening_->fp16.multiply : layout_.gemm().multiply;
  kernel(product, stride, {product.weights + count, count});
}

void WinogradWeights::restoreTaps(int64_t panel, int64_t firstChannel, int64_t channels,
                                  float* target) const {
  const auto* packed = packed_->data<float>();
  const int64_t stride = layout_.strideOf(panel);
  const int64_t count = channels * stride;
  for (int64_t position = 0; position < positions_; ++position) {
    const float* source = packed + offsetOf(panel, position, firstChannel);
    if (areHalves()) {
      widening_->widenFp16Panel(source, channels, stride, target + position * count,
                                packed + scalesAt(panel));
    } else {
      std::copy_n(source, count, target + position * count);
    }
  }
  if (isTransformed(panel)) {
    transform_->restoreWeights(target, count);
  }
}

}  // namespace linnet::cpu
