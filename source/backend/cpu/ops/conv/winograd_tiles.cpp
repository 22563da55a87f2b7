#include "backend/cpu/ops/conv/winograd_tiles.h"

#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using Range = WinogradTiles::Range;

int64_t lengthOf(Range range) {
  return range.end - range.begin;
}

/// The tiles along an axis: those inside, and the one at the edge if it is set apart.
std::array<Range, 2> splitAxis(int64_t pixels, int64_t tile) {
  // A longer axis would save little, and lose the order of its memory.
  constexpr int64_t kMostTiles = 8;
  const int64_t tiles = ceilDivide(pixels, tile);
  const int64_t inside = tiles <= kMostTiles ? pixels / tile : tiles;
  return {Range{0, inside}, Range{inside, tiles}};
}

}  // namespace

WinogradTiles::WinogradTiles(const ConvGeometry& geometry,
                             const kernels::WinogradTransform& transform)
    : lastPosition_(transform.side - 1) {
  const auto [upper, bottom] = splitAxis(geometry.height().output, transform.tile);
  const auto [left, right] = splitAxis(geometry.width().output, transform.tile);
  int64_t next = 0;
  const auto region = [&](Range rows, Range columns) {
    const int64_t begin = next;
    next += geometry.images * lengthOf(rows) * lengthOf(columns);
    return Region{rows, columns, {begin, next}};
  };
  regions_ = {region(upper, right), region(upper, left), region(bottom, left),
              region(bottom, right)};
}

WinogradTiles::Place WinogradTiles::placeOf(int64_t tile) const {
  const Region* region = regions_.data();
  while (tile >= region->tiles.end) {
    ++region;
  }
  const int64_t index = tile - region->tiles.begin;
  const int64_t line = index / lengthOf(region->columns);
  return {.image = line / lengthOf(region->rows),
          .row = region->rows.begin + line % lengthOf(region->rows),
          .column = region->columns.begin + index % lengthOf(region->columns)};
}

Range WinogradTiles::needing(int row, int column) const {
  const RegionName first = column == lastPosition_ ? kInside : kRightEdge;
  const RegionName last = row == lastPosition_      ? kInside
                          : column == lastPosition_ ? kBottomEdge
                                                    : kCorner;
  return {regions_[first].tiles.begin, regions_[last].tiles.end};
}

}  // namespace linnet::cpu
