#include "backend/cpu/ops/conv/winograd.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/ops/conv/staging.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using Range = WinogradTiles::Range;

constexpr int64_t kSumBytes = sizeof(float);

int64_t lengthOf(Range range) {
  return range.end - range.begin;
}

/// The tiles along an axis: those inside, and those at the edge.
std::array<Range, 2> splitAxis(const WinogradTiles::Axis& axis) {
  return {Range{0, axis.innerTiles()}, Range{axis.innerTiles(), axis.tilesWith(1)}};
}

/// GCC takes a function that only prefetches to do nothing, and drops its calls.
[[gnu::always_inline]] inline void prefetchShare(const kernels::Prefetch& memory, int64_t share,
                                                 int64_t shares) {
  const int64_t bytes = roundUp(memory.bytes / shares, int64_t{kAlignment});
  const int64_t end = std::min((share + 1) * bytes, memory.bytes);
  for (int64_t offset = share * bytes; offset < end; offset += kAlignment) {
    __builtin_prefetch(memory.start + offset, 0, 2);
  }
}

}  // namespace

int64_t WinogradTiles::Axis::tilesWith(int64_t least) const {
  const int64_t starts = std::max<int64_t>(pixels - (least - 1) * dilation, 0);
  const int64_t period = tile * dilation;
  return starts / period * dilation + std::min(starts % period, dilation);
}

int64_t WinogradTiles::Axis::innerTiles() const {
  // A longer axis would save little by setting its edge apart, and lose the order of its memory.
  constexpr int64_t kMostTiles = 8;
  return tilesWith(tilesWith(1) <= kMostTiles * dilation ? tile : 1);
}

WinogradTiles::WinogradTiles(int64_t images, const Axis& down, const Axis& across)
    : down_(down), across_(across) {
  const auto [upper, bottom] = splitAxis(down);
  const auto [left, right] = splitAxis(across);
  int64_t next = 0;
  const auto region = [&](Range rows, Range columns) {
    const int64_t begin = next;
    next += images * lengthOf(rows) * lengthOf(columns);
    return Region{rows, columns, {begin, next}};
  };
  if (down.side == 1) {
    // The right edge takes the place of the bottom one, and the corner is empty.
    regions_ = {Region{}, region(upper, left), region(upper, right), region(bottom, right)};
  } else {
    regions_ = {region(upper, right), region(upper, left), region(bottom, left),
                region(bottom, right)};
  }
}

WinogradTiles::Place WinogradTiles::placeOf(int64_t tile) const {
  const Region* region = regions_.data();
  while (tile >= region->tiles.end) {
    ++region;
  }
  const int64_t index = tile - region->tiles.begin;
  const int64_t line = index / lengthOf(region->columns);
  const int64_t column = region->columns.begin + index % lengthOf(region->columns);
  return {.image = line / lengthOf(region->rows),
          .row = region->rows.begin + line % lengthOf(region->rows),
          .column = column,
          .leftInRow = region->columns.end - column};
}

Range WinogradTiles::needing(bool lastRow, bool lastColumn) const {
  if (down_.side == 1) {
    return {0, lastColumn ? regions_[kInside].tiles.end : count()};
  }
  const RegionName first = lastColumn ? kInside : kRightEdge;
  const RegionName last = lastRow ? kInside : lastColumn ? kBottomEdge : kCorner;
  return {regions_[first].tiles.begin, regions_[last].tiles.end};
}

