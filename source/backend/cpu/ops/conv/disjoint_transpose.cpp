#include "backend/cpu/ops/conv/disjoint_transpose.h"

#include <algorithm>
#include <memory>

#include "backend/cpu/product/multiplier.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// The taps of the last axis are joined, so a line of the output has as many pixels as one of the
/// input. An item of work takes a block of input pixels through one panel of one tap.
class DisjointTranspose {
 public:
  DisjointTranspose(Context& context, const TransposedGeometry& geometry);

  void operator()(const RunContext& run) const;

 private:
  /// The line of the output that a line of the input reaches through a tap.
  int64_t outputLineOf(int64_t line, int64_t tap) const;

  TransposedGeometry geometry_;
  Activation activation_;
  int64_t pixels_;
  int64_t taps_;
  int64_t blockPixels_ = 0;
  Multiplier multiplier_;
  PackedMatrices weights_;
};

DisjointTranspose::DisjointTranspose(Context& context, const TransposedGeometry& geometry)
    : geometry_(geometry),
      activation_(fusedActivation(context.attributes())),
      pixels_(context.input(0).count() / geometry.inputChannels),
      taps_(context.output(0).count() / (pixels_ * geometry.outputChannels)) {
  const int64_t depth = geometry.inputChannels;
  const int64_t columns = geometry.outputChannels;
  const PanelLayout layout(context.settings(), {.rows = pixels_, .depth = depth}, columns);
  multiplier_ = Multiplier(context, {layout});
  weights_ = PackedMatrices(
      context, layout,
      {.values = {.input = kProductWeights, .depthStride = taps_ * columns, .columnStride = 1},
       .count = taps_,
       .matrixStride = columns});

  // As in any product, weights that do not stay in the cache call for tall blocks.
  const int64_t cacheBytes = context.settings().level2CacheBytes / 4;
  blockPixels_ = multiplier_.blockRows();
  if (taps_ * layout.bytes() > cacheBytes) {
    blockPixels_ = std::max(blockPixels_, cacheBytes / (depth * sizeOf(kFloat32)));
  }
  if (const int64_t width = geometry.axes.back().output; width < 2 * blockPixels_) {
    blockPixels_ = roundUp(blockPixels_, width);
  }
  context.describe("gemm in place",
                   2 * static_cast<double>(context.output(0).count()) * static_cast<double>(depth));
}

int64_t DisjointTranspose::outputLineOf(int64_t line, int64_t tap) const {
  int64_t result = 0;
  int64_t linesBelow = 1;
  for (int axis = geometry_.axes.size() - 2; axis >= 0; --axis) {
    const WindowAxis& along = geometry_.axes[axis];
    result += (line % along.output * along.stride + tap % along.kernel) * linesBelow;
    line /= along.output;
    tap /= along.kernel;
    linesBelow *= along.input;
  }
  return result + line * linesBelow;
}

void DisjointTranspose::operator()(const RunContext& run) const {
  weights_.prepare(run);
  const float* bias = geometry_.prepareBias(run);
  const PanelLayout& layout = multiplier_.layout();
  const int64_t width = geometry_.axes.back().output;
  const int64_t panels = layout.panelCount();
  const auto results = static_cast<double>(std::min(blockPixels_, pixels_) * layout.panelWidth());
  const Loop loop{.count = ceilDivide(pixels_, blockPixels_) * taps_ * panels,
                  .flopsPerItem = 2 * results * static_cast<double>(layout.depth()),
                  .bytesPerItem = 2 * sizeof(float) * results};
  forEachItem(run, loop, [&](int64_t item, int worker, CancelPoll&) {
    const int64_t begin = item / panels / taps_ * blockPixels_;
    const int64_t tap = item / panels % taps_;
    const int64_t column = layout.firstColumn(item % panels);
    const WeightRange range{.firstColumn = column,
                            .endColumn = column + layout.columnsOf(item % panels)};
    const auto multiplyLine = [&](int64_t line, int64_t first, int64_t last) {
      const int64_t outputPixel = outputLineOf(line, tap) * width + first;
      Product product{
          .left = {.data = run.input<float>(0) + (line * width + first) * layout.depth(),
                   .rowStride = layout.depth(),
                   .segmentLength = layout.depth()},
          .rows = last - first,
          .weights = weights_.matrix(run, tap),
          .epilogue = {.output = run.output<float>(0) + outputPixel * layout.columns() + column,
                       .outputStride = layout.columns(),
                       .bias = bias != nullptr ? bias + column : nullptr,
                       .activation = activation_}};
      multiplier_.multiplyRange(run, product, range, worker);
    };
    forEachGroup(begin, std::min(begin + blockPixels_, pixels_), width, multiplyLine);
  });
}

}  // namespace

Task planDisjointTranspose(Context& context, const TransposedGeometry& geometry) {
  constexpr int64_t kLeastWidth = 12;
  const auto isDisjoint = [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.dilation == 1 && axis.padBefore == 0 &&
           axis.input == axis.output * axis.stride;
  };
  if (geometry.groups > 1 || geometry.inputChannels == 0 ||
      geometry.axes.back().output < kLeastWidth ||
      !std::ranges::all_of(geometry.axes, isDisjoint)) {
    return {};
  }
  return [task = std::make_shared<const DisjointTranspose>(context, geometry)](
             const RunContext& run) { (*task)(run); };
}

}  // namespace linnet::cpu
