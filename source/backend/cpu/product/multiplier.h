#pragma once

#include <cstdint>
#include <optional>

#include "backend/cpu/product/panels.h"

namespace linnet::cpu {

/// The rows from `begin` up to `end` of a product.
kernels::Product rowsOf(kernels::Product product, int64_t begin, int64_t end);

/// Calls `body(group, begin, end)` for each part of a range that lies within one group.
template <typename Body>
void forEachGroup(int64_t begin, int64_t end, int64_t groupSize, const Body& body) {
  for (int64_t group = begin / groupSize; group * groupSize < end; ++group) {
    const int64_t first = group * groupSize;
    body(group, std::max(begin, first) - first, std::min(end - first, groupSize));
  }
}

/// Runs products whose `weights` are a whole packed matrix, in blocks that suit the caches. The
/// input is prepared rows if the layout asks for them.
class Multiplier {
 public:
  Multiplier() = default;
  Multiplier(const Settings& settings, int64_t depth, int64_t columns,
             const kernels::HalfGemmKernels* half = nullptr);

  const PanelLayout& layout() const { return layout_; }

  /// How many rows are best multiplied at a time.
  int64_t blockRows() const { return blockRows_; }

  /// Whether threads take rows, and not columns, of products of this many rows.
  bool dividesRows(int64_t rows) const { return rows >= layout_.columns(); }

  /// The loop that divides `count` rows.
  Loop rowLoop(int64_t count) const;

  /// On the calling thread.
  void multiply(const kernels::Product& product) const;

  /// The columns of some panels only. `output`, `bias` and `addend` point at the first of them.
  void multiplyPanels(const kernels::Product& product, int64_t begin, int64_t end) const;

  /// On all threads.
  void multiply(const kernels::Product& product, Workers& workers) const;

  /// On all threads, `count` products of `rows` rows each.
  void multiplyEach(int64_t count, int64_t rows, FunctionRef<kernels::Product(int64_t)> productAt,
                    Workers& workers) const;

 private:
  /// Each panel is cut across into `pieces`, and a thread takes multiples of `grain` of those.
  struct PanelDivision {
    int64_t pieces;
    int64_t grain;
  };

  /// For `count` products like the first. Empty if threads should take rows.
  std::optional<PanelDivision> dividePanels(const kernels::Product& first, int64_t count,
                                            int64_t workers) const;

  /// `part` is a copy of the product that covers a block of rows from `row`.
  void multiplyBlock(const kernels::Product& product, int64_t row, int64_t begin, int64_t end,
                     kernels::Product& part) const;

  /// Whether to use the sparse kernel. The input is sampled only if the panels suit that.
  bool skipsZeros(const kernels::Product& product, int64_t panels) const;

  /// How many of the `left` panels the sparse kernel takes next, or 0.
  int64_t sparseGroup(int64_t left) const;

  void multiplyTiles(const kernels::Product& product, int64_t tilesPerPanel, int64_t begin,
                     int64_t end) const;

  PanelLayout layout_;
  decltype(kernels::GemmKernels::multiply) multiplyPanel_ = nullptr;
  int64_t sparsePanels_ = 0;  ///< The panels, from the first, that the sparse kernel can take.
  int64_t blockDepth_ = 0;
  int64_t blockRows_ = 0;
  bool weightsStayCached_ = false;
};

}  // namespace linnet::cpu