WinogradConv::WinogradConv(Context& context, const ConvGeometry& geometry,
                           const WinogradTiles& tiles, const Sizes& sizes)
    : geometry_(geometry),
      sizes_(sizes),
      positions_(tiles.down().side * tiles.across().side),
      tiles_(tiles),
      epilogue_(context, {context.attributes()}),
      multiplier_(context, {PanelLayout(context.settings(),
                                        {.format = sizes.format,
                                         .depth = positions_ * sizes.depth(),
                                         .segmentLength = sizes.depth()},
                                        geometry.outputChannels / geometry.groups)}) {
  // The last part of a row is written in whole vectors.
  const int64_t lanes = context.kernels().lanes;
  rowBytes_ = roundUp(sizes.depth() - sizes.channels + roundUp(sizes.channels, lanes), lanes) *
              layout().kernel().elementBytes;

  // The error of a sum grows with its length, and the last transform magnifies it 6 to 8 times on
  // lines, as on squares. But a line's parts make its sums much longer, so those are cut.
  constexpr int64_t kMostLineSteps = 160;
  if (tiles.down().side == 1) {
    const kernels::ProductKernel& kernel = layout().kernel();
    multiplier_.limitPanelParts(kMostLineSteps * kernel.panelWidth * kernel.elementBytes);
  }

  const int64_t goodTiles = chooseBlockTiles(context.settings());
  blockCount_ = std::max<int64_t>((tiles_.count() + goodTiles / 2) / goodTiles, 1);
  const int64_t workers = context.workerCount();
  // Transformed tiles are slow to pass between cores. Threads keep their own if each has enough to
  // repay reading all the weights, and the tiles are not small beside those.
  constexpr int64_t kTilesToRepayWeights = 32;
  const bool hasFewTiles =
      tiles_.count() < std::max(kTilesToRepayWeights * workers, layout().columns() / 4);
  sharesInput_ =
      geometry.groups == 1 && blockCount_ < workers && layout().panelCount() > 1 && hasFewTiles;
  if (!sharesInput_) {
    blockCount_ = std::min(roundUp(blockCount_, workers / std::gcd(workers, geometry.groups)),
                           tiles_.count());
  }

  const int64_t blockTiles = ceilDivide(tiles_.count(), blockCount_);
  const int64_t inputBytes =
      staggeredBytes((sharesInput_ ? tiles_.count() : blockTiles) * rowBytes_);
  const int64_t productBytes =
      staggeredBytes(std::max(blockTiles, kLeastProductRows) * layout().panelWidth() * kSumBytes);
  inputStride_ = inputBytes / layout().kernel().elementBytes;
  productStride_ = productBytes / kSumBytes;
  transformed_ = sharesInput_ ? context.scratch<std::byte>(positions_ * inputBytes)
                              : context.workerScratch<std::byte>(positions_ * inputBytes);
  products_ = context.workerScratch<std::byte>(positions_ * productBytes);
}

/// Each block reads all the weights, so larger weights call for larger blocks. A line has few
/// positions, so a block can have more of them. The sizes were tuned on Zen 5.
int64_t WinogradConv::chooseBlockTiles(const Settings& settings) {
  const int64_t cacheBytes = settings.level2CacheBytes;
  const int64_t tileRows = layout().kernel().tileRows;
  const bool hasLines = tiles_.down().side == 1;
  if (layout().bytes() < cacheBytes * 2 / 3) {
    return (hasLines ? 4 : 2) * tileRows;
  }
  const int64_t tileBytes = positions_ * (rowBytes_ + layout().panelWidth() * kSumBytes);
  if (hasLines) {
    return std::clamp(2 * cacheBytes / tileBytes, 4 * tileRows, 16 * tileRows);
  }
  // The weights stream from memory, and few tiles share each. If those tiles fetched them from the
  // second-level cache again, they would compete with the stream, and be a fifth slower.
  multiplier_.limitPanelParts(settings.level1CacheBytes * 2 / 3);
  return std::clamp(cacheBytes * 3 / 4 / tileBytes, 4 * tileRows, 8 * tileRows);
}

