/// ConvTranspose as one product, which gives what each input pixel adds through each tap, and a
/// gather of those shares into the output. Both run on a strip of rows while it is in the cache.

#include "ops/conv/conv_transpose.h"

#include <memory>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/conv/depthwise_transpose.h"
#include "backend/cpu/ops/conv/disjoint_transpose.h"
#include "backend/cpu/ops/conv/planar_conv.h"
#include "backend/cpu/ops/vision/tap_table.h"
#include "backend/cpu/product/multiplier.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"
#include "ops/lowering_steps.h"

namespace linnet::cpu {
namespace {

void channelsLastTransposeShapes(ShapeContext& context) {
  context.setShape(0, convTransposeLayerShape(context, context.shape(0)));
}

std::vector<ValueId> lowerConvTranspose(const Node& node, GraphBuilder& builder) {
  const int rank = knownRank(builder, {node.inputs[1], node.inputs[0]});
  require(rank >= 3, "the input has ", rank, " dimensions; expected at least 3");
  const ValueId weights = builder.transpose(node.inputs[1], toChannelsLast(rank));
  return {addWithChannelsLast(builder, kChannelsLastConvTranspose, rank,
                              {node.inputs[0], weights, node.input(2)}, node.attributes)};
}

/// The shares that reach each output position along one axis.
TapTable sharesAlong(const WindowAxis& axis, int64_t pixelStride, int64_t tapStride) {
  TapTable table;
  table.firstTaps.reserve(axis.input + 1);
  for (int64_t position = 0; position < axis.input; ++position) {
    const int64_t reach = position + axis.padBefore;
    const int64_t first = std::max<int64_t>(ceilDivide(reach - axis.extent() + 1, axis.stride), 0);
    for (int64_t pixel = first; pixel < axis.output && pixel * axis.stride <= reach; ++pixel) {
      const int64_t distance = reach - pixel * axis.stride;
      if (axis.dilation == 1 || distance % axis.dilation == 0) {
        table.add(pixel * pixelStride + distance / axis.dilation * tapStride, 1);
      }
    }
    table.endPosition();
  }
  return table;
}

class ConvTransposeTask {
 public:
  ConvTransposeTask(Context& context, const TransposedGeometry& geometry);

  void operator()(const RunContext& run) const;

 private:
  /// Output rows, along the first spatial axis, and the input rows that reach them. Small images
  /// are whole, and several share a strip.
  struct Strip {
    int64_t image;
    int64_t images;
    int64_t begin;
    int64_t end;
    int64_t inputBegin;
    int64_t inputEnd;
    const float* bias;
  };

  void chooseStrips(Context& context);
  Strip stripAt(int64_t index, const float* bias) const;
  void runStrip(const RunContext& run, const Strip& strip, float* shares, Workers& workers) const;

  /// Computes `count` neighbours along the last axis, from `position` in one of a strip's images.
  void gatherLine(const RunContext& run, const Strip& strip, const float* shares, int64_t image,
                  const Dims& position, int64_t count) const;
  void addShares(kernels::Blend& blend, const float* shares, int64_t offset, const Dims& position,
                 int axis) const;

  const kernels::Kernels* kernels_;
  Activation activation_;
  TransposedGeometry geometry_;
  Dims outputSizes_;
  WindowAxis rowAxis_;
  int64_t rowPixels_;  ///< Of the input.

  /// The shares of a pixel are [group][tap][output channel of the group].
  int64_t pixelShares_;
  std::vector<TapTable> tables_;
  Multiplier multiplier_;
  PackedMatrices weights_;

