#include "backend/cpu/ops/conv/plane_blocks.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// The rows of the shortest tile of a convolution.
constexpr int64_t kPlaneTileRows = 8;

/// The size, in whole grains, of the fewest equal pieces of about `most` that cover `count`.
int64_t evenPiece(int64_t count, int64_t most, int64_t grain) {
  return roundUp(ceilDivide(count, ceilDivide(count, most)), grain);
}

/// Moves along the outputs of an axis, and returns whether that led back to the first.
bool wraps(int64_t& position, int64_t step, const WindowAxis& axis) {
  position = position + step < axis.output ? position + step : 0;
  return position == 0;
}

}  // namespace

PlaneAxes PlaneAxes::of(WindowAxes axes) {
  while (axes.size() < 3) {
    axes.insert(0, {});
  }
  return {axes[0], axes[1], axes[2]};
}

bool suitsPlaneBlocks(const Window& window, const Dims& kernel, bool separable) {
  constexpr double kMostStagedForTile = 1 << 18;
  constexpr double kMostSteps = 1 << 12;
  double staged = 1;
  double steps = 1;
  for (int axis = 0; axis < kernel.size(); ++axis) {
    const auto taps = static_cast<double>(kernel[axis]);
    staged *= taps * static_cast<double>(window.dilations[axis]) +
              static_cast<double>(kPlaneTileRows * window.strides[axis]);
    steps = separable ? steps + taps : steps * taps;
  }
  return kernel.size() <= 3 && staged <= kMostStagedForTile && steps <= kMostSteps;
}

PlaneBlocks::PlaneBlocks(Context& context, const PlaneAxes& axes, int64_t planes, float padding,
                         int64_t rowStep)
    : kernels_(&context.kernels()),
      axes_(axes),
      box_{.tensorSize = context.input(0).count(), .padding = padding},
      remainders_(std::min(axes.width.stride, axes.width.extent())) {
  const auto& [depth, height, width] = axes_;
  const int64_t lanes = kernels_->lanes;

  // Neighbouring blocks both stage the rows that they share, so a block has several times that
  // many. Tiles of several rows would be half empty on a plane that has only a few.
  const bool takesOneRow = height.output < kPlaneTileRows / 2;
  const int64_t rowGrain = takesOneRow ? 1 : kPlaneTileRows * rowStep;
  const int64_t leastRows =
      takesOneRow ? 1 : roundUp(3 * height.extent() / height.stride + 1, rowGrain);

  // Long rows are read fastest from memory, so they may fill some of the second-level cache. Short
  // ones make a block that fills half of the first.
  constexpr int64_t kMostColumns = 2048;
  const int64_t perInputRow = depth.kernel * remainders_ * sizeOf(kFloat32);
  const int64_t fittingColumns =
      context.settings().level2CacheBytes / 8 / (perInputRow * height.span(leastRows));
  columns_ = evenPiece(width.output, std::clamp(fittingColumns, 4 * lanes, kMostColumns), lanes);
  stagedStride_ =
      roundUp(std::min(columns_, width.output) + (width.extent() - 1) / width.stride, lanes);
  if (!takesOneRow) {
    const int64_t fittingRows =
        context.settings().level1CacheBytes / 2 / (perInputRow * height.stride * stagedStride_);
    rows_ = std::min(evenPiece(height.output, std::max(fittingRows, leastRows), rowGrain),
                     height.output);
  }
  // Channels-last neighbours give each thread some rows of every channel. Taking the blocks in that
  // order too keeps their data on its core.
  const int64_t channels = std::max<int64_t>(context.input(0).dims[1], 1);
  const bool byPixels = context.attributes().flag("among_channels_last") && planes % channels == 0;
  const int64_t together = byPixels ? channels : 1;
  counts_ = {planes / together, depth.output, ceilDivide(height.output, rows_),
             ceilDivide(width.output, columns_), together};

  sliceSize_ = height.span(rows_) * stagedStride_;
  box_.axes[1] = {.size = depth.input,
                  .stride = height.input * width.input,
                  .step = depth.dilation,
                  .count = depth.kernel,
                  .targetStride = sliceSize_};
  box_.axes[2] = {.size = height.input, .stride = width.input, .targetStride = stagedStride_};
  box_.axes[3] = {.size = width.input,
                  .stride = 1,
                  .step = width.stride,
                  .count = stagedStride_,
                  .targetStride = 1};
  const int64_t tileStep = takesOneRow ? 0 : rowStep * height.stride * stagedStride_;
  staged_ = context.workerScratch<float>(remainders_ * depth.kernel * sliceSize_ +
                                         kernels::PlaneBlock::kOverreach * (tileStep + lanes));
}

