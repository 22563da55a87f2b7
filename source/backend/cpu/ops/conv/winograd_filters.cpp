#include "backend/cpu/ops/conv/winograd_filters.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace linnet::cpu {

WinogradFilters::WinogradFilters(Context& context, const WinogradChoice& choice,
                                 const PanelLayout& layout, int64_t groups)
    : choice_(choice),
      layout_(layout),
      groups_(groups),
      channels_(layout.shape().segmentLength / choice.parts()),
      taps_(choice.outer.kernel * choice.down.kernel * choice.across.kernel),
      kernels_(&context.kernels().winograd),
      floats_(chooseKernel(context.settings(), {})) {
  const int64_t bytes = checkedMultiply(groups, layout.bytes() + layout.panelCount());
  if (!choice.keepsWeights) {
    isMadeByEach_ =
        groups * layout.panelCount() == 1 && bytes <= context.settings().level2CacheBytes;
    scratch_ =
        isMadeByEach_ ? context.workerScratch<std::byte>(bytes) : context.scratch<std::byte>(bytes);
    if (context.constant(kProductWeights) == nullptr) {
      buffers_ = context.workerScratch<float>(bufferFloats());
      return;
    }
    const int64_t depth = taps_ * channels_;
    constantTaps_ = std::make_shared<const PackedMatrices>(
        context, PanelLayout(context.settings(), {.depth = depth}, layout.columns()),
        WeightInputs{.values = {.input = kProductWeights, .depthStride = 1, .columnStride = depth},
                     .taps = taps_,
                     .count = groups,
                     .matrixStride = depth * layout.columns(),
                     .scales = {.input = kProductScale}});
    return;
  }
  const kernels::WinogradTransform& transform = *choice.transform;
  PackRequest request{
      .sources = {context.takeConstant(kProductWeights)->blob()},
      .recipe = concat("winograd ", layout.kernel().packing, " ",
                       Dims{transform.down.tile, transform.across.tile, transform.across.side,
                            choice.down.kernel, choice.across.kernel, choice.down.tapStep,
                            choice.across.tapStep, taps_},
                       " ", Dims{groups, choice.phases(), channels_, layout.columns()}),
      .bytes = bytes,
      .pieces = groups * layout.panelCount(),
      .fill = {}};
  if (const Constant* scales = context.takeConstant(kProductScale)) {
    request.sources.push_back(scales->blob());
  }
  request.fill = [unpacked = *this, sources = request.sources](std::byte* packed, int64_t panel) {
    const std::byte* scales = sources.size() > 1 ? sources[1]->aligned(sizeof(float)) : nullptr;
    std::vector<float> buffer(unpacked.bufferFloats());
    const auto source = [&](float* room) {
      return unpacked.packTaps(sources[0]->address(), reinterpret_cast<const float*>(scales), panel,
                               room);
    };
    unpacked.packPanel(source, panel, buffer.data(), packed);
  };
  packed_ = context.pack(std::move(request));
}

void WinogradFilters::prepare(const RunContext& run) const {
  if (packed_ != nullptr) {
    return;
  }
  if (isMadeByEach_) {
    for (int worker = 0; worker < run.workers().count(); ++worker) {
      run.scratch(scratch_, worker)[layout_.bytes()] = kNotMade;
    }
    return;
  }
  const Loop loop{.count = groups_ * layout_.panelCount(),
                  .bytesPerItem = 4 * static_cast<double>(layout_.offsetOf(1))};
  forEachItem(run, loop,
              [&](int64_t index, int worker, CancelPoll&) { makePanel(run, index, worker); });
}

void WinogradFilters::prepareWorker(const RunContext& run, int worker) const {
  if (isMadeByEach_ && run.scratch(scratch_, worker)[layout_.bytes()] == kNotMade) {
    makePanel(run, 0, worker);
  }
}

void WinogradFilters::makePanel(const RunContext& run, int64_t index, int worker) const {
  const auto source = [&](float* room) {
    if (!constantTaps_) {
      return packTaps(run.input(kProductWeights), nullptr, index, room);
    }
    const std::byte* matrix = constantTaps_->matrix(run, index / layout_.panelCount());
    return reinterpret_cast<const float*>(
        matrix + constantTaps_->layout().offsetOf(index % layout_.panelCount()));
  };
  packPanel(source, index, run.scratch(buffers_, worker), run.scratch(scratch_, worker));
}

