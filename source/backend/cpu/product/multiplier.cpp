#include "backend/cpu/product/multiplier.h"

#include "backend/cpu/kernels/sparse_gemm.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::Product;

Product startingAtColumn(Product product, int64_t column) {
  product.output += column;
  if (product.bias != nullptr) {
    product.bias += column;
  }
  if (product.addend != nullptr) {
    product.addend += column;
  }
  return product;
}

/// Narrows `part` to the depth from `begin` up to `end` of the whole, which fall between runs if
/// there are several.
void selectDepths(const Product& whole, int64_t begin, int64_t end, Product& part) {
  const kernels::GemmInput& input = whole.input;
  part.activation = end < input.runCount * input.runLength ? Activation{} : whole.activation;
  if (input.runCount > 1) {
    part.input.runOffsets = input.runOffsets + begin / input.runLength;
    part.input.runCount = (end - begin) / input.runLength;
  } else {
    part.input.data = input.data + begin;
    part.input.runLength = end - begin;
  }
}

/// A part that `carriesOn` adds to the sums that earlier depths stored.
void selectOutputs(const Product& whole, int64_t row, int64_t column, bool carriesOn,
                   Product& part) {
  part.output = whole.output + row * whole.outputStride + column;
  part.bias = whole.bias != nullptr && !carriesOn ? whole.bias + column : nullptr;
  part.addendStride = carriesOn ? whole.outputStride : whole.addendStride;
  part.addend = carriesOn                 ? part.output
                : whole.addend != nullptr ? whole.addend + row * whole.addendStride + column
                                          : nullptr;
}

kernels::ProductScales scalesOf(const PanelLayout& layout, const Product& product, int64_t panel) {
  return {.rowScales = layout.preparesRows() ? product.input.data + layout.rowScaleAt() : nullptr,
          .columnScales = product.weights + layout.columnScalesAt() + layout.firstColumn(panel)};
}

/// Some rows of the input or of the results, whichever are longer. In a large tensor they are far
/// from the core.
kernels::Prefetch widestOperand(const Product& product, int64_t first, int64_t rows) {
  const kernels::GemmInput& input = product.input;
  if (input.rowsPerLine == INT64_MAX && input.rowStride > product.outputStride) {
    return {input.data + (input.firstRow + first) * input.rowStride, rows * input.rowStride};
  }
  if (product.addend != nullptr) {
    return {product.addend + first * product.addendStride, rows * product.addendStride};
  }
  return {product.output + first * product.outputStride, rows * product.outputStride};
}

}  // namespace

Product rowsOf(Product product, int64_t begin, int64_t end) {
  product.rows = end - begin;
  product.input.firstRow += begin;
  product.output += begin * product.outputStride;
  if (product.addend != nullptr) {
    product.addend += begin * product.addendStride;
  }
  return product;
}

Multiplier::Multiplier(const Settings& settings, int64_t depth, int64_t columns,
                       const kernels::HalfGemmKernels* half)
    : layout_(*settings.kernels, depth, columns, half), multiplyPanel_(layout_.gemm().multiply) {
  if (half != nullptr) {
    multiplyPanel_ = half->multiply;
  } else if (layout_.gemm().sparse != nullptr &&
             layout_.panelWidth() == layout_.gemm().panelWidth) {
    sparsePanels_ = roundUp(columns, settings.kernels->lanes) / layout_.panelWidth();
  }

  // The second-level cache holds a block of the input, a panel, and the next panel as it arrives.
  const int64_t cacheFloats = settings.level2CacheBytes / static_cast<int64_t>(sizeof(float));
  const int64_t deepest = std::max<int64_t>(cacheFloats / 8 / layout_.gemm().panelWidth, 64);
  const int64_t steps = std::max<int64_t>(layout_.depth(), 1);
  constexpr int64_t kDepthStep = 16;  // Whole cache lines.
  blockDepth_ = roundUp(ceilDivide(steps, ceilDivide(steps, deepest)), kDepthStep);

  // Weights that stay cached can be read again for free, so few rows at a time keep the input and
  // output streaming. A shallow product takes more, as it spends a clear share on each call.
  constexpr int64_t kMostDepthOfTallBlocks = 64;
  weightsStayCached_ = layout_.size() <= cacheFloats / 4;
  const int64_t tileRows = layout_.tileRows();
  blockRows_ = (depth <= kMostDepthOfTallBlocks ? 16 : 8) * tileRows;
  if (!weightsStayCached_) {
    blockRows_ = std::max(blockRows_, roundUp(cacheFloats / 2 / blockDepth_, tileRows));
  }
}