int64_t PlaneBlocks::stagedOffset(int64_t depth, int64_t rows, int64_t columns) const {
  const int64_t slice =
      columns % axes_.width.stride * axes_.depth.kernel + depth / axes_.depth.dilation;
  return slice * sliceSize_ + rows * stagedStride_ + columns / axes_.width.stride;
}

std::vector<kernels::TapSeries> PlaneBlocks::singleTaps() const {
  std::vector<kernels::TapSeries> taps;
  Dims tap(3, 0);
  do {
    taps.push_back({stagedOffset(tap[0] * axes_.depth.dilation, tap[1] * axes_.height.dilation,
                                 tap[2] * axes_.width.dilation)});
  } while (advance(tap, axes_.kernel()));
  return taps;
}

kernels::PlaneBlock PlaneBlocks::kernelBlock(const Block& block,
                                             const std::vector<kernels::TapSeries>& taps) const {
  return {.source = block.staged,
          .sourceStride = rows_ > 1 ? axes_.height.stride * stagedStride_ : 0,
          .taps = taps.data(),
          .seriesCount = std::ssize(taps),
          .rows = block.rows,
          .columns = block.columns};
}

int64_t PlaneBlocks::outputOffset(const Block& block, int64_t plane) const {
  const auto& [depth, height, width] = axes_;
  return ((plane * depth.output + block.z) * height.output + block.y) * width.output + block.x;
}

void PlaneBlocks::stage(const Block& block, StagedBox& box, float* target) const {
  auto& [planes, depth, height, width] = box.axes;
  box.offset = block.plane * depth.size * depth.stride;
  depth.first = axes_.depth.start(block.z);
  height.first = axes_.height.start(block.y);
  height.count = axes_.height.span(block.rows);
  for (int64_t remainder = 0; remainder < remainders_; ++remainder) {
    width.first = axes_.width.start(block.x) + remainder;
    stageBox(*kernels_, box, target + remainder * depth.count * sliceSize_);
  }
}

void PlaneBlocks::forEach(const RunContext& run, double flopsPerOutput,
                          FunctionRef<void(const Block&)> body) const {
  const auto outputs = static_cast<double>(rows_ * columns_);
  const auto inputs = static_cast<double>(remainders_ * axes_.depth.kernel * sliceSize_);
  const Loop loop{.count = elementCount(counts_),
                  .flopsPerItem = flopsPerOutput * outputs + 4 * inputs,
                  .bytesPerItem = sizeof(float) * (inputs + outputs)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    const Dims place = unflatten(begin, counts_);
    const int64_t together = counts_[4];
    int64_t member = place[4];
    StagedBox box = box_;
    box.tensor = run.input<float>(0);
    float* staged = run.scratch(staged_, worker);
    Block block{.plane = place[0] * together + member,
                .z = place[1],
                .y = place[2] * rows_,
                .x = place[3] * columns_,
                .staged = staged,
                .worker = worker};
    for (int64_t item = begin; item < end; ++item) {
      block.rows = std::min(rows_, axes_.height.output - block.y);
      block.columns = std::min(columns_, axes_.width.output - block.x);
      stage(block, box, staged);
      body(block);
      ++block.plane;
      if (++member < together) {
        continue;
      }
      member = 0;
      const bool endsPlanes = wraps(block.x, columns_, axes_.width) &&
                              wraps(block.y, rows_, axes_.height) && wraps(block.z, 1, axes_.depth);
      block.plane -= endsPlanes ? 0 : together;
    }
  });
}

}  // namespace linnet::cpu
