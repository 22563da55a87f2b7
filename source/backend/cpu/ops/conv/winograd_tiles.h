#pragma once

#include <array>
#include <cstdint>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

/// Numbers the tiles of a convolution's output. A tile that hangs over the right or the bottom edge
/// does not need the last column or row of positions, which on a small map is a clear share of the
/// work. So the order is: right edge, inside, bottom edge, corner. Each position then has one
/// range.
class WinogradTiles {
 public:
  struct Place {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  struct Range {
    int64_t begin;
    int64_t end;
  };

  WinogradTiles(const ConvGeometry& geometry, const kernels::WinogradTransform& transform);

  int64_t count() const { return regions_.back().tiles.end; }

  /// In tiles.
  Place placeOf(int64_t tile) const;

  /// The tiles that need the position in a row and column of the square.
  Range needing(int row, int column) const;

 private:
  /// The same rectangle of tiles in every image.
  struct Region {
    Range rows;
    Range columns;
    Range tiles;
  };

  enum RegionName { kRightEdge, kInside, kBottomEdge, kCorner };

  std::array<Region, 4> regions_{};
  int lastPosition_;
};

}  // namespace linnet::cpu