void WinogradConv::multiplyPositions(const RunContext& run, const Block& block,
                                     const std::byte* weights,
                                     std::span<const kernels::Prefetch> upcoming) const {
  const int64_t elementBytes = layout().kernel().elementBytes;
  const int64_t width = layout().widthOf(block.panel);
  Product product{.left = {.rowStride = rowBytes_ / elementBytes, .segmentLength = sizes_.depth()},
                  .weights = weights,
                  .epilogue = {.outputStride = width}};
  // The padding is computed too, so that the last transform finds whole vectors.
  WeightRange range{.firstColumn = layout().firstColumn(block.panel),
                    .endColumn = layout().firstColumn(block.panel) + width};
  const int64_t lastRow = tiles_.down().side - 1;
  const int64_t lastColumn = tiles_.across().side - 1;
  for (int64_t row = 0, position = 0; row <= lastRow; ++row) {
    for (int64_t column = 0; column <= lastColumn; ++column, ++position) {
      const Range needed = tiles_.needing(row == lastRow, column == lastColumn);
      const int64_t first = std::clamp<int64_t>(needed.begin - block.firstTile, 0, block.tiles);
      product.rows = std::clamp(needed.end - block.firstTile, first, block.tiles) - first;
      product.left.data =
          block.transformed + position * inputStride_ * elementBytes + first * rowBytes_;
      product.epilogue.output =
          block.products + (position * productStride_ + first * width) * sizeof(float);
      range.firstStep = position * sizes_.depth();
      for (const kernels::Prefetch& memory : upcoming) {
        prefetchShare(memory, block.panel * positions_ + position,
                      layout().panelCount() * positions_);
      }
      multiplier_.multiplyRange(run, product, range, block.worker);
    }
  }
}

void WinogradConv::transformTiles(const RunContext& run, int64_t group, int64_t begin, int64_t end,
                                  std::byte* target) const {
  WinogradTiles::Place place{};
  for (int64_t tile = begin; tile < end; ++tile, target += rowBytes_) {
    if (place.leftInRow == 0) {
      place = tiles_.placeOf(tile);
      place.group = group;
    }
    transformTile(run, tile, place, target);
    ++place.column;
    --place.leftInRow;
  }
}

void WinogradConv::computePanel(const RunContext& run, const std::byte* transformed, int64_t group,
                                int64_t block, int64_t panel, int worker) const {
  computeBlock(run, {.group = group,
                     .firstTile = firstTileOf(block),
                     .tiles = firstTileOf(block + 1) - firstTileOf(block),
                     .panel = panel,
                     .worker = worker,
                     .transformed = transformed,
                     .products = run.scratch(products_, worker)});
}

void WinogradConv::run(const RunContext& run) const {
  const int64_t panels = layout().panelCount();
  const auto tileValues = static_cast<double>(layout().depth());
  const double blockFlops =
      2 * layout().kernel().cost * tileValues *
      static_cast<double>(layout().columns() * ceilDivide(tiles_.count(), blockCount_));
  if (!sharesInput_) {
    run.parallelFor({.count = geometry_.groups * blockCount_, .flopsPerItem = blockFlops},
                    [&](int64_t begin, int64_t end, int worker) {
                      std::byte* transformed = run.scratch(transformed_, worker);
                      for (int64_t item = begin; item < end; ++item) {
                        const int64_t group = item / blockCount_;
                        const int64_t block = item % blockCount_;
                        transformTiles(run, group, firstTileOf(block), firstTileOf(block + 1),
                                       transformed);
                        for (int64_t panel = 0; panel < panels; ++panel) {
                          computePanel(run, transformed, group, block, panel, worker);
                        }
                      }
                    });
    return;
  }
  std::byte* transformed = run.scratch(transformed_);
  run.parallelFor({.count = tiles_.count(), .flopsPerItem = 10 * tileValues},
                  [&](int64_t begin, int64_t end, int) {
                    transformTiles(run, 0, begin, end, transformed + begin * rowBytes_);
                  });
  run.parallelFor(
      {.count = panels * blockCount_, .flopsPerItem = blockFlops / static_cast<double>(panels)},
      [&](int64_t begin, int64_t end, int worker) {
        for (int64_t item = begin; item < end; ++item) {
          const int64_t block = item % blockCount_;
          computePanel(run, transformed + firstTileOf(block) * rowBytes_, 0, block,
                       item / blockCount_, worker);
        }
      });
}

}  // namespace linnet::cpu
