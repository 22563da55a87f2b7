/// Convolution by Winograd's method, in floats and in integers.
///
/// A *tile* here is a square of output pixels. The square of input pixels under it, and the
/// weights, are each transformed into as many *positions* as that square has pixels. For each
/// position, the tiles by the transformed weights are then an ordinary matrix product, and a last
/// transform turns the products back into pixels. With tiles of 4 x 4, a 3 x 3 filter takes 36
/// multiplications where the direct product takes 144.
///
/// A dilated convolution is several dense ones, each on the pixels that lie a dilation apart. So
/// its tiles are spread out by the dilation, and interleave.
///
/// The price is the transforms, and weights that are four times as large. So the method pays only
/// where there are many channels to share the transforms, and many tiles to share the weights.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "backend/cpu/ops/conv/conv_geometry.h"
#include "backend/cpu/product/layer.h"

namespace linnet::cpu {

// Each is empty if the convolution is of another kind, or is cheaper done directly.
Task planFloatWinograd(Context& context, const ConvGeometry& geometry);
Task planIntegerWinograd(Context& context, const ConvGeometry& geometry);

// The same decisions for a convolution with constant weights, on an image large enough to repay the
// weights. A pass asks them before it hides a convolution within a fusion.
bool floatWinogradPays(const Settings& settings, const ConvGeometry& geometry);
bool integerWinogradPays(const Settings& settings, const ConvGeometry& geometry);

/// Numbers the tiles of a convolution's output. A tile that hangs over the right or the bottom edge
/// does not need the last column or row of positions, which on a small map is a clear share of the
/// work. So the order is: right edge, inside, bottom edge, corner. The tiles that need a position
/// are then always one range. Lines have no bottom edge, so theirs is the order of memory: inside,
/// right edge. Each thread then reads mostly what it wrote in the layer before.
class WinogradTiles {
 public:
  struct Axis {
    int64_t pixels;
    int64_t tile;  ///< The pixels of a tile.
    int64_t side;  ///< Its positions.
    int64_t dilation = 1;

    /// How many tiles have at least `least` pixels inside the output. They come first.
    int64_t tilesWith(int64_t least) const;

    /// Those that need their last position.
    int64_t innerTiles() const;

    int64_t firstPixelOf(int64_t index) const {
      return dilation == 1 ? index * tile : index / dilation * dilation * tile + index % dilation;
    }
  };

  /// In tiles.
  struct Place {
    int64_t image;
    int64_t row;
    int64_t column;
    int64_t leftInRow;  ///< The tiles from this one on that lie side by side.
    int64_t group = 0;
  };

  struct Range {
    int64_t begin;
    int64_t end;
  };

  WinogradTiles(int64_t images, const Axis& down, const Axis& across);

  const Axis& down() const { return down_; }
  const Axis& across() const { return across_; }
  int64_t count() const { return regions_.back().tiles.end; }
  Place placeOf(int64_t tile) const;

  /// The tiles that need a position, by whether that is in the last row and column of the square.
  Range needing(bool lastRow, bool lastColumn) const;

 private:
  /// The same rectangle of tiles in every image.
  struct Region {
    Range rows;
    Range columns;
    Range tiles;
  };

  enum RegionName { kRightEdge, kInside, kBottomEdge, kCorner };

  Axis down_;
  Axis across_;
  std::array<Region, 4> regions_{};
};

/// The part that does not depend on the number format. Tiles are taken in blocks. For each panel of
/// output channels, a block's positions are multiplied one after another and then turned back into
/// pixels, all within the second-level cache.
class WinogradConv {
 public:
  virtual ~WinogradConv() = default;

  void run(const RunContext& run) const;

 protected:
  struct Sizes {
    kernels::WeightFormat format;
    int64_t channels;  ///< Of the input, with any padding.

    /// The depth of one position has the channels so many times, for the parts of a large filter.
    int64_t parts = 1;

    int64_t depth() const { return parts * channels; }
  };

  /// One worker's block of tiles, by one panel.
  struct Block {
    int64_t group;
    int64_t firstTile;
    int64_t tiles;
    int64_t panel;
    int worker;
    const std::byte* transformed;  ///< [position][tile][channel]
    std::byte* products;           ///< [position][tile][column], in 32 bits.
  };

  /// The products of a block have room for this many tiles at least.
  static constexpr int64_t kLeastProductRows = 8;

  WinogradConv(Context& context, const ConvGeometry& geometry, const WinogradTiles& tiles,
               const Sizes& sizes);

  /// Of one group: a matrix with the depths of all positions, one after another.
  const PanelLayout& layout() const { return multiplier_.layout(); }

  /// Writes a tile's row of the first position, and those of the others `inputStride_` apart.
  virtual void transformTile(const RunContext& run, int64_t tile, const WinogradTiles::Place& place,
                             std::byte* target) const = 0;

  /// Writes the block's pixels, with the help of `multiplyPositions`.
  virtual void computeBlock(const RunContext& run, const Block& block) const = 0;

  /// Meanwhile it fetches this panel's share of the `upcoming` memory into the cache.
  void multiplyPositions(const RunContext& run, const Block& block, const std::byte* weights,
                         std::span<const kernels::Prefetch> upcoming = {}) const;

  ConvGeometry geometry_;
  Sizes sizes_;
  int64_t positions_;
  WinogradTiles tiles_;
  LayerEpilogue epilogue_;

  // From one position to the next, in elements.
  int64_t inputStride_ = 0;
  int64_t productStride_ = 0;

 private:
  int64_t chooseBlockTiles(const Settings& settings);
  int64_t firstTileOf(int64_t block) const { return tiles_.count() * block / blockCount_; }
  void transformTiles(const RunContext& run, int64_t group, int64_t begin, int64_t end,
                      std::byte* target) const;
  void computePanel(const RunContext& run, const std::byte* transformed, int64_t group,
                    int64_t block, int64_t panel, int worker) const;

  Multiplier multiplier_;
  int64_t rowBytes_ = 0;    ///< Of a transformed tile, at one position.
  int64_t blockCount_ = 1;  ///< Of each group.

  /// With few tiles, threads transform them together and then take different panels.
  bool sharesInput_ = false;
  Scratch<std::byte> transformed_;
  Scratch<std::byte> products_;
};

}  // namespace linnet::cpu