void Multiplier::multiply(const Product& product) const {
  multiplyPanels(product, 0, layout_.panelCount());
}

void Multiplier::multiplyPanels(const Product& product, int64_t begin, int64_t end) const {
  // One copy is changed in place. Copying fields that were just written would wait for every
  // store before them, and those include the last tile's.
  Product part = product;
  for (int64_t row = 0; row < product.rows; row += part.rows) {
    // A short last block joins the one before.
    const int64_t rest = product.rows - row;
    part.rows = 2 * rest < 3 * blockRows_ ? rest : blockRows_;
    part.input.firstRow = product.input.firstRow + row;
    multiplyBlock(product, row, begin, end, part);
  }
}

bool Multiplier::skipsZeros(const Product& product, int64_t panels) const {
  const kernels::SparseGemmKernels* sparse = layout_.gemm().sparse;
  return panels > 0 && panels >= sparse->fewestPanels && sparse->pays(product.input, product.rows);
}

int64_t Multiplier::sparseGroup(int64_t left) const {
  const kernels::SparseGemmKernels& sparse = *layout_.gemm().sparse;
  if (left <= sparse.mostPanels) {
    return left < sparse.fewestPanels ? 0 : left;
  }
  // The widest group crowds the first-level cache, so it only saves a remainder.
  return ceilDivide(left, ceilDivide(left, sparse.mostPanels - 1));
}

void Multiplier::multiplyBlock(const Product& product, int64_t row, int64_t begin, int64_t end,
                               Product& part) const {
  const int64_t depth = layout_.depth();
  const int64_t runLength = product.input.runLength;
  const int64_t blockDepth = blockDepth_ < depth && product.input.runCount > 1 && runLength > 0
                                 ? std::max<int64_t>(blockDepth_ / runLength, 1) * runLength
                                 : blockDepth_;
  const auto weightsAt = [&](int64_t panel, int64_t step) {
    return product.weights + layout_.offsetOf(panel, step);
  };
  const kernels::GemmKernels& gemm = layout_.gemm();
  const bool isPlainRow =
      product.rows == 1 && product.input.runOffsets == nullptr && multiplyPanel_ == gemm.multiply;
  int64_t step = 0;
  do {
    const int64_t nextStep = std::min(step + blockDepth, depth);
    if (blockDepth < depth) {
      selectDepths(product, step, nextStep, part);
    }
    const int64_t sparseEnd = std::min(end, sparsePanels_);
    const bool sparse = skipsZeros(part, sparseEnd - begin);
    for (int64_t panel = begin; panel < end; ++panel) {
      selectOutputs(product, row, (panel - begin) * layout_.panelWidth(), step > 0, part);
      part.weights = weightsAt(panel, step);
      part.columns = layout_.columnsOf(panel);
      if (const int64_t group = sparse ? sparseGroup(sparseEnd - panel) : 0; group > 0) {
        part.columns = layout_.firstColumn(panel + group) - layout_.firstColumn(panel);
        gemm.sparse->multiply(part, layout_.offsetOf(1));
        panel += group - 1;
        continue;
      }
      if (isPlainRow && panel + 1 < end && part.columns == gemm.panelWidth &&
          layout_.columnsOf(panel + 1) == gemm.panelWidth) {
        part.columns *= 2;
        gemm.multiplyRowByTwo(part, layout_.offsetOf(1));
        ++panel;
        continue;
      }
      kernels::Prefetch next;
      if (row == 0 || !weightsStayCached_) {
        // After the last panel come, as a rule, the weights that are needed next.
        next.start = panel + 1 < end    ? weightsAt(panel + 1, step)
                     : nextStep < depth ? weightsAt(begin, nextStep)
                                        : weightsAt(panel, depth);
        next.count = layout_.offsetOf(0, nextStep - step);
      } else if (row + part.rows < product.rows) {
        next = widestOperand(product, row + part.rows, part.rows);
        next.count /= end - begin;
        next.start += (panel - begin) * next.count;
      }
      if (multiplyPanel_ != gemm.multiply) {
        part.scales = scalesOf(layout_, product, panel);
      }
      multiplyPanel_(part, layout_.strideOf(panel), next);
    }
    step = nextStep;
  } while (step < depth);
}