bool WinogradFilters::keepsOrder() const {
  return choice_.parts() == 1 && choice_.across.kernel == choice_.transform->across.kernel &&
         (choice_.down.kernel == 1 || choice_.across.tapStep == 1);
}

/// A float32 panel is plain, so it is transformed where it will stay.
int64_t WinogradFilters::bufferFloats() const {
  const bool narrows = layout_.shape().format != kernels::WeightFormat::kFloat32;
  return ((keepsOrder() ? 0 : taps_ * channels_) + (narrows ? layout_.depth() : 0)) *
         layout_.widthOf(0);
}

const float* WinogradFilters::packTaps(const void* weights, const float* scales, int64_t index,
                                       float* target) const {
  const int64_t panel = index % layout_.panelCount();
  const int64_t first =
      index / layout_.panelCount() * layout_.columns() + layout_.firstColumn(panel);
  const int64_t depth = taps_ * channels_;
  floats_->pack({.values = {.data = weights,
                            .offset = first * depth,
                            .depthStride = 1,
                            .columnStride = depth},
                 .taps = taps_,
                 .scales = scales != nullptr ? scales + first : nullptr},
                {.depth = depth}, layout_.columnsOf(panel), reinterpret_cast<std::byte*>(target));
  return target;
}

/// Writes [tap of a part][part][channel][column]. The last piece is filled up with zeros.
void WinogradFilters::arrangeTaps(TapSource source, int64_t panel, float* buffer,
                                  float* target) const {
  const float* taps = source(keepsOrder() ? target : buffer);
  if (taps == target) {
    return;
  }
  const auto& [transform, outer, down, across, keepsWeights] = choice_;
  const int64_t tapSize = channels_ * layout_.widthOf(panel);
  const Dims sizes{down.kernel, transform->across.kernel, outer.kernel, choice_.phases(),
                   choice_.piecesOf(0)};
  Dims index(sizes.size(), 0);
  do {
    const int64_t column = (index[4] * sizes[1] + index[1]) * sizes[3] + index[3];
    const int64_t tap =
        index[0] * down.tapStep + column * across.tapStep + index[2] * outer.tapStep;
    target = column < across.kernel ? std::copy_n(taps + tap * tapSize, tapSize, target)
                                    : std::fill_n(target, tapSize, 0.0F);
  } while (advance(index, sizes));
}

void WinogradFilters::packPanel(TapSource source, int64_t index, float* buffer,
                                std::byte* packed) const {
  const kernels::WinogradTransform& transform = *choice_.transform;
  const int64_t group = index / layout_.panelCount();
  const int64_t panel = index % layout_.panelCount();
  const int64_t width = layout_.widthOf(panel);
  const int64_t depth = taps_ * channels_;
  const bool narrows = layout_.shape().format != kernels::WeightFormat::kFloat32;
  std::byte* target = packed + group * layout_.bytes() + layout_.offsetOf(panel);
  float* wide =
      narrows ? buffer + (keepsOrder() ? 0 : depth * width) : reinterpret_cast<float*>(target);
  const int64_t positionSize = layout_.shape().segmentLength * width;
  arrangeTaps(source, panel, buffer, wide);
  const bool isFinite = kernels_->transformWeights(transform, wide, positionSize);
  if (!isFinite) {
    std::fill_n(wide, layout_.depth() * width, 0.0F);
    arrangeTaps(source, panel, buffer, wide);
  }
  packed[groups_ * layout_.bytes() + index] = static_cast<std::byte>(isFinite);
  if (narrows) {
    layout_.kernel().pack({.values = {.data = wide, .depthStride = width, .columnStride = 1}},
                          layout_.shape(), width, target);
  }
}

void WinogradFilters::restoreTaps(const RunContext& run, int64_t group, int64_t panel, int64_t part,
                                  int64_t firstChannel, int64_t channels, float* target,
                                  int worker) const {
  const int64_t width = layout_.widthOf(panel);
  float* position = target;
  for (int64_t step = part * channels_ + firstChannel; step < layout_.depth();
       step += layout_.shape().segmentLength, position += channels * width) {
    layout_.kernel().unpack(data(run, group, worker) + layout_.offsetOf(panel), layout_.shape(),
                            width, step, channels, position);
  }
  if (isTransformed(run, group, panel, worker)) {
    kernels_->restoreWeights(*choice_.transform, target, channels * width);
  }
}

}  // namespace linnet::cpu