  int64_t stripRows_ = 0;
  int64_t stripsPerImage_ = 0;
  int64_t imagesPerStrip_ = 1;
  int64_t strips_ = 0;
  bool threadsTakeStrips_ = false;
  Scratch<float> shares_;
};

ConvTransposeTask::ConvTransposeTask(Context& context, const TransposedGeometry& geometry)
    : kernels_(&context.kernels()),
      activation_(fusedActivation(context.attributes())),
      geometry_(geometry) {
  const Dims& input = context.input(0).dims;
  const Dims& weights = context.input(1).dims;
  const int last = input.size() - 1;
  const WindowAxes& axes = geometry.axes;
  rowAxis_ = axes[0];
  rowPixels_ = elementCount(input, 2, last);

  const int64_t depth = geometry_.inputChannels / geometry_.groups;
  const int64_t columns = elementCount(weights, 1, weights.size());
  pixelShares_ = checkedMultiply(columns, geometry_.groups);
  const PanelLayout layout(context.settings(),
                           {.rows = elementCount(input, 0, last), .depth = depth}, columns);
  multiplier_ = Multiplier(context, {layout});
  weights_ = PackedMatrices(context, layout,
                            {.values = {.input = 1, .depthStride = columns, .columnStride = 1},
                             .count = geometry_.groups,
                             .matrixStride = depth * columns});
  chooseStrips(context);
  int64_t tapStride = columns;
  for (int axis = 0; axis < axes.size(); ++axis) {
    outputSizes_.pushBack(axes[axis].input);
    tapStride /= axes[axis].kernel;
    tables_.push_back(
        sharesAlong(axes[axis], elementCount(input, axis + 2, last) * pixelShares_, tapStride));
  }
  context.describe(
      "gemm", 2 * static_cast<double>(context.input(0).count()) * static_cast<double>(columns));
}

void ConvTransposeTask::chooseStrips(Context& context) {
  // Neighbouring strips both multiply the input rows that they share, so a strip has several times
  // that many. It also has enough pixels to repay reading the weights.
  constexpr int64_t kLeastPixels = 96;
  constexpr int64_t kRowsPerSharedRow = 12;
  const int64_t sharedRows = ceilDivide(rowAxis_.extent(), rowAxis_.stride) - 1;
  const int64_t rowShares = std::max<int64_t>(checkedMultiply(rowPixels_, pixelShares_), 1);
  const int64_t cachedShares = context.settings().level2CacheBytes / 4 / sizeOf(kFloat32);
  int64_t inputRows =
      std::max({cachedShares / rowShares, checkedMultiply(kRowsPerSharedRow, sharedRows),
                ceilDivide(kLeastPixels, std::max<int64_t>(rowPixels_, 1))});

  // The shares of a shallow product take longer to move to another core than to compute. So each
  // thread has strips of its own, even if they are few and low.
  constexpr int64_t kShallowDepth = 64;  // Tuned on Zen 5.
  constexpr int64_t kLeastRowsPerSharedRow = 4;
  const bool isShallow = multiplier_.layout().depth() <= kShallowDepth;
  const int64_t stripsToShare = int64_t{isShallow ? 2 : 4} * context.workerCount();
  const int64_t imageRows = ceilDivide(rowAxis_.input, rowAxis_.stride);
  const int64_t rowsToShare = ceilDivide(imageRows, ceilDivide(stripsToShare, geometry_.images));
  if (isShallow && context.workerCount() > 1 &&
      rowsToShare >= kLeastRowsPerSharedRow * sharedRows) {
    inputRows = std::min(inputRows, rowsToShare);
  }

  stripRows_ = std::min(inputRows, imageRows) * rowAxis_.stride;
  stripsPerImage_ = ceilDivide(rowAxis_.input, stripRows_);
  if (stripsPerImage_ == 1) {
    const int64_t imagePixels = std::max<int64_t>(rowAxis_.output * rowPixels_, 1);
    imagesPerStrip_ = std::clamp<int64_t>(kLeastPixels / imagePixels, 1, geometry_.images);
  }
  strips_ = ceilDivide(geometry_.images, imagesPerStrip_) * stripsPerImage_;
  threadsTakeStrips_ = strips_ >= stripsToShare;
  const int64_t mostRows = imagesPerStrip_ > 1
                               ? imagesPerStrip_ * rowAxis_.output
                               : std::min(inputRows + sharedRows + 1, rowAxis_.output);
  const int64_t shares = checkedMultiply(mostRows, rowShares);
  shares_ =
      threadsTakeStrips_ ? context.workerScratch<float>(shares) : context.scratch<float>(shares);
}

ConvTransposeTask::Strip ConvTransposeTask::stripAt(int64_t index, const float* bias) const {
  const int64_t image = index / stripsPerImage_ * imagesPerStrip_;
  const int64_t begin = index % stripsPerImage_ * stripRows_;
  const int64_t end = std::min(begin + stripRows_, rowAxis_.input);
  const auto inputRowAt = [&](int64_t row) {
    return std::clamp<int64_t>(ceilDivide(row + rowAxis_.padBefore, rowAxis_.stride), 0,
                               rowAxis_.output);
  };
  const bool isWhole = imagesPerStrip_ > 1;
  return {.image = image,
          .images = std::min(imagesPerStrip_, geometry_.images - image),
          .begin = begin,
          .end = end,
          .inputBegin = isWhole ? 0 : inputRowAt(begin - rowAxis_.extent() + 1),
          .inputEnd = isWhole ? rowAxis_.output : inputRowAt(end),
          .bias = bias};
}

void ConvTransposeTask::operator()(const RunContext& run) const {
  weights_.prepare(run);
  const float* bias = geometry_.prepareBias(run);
  if (!threadsTakeStrips_) {
    for (int64_t index = 0; index < strips_; ++index) {
      runStrip(run, stripAt(index, bias), run.scratch(shares_), run.workers());
    }
    return;
  }
  const double shares = static_cast<double>(stripRows_) / static_cast<double>(rowAxis_.stride) *
                        static_cast<double>(imagesPerStrip_ * rowPixels_ * pixelShares_);
  const Loop loop{.count = strips_,
                  .flopsPerItem = 2 * shares * static_cast<double>(multiplier_.layout().depth()),
                  .bytesPerItem = sizeof(float) * shares};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    SerialWorkers alone(&run.workers());
    for (int64_t index = begin; index < end; ++index) {
      runStrip(run, stripAt(index, bias), run.scratch(shares_, worker), alone);
    }
  });
}

