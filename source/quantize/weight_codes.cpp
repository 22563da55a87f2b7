#include "quantize/weight_codes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/half.h"
#include "quantize/relative_error.h"

namespace linnet::quantizer {
namespace {

constexpr float kHighestInt8 = 127;
constexpr float kHighestUInt4 = 15;

float usableScale(float scale) {
  return std::isnormal(scale) ? scale : 1;
}

std::optional<WeightCodes> withError(WeightCodes codes, const RelativeError& error) {
  codes.error = error.value();
  return std::isfinite(codes.error) ? std::optional(std::move(codes)) : std::nullopt;
}

Constant packNibbles(const Dims& dims, const std::vector<uint8_t>& nibbles) {
  std::vector<uint8_t> bytes((nibbles.size() + 1) / 2);
  for (size_t index = 0; index < nibbles.size(); ++index) {
    bytes[index / 2] |= nibbles[index] << (index % 2 * 4);
  }
  return {kUInt4, dims, Blob::copyOf(std::as_bytes(std::span(bytes)))};
}

struct RoundedWeight {
  float exact;  ///< In steps.
  float code;
  int64_t index;

  float error() const { return code - exact; }
};

/// Rounds the closest calls the other way until the errors add up to under half a step. Inputs are
/// seldom centred on zero, and neighbouring pixels are alike, so such errors then mostly cancel.
void cancelErrors(std::span<RoundedWeight> weights) {
  double total = 0;
  for (const RoundedWeight& weight : weights) {
    total += weight.error();
  }
  const float direction = total > 0 ? 1 : -1;
  const auto flips = std::min(saturate<int64_t>(std::abs(total) + 0.5), std::ssize(weights));
  std::ranges::partial_sort(
      weights, weights.begin() + flips, std::greater(),
      [&](const RoundedWeight& weight) { return direction * weight.error(); });
  for (RoundedWeight& weight : weights.first(flips)) {
    weight.code = std::clamp(weight.code - direction, -kHighestInt8, kHighestInt8);
  }
}

struct NibbleGrid {
  float scale = 1;
  float zeroPoint = 0;

  float codeOf(float weight) const {
    return std::clamp(std::nearbyint(weight / scale) + zeroPoint, 0.0F, kHighestUInt4);
  }
  float rounded(float weight) const { return (codeOf(weight) - zeroPoint) * scale; }
};

/// With so few levels, clipping the extremes a little often brings the rest nearer.
NibbleGrid fitNibbleGrid(std::span<const float> block) {
  const float low = std::min(std::ranges::min(block), 0.0F);
  const float high = std::max(std::ranges::max(block), 0.0F);
  NibbleGrid best;
  float leastError = std::numeric_limits<float>::infinity();
  for (const float share : {1.0F, 0.96F, 0.92F, 0.88F, 0.84F}) {
    NibbleGrid grid{.scale = usableScale(share * (high - low) / kHighestUInt4)};
    grid.zeroPoint = grid.codeOf(-share * low);
    float error = 0;
    for (const float weight : block) {
      const float difference = grid.rounded(weight) - weight;
      error += difference * difference;
    }
    if (error < leastError) {
      leastError = error;
      best = grid;
    }
  }
  return best;
}

}  // namespace

ValueId WeightCodes::widen(GraphBuilder& builder) const {
  if (!scales) {
    return builder.cast(builder.constant(codes), kFloat32);
  }
  return builder.add(
      "DequantizeLinear",
      {builder.constant(codes), builder.constant(*scales), builder.constant(*zeroPoints)},
      attributes);
}

std::optional<WeightCodes> toFp16Codes(const Constant& weights) {
  std::vector<Float16> codes;
  codes.reserve(weights.count());
  RelativeError error;
  for (const float weight : weights.values<float>()) {
    error.add(weight, toFloat(codes.emplace_back(toFloat16(weight))));
  }
  return withError({Constant::of(weights.dims(), codes)}, error);
}

std::optional<WeightCodes> toInt8Codes(const Constant& weights, int axis) {
  const std::span<const float> values = weights.values<float>();
  const int64_t channels = weights.dims()[axis];
  const int64_t stride = denseStrides(weights.dims())[axis];
  const int64_t taps = elementCount(weights.dims(), 2, weights.dims().size());
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    return std::nullopt;
  }
  std::vector<float> scales(channels);
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    float& scale = scales[index / stride % channels];
    scale = std::max(scale, std::abs(values[index]) / kHighestInt8);
  }
  std::ranges::transform(scales, scales.begin(), usableScale);

  std::vector<int8_t> codes(values.size());
  RelativeError error;
  std::vector<RoundedWeight> filter(values.size() / channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t step = 0; step < std::ssize(filter); ++step) {
      const int64_t index = (step / stride * channels + channel) * stride + step % stride;
      const float exact = values[index] / scales[channel];
      filter[step] = {exact, std::nearbyint(exact), index};
    }
    for (int64_t first = 0; taps > 1 && first < std::ssize(filter); first += taps) {
      cancelErrors(std::span(filter).subspan(first, taps));
    }
    cancelErrors(filter);
    for (const RoundedWeight& weight : filter) {
      codes[weight.index] = saturate<int8_t>(weight.code);
      error.add(values[weight.index], weight.code * scales[channel]);
    }
  }
  return withError({.codes = Constant::of(weights.dims(), codes),
                    .scales = Constant::of({channels}, scales),
                    .zeroPoints = Constant::of({channels}, std::vector<int8_t>(channels)),
                    .attributes = {{"axis", int64_t{axis}}}},
                   error);
}

std::optional<WeightCodes> toInt4Codes(const Constant& weights, int axis, int64_t blockSize) {
  const std::span<const float> values = weights.values<float>();
  const int64_t depth = weights.dims()[axis];
  const Dims strides = denseStrides(weights.dims());
  Dims blockDims = weights.dims();
  blockDims[axis] = ceilDivide(depth, blockSize);

  std::vector<uint8_t> codes(values.size());
  std::vector<float> scales;
  std::vector<uint8_t> zeroPoints;
  RelativeError error;
  std::vector<float> block;
  Dims position(blockDims.size(), 0);
  do {
    Dims first = position;
    first[axis] *= blockSize;
    const auto indexOf = [&, origin = offsetOf(first, strides)](int64_t step) {
      return origin + step * strides[axis];
    };
    block.resize(std::min(blockSize, depth - first[axis]));
    for (int64_t step = 0; step < std::ssize(block); ++step) {
      block[step] = values[indexOf(step)];
    }
    const NibbleGrid grid = fitNibbleGrid(block);
    scales.push_back(grid.scale);
    zeroPoints.push_back(saturate<uint8_t>(grid.zeroPoint));
    for (int64_t step = 0; step < std::ssize(block); ++step) {
      codes[indexOf(step)] = saturate<uint8_t>(grid.codeOf(block[step]));
      error.add(block[step], grid.rounded(block[step]));
    }
  } while (advance(position, blockDims));
  return withError({.codes = packNibbles(weights.dims(), codes),
                    .scales = Constant::of(blockDims, scales),
                    .zeroPoints = packNibbles(blockDims, zeroPoints),
                    .attributes = {{"axis", int64_t{axis}}, {"block_size", blockSize}}},
                   error);
}

}  // namespace linnet::quantizer