void Multiplier::multiplyTiles(const Product& product, int64_t tilesPerPanel, int64_t begin,
                               int64_t end) const {
  while (begin < end) {
    const int64_t panel = begin / tilesPerPanel;
    const int64_t tile = begin % tilesPerPanel;
    const int64_t tiles = std::min(tilesPerPanel - tile, end - begin);
    const int64_t panels = tiles == tilesPerPanel ? (end - begin) / tilesPerPanel : 1;
    const Product rows = rowsOf(product, product.rows * tile / tilesPerPanel,
                                product.rows * (tile + tiles) / tilesPerPanel);
    multiplyPanels(startingAtColumn(rows, layout_.firstColumn(panel)), panel, panel + panels);
    begin += tiles * panels;
  }
}

void Multiplier::multiply(const Product& product, Workers& workers) const {
  multiplyEach(
      1, product.rows, [&](int64_t) { return product; }, workers);
}

Loop Multiplier::rowLoop(int64_t count) const {
  const auto depth = static_cast<double>(layout_.depth());
  const auto columns = static_cast<double>(std::max(layout_.columns(), layout_.panelWidth()));
  return {.count = count,
          .grain = layout_.tileRows(),
          .flopsPerItem = 2 * depth * columns,
          .bytesPerItem = sizeof(float) * (depth + columns)};
}

std::optional<Multiplier::PanelDivision> Multiplier::dividePanels(const Product& first,
                                                                  int64_t count,
                                                                  int64_t workers) const {
  // Every thread reads all of one operand, so that should be the smaller one.
  if (dividesRows(first.rows)) {
    return std::nullopt;
  }
  const int64_t panels = count * layout_.panelCount();
  if (skipsZeros(first, sparsePanels_)) {
    const int64_t group = layout_.gemm().sparse->fewestPanels;
    if (panels < group * workers) {
      return std::nullopt;
    }
    return PanelDivision{.pieces = 1, .grain = group};
  }
  // Panels are cut across only where there are too few to share evenly, or they take long.
  constexpr int64_t kTilesPerPiece = 4;
  constexpr int64_t kLongPanelRows = 512;
  const bool cut = first.rows > kLongPanelRows || (workers > 1 && panels < 16 * workers);
  return PanelDivision{
      .pieces = cut ? std::max<int64_t>(first.rows / (kTilesPerPiece * layout_.tileRows()), 1) : 1,
      .grain = first.rows == 1 ? 2 : 1};
}

void Multiplier::multiplyEach(int64_t count, int64_t rows, FunctionRef<Product(int64_t)> productAt,
                              Workers& workers) const {
  if (count == 0 || rows == 0 || layout_.columns() == 0) {
    return;
  }
  const std::optional<PanelDivision> division = dividePanels(productAt(0), count, workers.count());
  if (!division) {
    workers.parallelFor(rowLoop(count * rows), [&](int64_t begin, int64_t end, int) {
      forEachGroup(begin, end, rows, [&](int64_t index, int64_t first, int64_t last) {
        multiply(rowsOf(productAt(index), first, last));
      });
    });
    return;
  }

  const int64_t pieces = division->pieces;
  const double panelSize = static_cast<double>(layout_.depth() * layout_.panelWidth());
  const Loop loop{.count = count * layout_.panelCount() * pieces,
                  .grain = division->grain,
                  .flopsPerItem = 2 * panelSize * static_cast<double>(ceilDivide(rows, pieces)),
                  .bytesPerItem = sizeof(float) * panelSize / static_cast<double>(pieces)};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    forEachGroup(begin, end, layout_.panelCount() * pieces,
                 [&](int64_t index, int64_t first, int64_t last) {
                   multiplyTiles(productAt(index), pieces, first, last);
                 });
  });
}

}  // namespace linnet::cpu