void ConvTransposeTask::runStrip(const RunContext& run, const Strip& strip, float* shares,
                                 Workers& workers) const {
  const PanelLayout& layout = multiplier_.layout();
  const int64_t firstPixel = (strip.image * rowAxis_.output + strip.inputBegin) * rowPixels_;
  const int64_t pixels = strip.images * (strip.inputEnd - strip.inputBegin) * rowPixels_;
  const float* input = run.input<float>(0) + firstPixel * geometry_.inputChannels;
  multiplier_.multiplyEach(run.on(workers), geometry_.groups, pixels, [&](int64_t group, int) {
    return Product{
        .left = {.data = input + group * layout.depth(),
                 .rowStride = geometry_.inputChannels,
                 .segmentLength = layout.depth()},
        .rows = pixels,
        .weights = weights_.matrix(run, group),
        .epilogue = {.output = shares + group * layout.columns(), .outputStride = pixelShares_}};
  });

  const int64_t rowSize = elementCount(outputSizes_, 1, outputSizes_.size());
  const int64_t imageSize = (strip.end - strip.begin) * rowSize;
  const Loop loop{
      .count = strip.images * imageSize,
      .flopsPerItem = 16.0 * static_cast<double>(geometry_.groups),
      .bytesPerItem = 3.0 * sizeof(float) * static_cast<double>(geometry_.outputChannels)};
  // Pieces of a line stay in the first-level cache from one tap of the outer axes to the next.
  constexpr int64_t kPieceFloats = 4096;
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    while (begin < end) {
      const Dims position = unflatten(strip.begin * rowSize + begin % imageSize, outputSizes_);
      const int64_t count = std::min({outputSizes_.back() - position.back(), end - begin,
                                      ceilDivide(kPieceFloats, geometry_.outputChannels)});
      gatherLine(run, strip, shares, begin / imageSize, position, count);
      begin += count;
    }
  });
}

void ConvTransposeTask::gatherLine(const RunContext& run, const Strip& strip, const float* shares,
                                   int64_t image, const Dims& position, int64_t count) const {
  const int64_t pixel = (strip.image + image) * elementCount(outputSizes_) +
                        offsetOf(position, denseStrides(outputSizes_));
  float* output = run.output<float>(0) + pixel * geometry_.outputChannels;
  const float* bias = strip.bias;
  const int64_t channels = geometry_.outputChannels / geometry_.groups;
  for (int64_t group = 0; group < geometry_.groups; ++group) {
    kernels::Blend blend = tables_.back().blendOf(position.back(), position.back() + count);
    blend.length = channels;
    blend.target = output + group * channels;
    blend.targetStride = geometry_.outputChannels;
    blend.start = bias != nullptr ? bias + group * channels : nullptr;
    addShares(blend, shares + group * multiplier_.layout().columns(),
              (image * rowAxis_.output - strip.inputBegin) * rowPixels_ * pixelShares_, position,
              0);
    for (int64_t index = 0; blend.start != blend.target && index < count * channels; ++index) {
      // No tap reaches this line.
      blend.target[index / channels * geometry_.outputChannels + index % channels] =
          bias != nullptr ? blend.start[index % channels] : 0;
    }
  }
  if (activation_.kind != Activation::Kind::kNone) {
    kernels_->elementwise.activate(output, output, count * geometry_.outputChannels, activation_);
  }
}

void ConvTransposeTask::addShares(kernels::Blend& blend, const float* shares, int64_t offset,
                                  const Dims& position, int axis) const {
  if (axis + 1 == position.size()) {
    blend.source = shares;
    blend.sourceOffset = offset;
    kernels_->resample.blend(blend);
    blend.start = blend.target;
    blend.startStride = blend.targetStride;
    return;
  }
  const TapTable& table = tables_[axis];
  for (int64_t tap = table.firstTaps[position[axis]]; tap < table.firstTaps[position[axis] + 1];
       ++tap) {
    addShares(blend, shares, offset + table.offsets[tap], position, axis + 1);
  }
}

Task planConvTranspose(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  if (Task task = planDepthwiseTranspose(context)) {
    return task;
  }
  if (Task task = planIfFewOutputs(context, /*transposed=*/true)) {
    return task;
  }
  const TransposedGeometry geometry(context);
  if (Task task = planDisjointTranspose(context, geometry)) {
    return task;
  }
  return [task = std::make_shared<const ConvTransposeTask>(context, geometry)](
             const RunContext& run) { (*task)(run); };
}

}  // namespace

void addConvTranspose(CreatorRegistry& registry) {
  registry.lower("ConvTranspose", lowerConvTranspose);
  registry.define(kChannelsLastConvTranspose,
                  {.inputs = {2, 3}, .shapes = channelsLastTransposeShapes});
  registry.add(kChannelsLastConvTranspose,
               {.plan = planConvTranspose, .types = {kFloat32}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
