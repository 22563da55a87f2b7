/// The driver of every matrix product: it cuts one into blocks for the caches, and divides it among
/// threads.
///
/// **Blocking.** A microkernel reads its panel once for each tile of rows, and each row once for
/// each panel, so both must come from a cache. The driver takes a block of rows through all the
/// panels before it moves to the next block. How tall a block is depends on the weights:
///
/// - If they all fit in a quarter of the second-level cache, reading them again costs nothing.
///   Blocks are then low, so that the input and the output stream through the first-level cache.
/// - Otherwise each block fetches the weights from further away, and so is as tall as half of the
///   second-level cache allows. While one panel is multiplied, the next one is prefetched.
///
/// A panel that would fill more than an eighth of that cache is cut along its depth, and each part
/// adds to the sums that the one before stored. Where those cuts fall decides the rounding, so it
/// depends on the depth and the cache alone, and never on the threads.
///
/// **Threads.** Whichever operand is not divided is read by every thread, so that should be the
/// smaller one. With more rows than columns, threads take rows; otherwise they take panels. A
/// node whose workers pack their own matrices divides the rows itself. A kernel that expands its
/// panels does so at each call, so threads take its panels, unless that is cheap and there are rows
/// enough for each. Rows then stay with one core from layer to layer.
///
/// **Prepared rows.** Some kernels cannot read the left matrix as it lies, and want it gathered,
/// narrowed or rounded first. A thread that has rows to itself prepares a block at a time, in its
/// own cache. Threads that take panels all need every row, so they first prepare them together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/cpu/product/panels.h"

namespace linnet::cpu {

using kernels::Product;

inline void keepRows(Product& product, int64_t begin, int64_t end) {
  product.rows = end - begin;
  product.left.firstRow += begin;
  product.epilogue.moveWithin(product.epilogue, begin, 0);
}

/// A part of the right matrix.
struct WeightRange {
  int64_t firstColumn = 0;  ///< The first of a panel.
  int64_t endColumn = 0;
  int64_t firstStep = 0;  ///< The left matrix says how many steps follow.
  int sibling = 0;
};

/// Calls `body(group, begin, end)` for each part of a range that lies within one group.
template <typename Body>
void forEachGroup(int64_t begin, int64_t end, int64_t groupSize, const Body& body) {
  for (int64_t group = begin / groupSize; group * groupSize < end; ++group) {
    const int64_t first = group * groupSize;
    body(group, std::max(begin, first) - first, std::min(end - first, groupSize));
  }
}

class Multiplier {
 public:
  /// Gives a product by its number, and by that of its sibling.
  using Products = FunctionRef<Product(int64_t index, int sibling)>;

  Multiplier() = default;

  /// Several layouts are *siblings*: matrices that have one kernel and one depth, and multiply the
  /// same rows. They are blocked and divided as if they were one.
  Multiplier(Context& context, std::vector<PanelLayout> layouts);

  /// Cuts the depth, if the kernel can, so that each part of a panel has at most this many bytes.
  void limitPanelParts(int64_t bytes);

  const PanelLayout& layout() const { return layouts_[0]; }

  /// How many rows are best multiplied at a time.
  int64_t blockRows() const { return blockRows_; }

  /// Whether threads take rows, and not panels, of `count` products of this many rows.
  bool dividesRows(int64_t count, int64_t rows) const;

  /// The loop that divides `count` rows.
  Loop rowLoop(int64_t count) const;

  // There are three ways to multiply. Each has a function that reserves its scratch, which does
  // nothing unless the kernel prepares its rows.
  //
  // A product that is passed by reference is changed in place, and then put back as it was. A copy
  // would read fields that were just written, and so wait for every store before them, the last
  // tile's included. That cost the many small products of Winograd's method a tenth of their time.

  /// On all threads, `count` products of `rows` rows each.
  void reserveForThreads(Context& context, int64_t count, int64_t rows);
  void multiplyEach(const RunContext& run, int64_t count, int64_t rows, Products products) const;

  /// On one worker, a product of any size. `rows` is the most that is usual.
  void reserveForWorkers(Context& context, int64_t rows);
  void multiply(const RunContext& run, Product& product, int worker) const;

  /// On one worker, by part of the weights. The epilogue points at the first column of that part.
  /// If the kernel prepares its rows, they are `sharedRows`, which `shareRows` fills on all
  /// threads.
  void reserveSharedRows(Context& context, int64_t rows);
  void multiplyRange(const RunContext& run, Product& product, const WeightRange& range,
                     int worker) const;
  bool preparesRows() const { return rowBytes_ > 0; }
  void shareRows(const RunContext& run, const kernels::LeftMatrix& left, int64_t rows,
                 int64_t firstShared) const;
  kernels::LeftMatrix sharedRows(const RunContext& run, int32_t zeroPoint = 0) const {
    return preparedRows(run.scratch(prepared_), zeroPoint);
  }

 private:
  const kernels::ProductKernel& kernel() const { return layout().kernel(); }
  kernels::LeftMatrix preparedRows(const std::byte* data, int32_t zeroPoint) const;

  /// The steps that a product by this left matrix takes at a time.
  int64_t blockDepthFor(const kernels::LeftMatrix& left) const;

  void multiplyInBlocks(const Product& whole, const WeightRange& range) const;

  /// Takes a block through the panels of the range. Meanwhile it prefetches `nextRows` if there are
  /// any, or else weights, unless they are known to be cached.
  struct Lookahead {
    bool weightsAreCached = false;
    bool moreStepsFollow = false;
    kernels::Prefetch nextRows{};
  };
  void multiplyBlock(Product& block, const WeightRange& range, const Lookahead& ahead) const;

  /// Whether there are rows enough for each thread to expand every panel for itself.
  bool repaysExpansions(int64_t rows) const;

  void multiplyRows(const RunContext& run, Products products, int64_t index, int64_t begin,
                    int64_t end, int worker) const;
  void divideByPanels(const RunContext& run, int64_t count, int64_t rows, int64_t groupSize,
                      Products products) const;

  /// Some of the items of one sibling, each of which is one of `pieces` of a panel's rows.
  struct Items {
    int64_t index;
    int sibling;
    int64_t pieces;
    int64_t begin;
    int64_t end;
    bool streams;
  };
  void multiplyItems(const RunContext& run, Products products, Items items, int worker) const;

  std::vector<PanelLayout> layouts_;
  int64_t columns_ = 0;  ///< Of all siblings.
  int64_t panels_ = 0;
  int64_t workers_ = 1;
  int64_t mostSteps_ = INT64_MAX;
  int64_t blockRows_ = 0;
  bool weightsStayCached_ = false;

  int64_t rowBytes_ = 0;  ///< Of a prepared row.
  int64_t workerRows_ = 0;
  Scratch<std::byte> prepared_;
  Scratch<std::byte> workspace_;
};

}  // namespace linnet::cpu
