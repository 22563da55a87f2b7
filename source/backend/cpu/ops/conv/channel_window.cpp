#include "backend/cpu/ops/conv/channel_window.h"

#include <algorithm>

#include "backend/cpu/kernels/window.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// A window that lies wholly in the padding averages to zero.
float reciprocalCount(int64_t count) {
  return count > 0 ? 1 / static_cast<float>(count) : 0;
}

/// How many pixels of a row take a few tenths of a millisecond.
int64_t stretchWidthOf(const ConvGeometry& geometry, int64_t lanes) {
  constexpr int64_t kStretchVectors = int64_t{1} << 18;
  const int64_t vectors = ceilDivide(std::max<int64_t>(geometry.outputChannels, 1), lanes);
  return ceilDivide(ceilDivide(kStretchVectors, vectors), geometry.total(&WindowAxis::kernel));
}

}  // namespace

ChannelWindow::ChannelWindow(Context& context, const Operand& input, ProductInputs inputs,
                             const Attributes& attributes)
    : kernels_(&context.kernels()), inputs_(inputs) {
  if (context.hasInput(inputs.weights)) {
    geometry_ = ConvGeometry::ofConv(input, context.input(inputs.weights).dims, attributes);
    filter_.activation = fusedActivation(attributes);
    stretchWidth_ = stretchWidthOf(geometry_, kernels_->lanes);
    packFilter(context);
    return;
  }
  geometry_ = ConvGeometry::ofPool(input, attributes);
  stretchWidth_ = stretchWidthOf(geometry_, kernels_->lanes);
  kind_ = static_cast<Kind>(attributes.choice("reduction", {"max", "average", "sum"}));
  countsPadding_ = attributes.flag("count_include_pad");
  const WindowAxis& width = geometry_.width();
  for (int64_t x = 0; kind_ != Kind::kMax && x < width.output; ++x) {
    const WindowAxis::Taps taps = width.tapsInside(x);
    const int64_t count = countsPadding_ ? width.paddedTapCount(x) : taps.end - taps.begin;
    columnFactors_.push_back(kind_ == Kind::kSum ? 1 : reciprocalCount(count));
  }
}

void ChannelWindow::packFilter(Context& context) {
  const int64_t lanes = kernels_->lanes;
  const int64_t channels = geometry_.outputChannels;
  const int64_t taps = geometry_.total(&WindowAxis::kernel);
  const int64_t depth = geometry_.depth();
  filter_.vectorStride = depth * lanes;
  filter_.groupWidth = channels / geometry_.groups;

  // It is a matrix of depth by channels, in panels of one vector.
  PackRequest request;
  request.sources = {context.takeConstant(inputs_.weights)->blob()};
  if (BlobPtr scales = inputs_.takeScales(context)) {
    request.sources.push_back(std::move(scales));
  }
  request.recipe =
      concat("depthwise ", taps, "x", filter_.groupWidth, "x", channels, " lanes ", lanes);
  request.bytes = byteSize(kFloat32, depth * roundUp(channels, lanes));
  request.fill = [=, sources = request.sources, pack = kernels_->gemm.pack](std::byte* packed,
                                                                            int64_t) {
    for (int64_t first = 0; first < channels; first += lanes) {
      kernels::GemmWeights weights{.data = sources[0]->address() + first * depth * sizeof(float),
                                   .depthStride = 1,
                                   .columnStride = depth,
                                   .taps = depth > taps ? taps : 1};
      if (sources.size() > 1) {
        weights.scales = reinterpret_cast<const float*>(sources[1]->aligned(sizeof(float))) + first;
      }
      pack(weights, depth, std::min(lanes, channels - first),
           reinterpret_cast<float*>(packed) + first * depth);
    }
  };
  weights_ = context.pack(std::move(request));
}

const char* ChannelWindow::name() const {
  if (kind_ != Kind::kDepthwise) {
    return "pool";
  }
  return filter_.groupWidth > 1 ? "narrow groups" : "depthwise";
}

kernels::WindowRow ChannelWindow::blankRow() const {
  const WindowAxis& width = geometry_.width();
  return {.inputWidth = width.input,
          .inputStride = geometry_.inputPixelStride,
          .kernelWidth = width.kernel,
          .stride = width.stride,
          .dilation = width.dilation,
          .padBefore = width.padBefore,
          .channels = geometry_.outputChannels,
          .outputWidth = width.output};
}

void ChannelWindow::compute(const RunContext& run, const kernels::WindowRow& row,
                            int64_t firstChannel, int64_t firstTapRow, int64_t paddedRows) const {
  if (row.outputWidth <= stretchWidth_) {
    computeStretch(run, row, 0, firstChannel, firstTapRow, paddedRows);
    return;
  }
  for (int64_t x = 0; x < row.outputWidth; x += stretchWidth_) {
    run.workers().checkCancelled();
    kernels::WindowRow stretch = row;
    stretch.padBefore -= x * row.stride;
    stretch.output += x * row.outputStride;
    stretch.outputWidth = std::min(stretchWidth_, row.outputWidth - x);
    computeStretch(run, stretch, x, firstChannel, firstTapRow, paddedRows);
  }
}

void ChannelWindow::computeStretch(const RunContext& run, const kernels::WindowRow& row,
                                   int64_t firstColumn, int64_t firstChannel, int64_t firstTapRow,
                                   int64_t paddedRows) const {
  if (kind_ == Kind::kDepthwise) {
    kernels::DepthwiseFilter filter = filter_;
    const int64_t lanes = kernels_->lanes;
    filter.weights = weights_->data<float>() + firstChannel / lanes * filter.vectorStride +
                     firstTapRow * row.kernelWidth * filter.groupWidth * lanes;
    if (const auto* bias = run.input<float>(inputs_.bias())) {
      filter.bias = bias + firstChannel;
    }
    kernels_->window.convolveRow(row, filter);
  } else if (kind_ == Kind::kMax) {
    kernels_->window.maxRow(row);
  } else {
    const int64_t rows = countsPadding_ ? paddedRows : row.inputRowCount;
    kernels_->window.sumRow(row, kind_ == Kind::kSum ? 1 : reciprocalCount(rows),
                            columnFactors_.data() + firstColumn);
  }
}

}  // namespace linnet::cpu
