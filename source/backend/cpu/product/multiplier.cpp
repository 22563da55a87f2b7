#include "backend/cpu/product/multiplier.h"

#include <utility>

#include "base/arithmetic.h"
#include "threading/idle_prefetch.h"

namespace linnet::cpu {
namespace {

using kernels::LeftMatrix;

/// A kernel that expands its panel at each call needs about this many rows to repay that.
constexpr int64_t kRowsPerExpansion = 256;

/// So few rows do little but read the weights from memory, as in a step of decoding.
constexpr int64_t kMostStreamingRows = 2;

/// The time that storing one result takes, in floating-point operations.
constexpr double kEpilogueFlops = 10;

int64_t depthOf(const LeftMatrix& left) {
  return left.segmentCount * left.segmentLength;
}

/// A short last block joins the one before.
bool isOneBlock(int64_t rows, int64_t blockRows) {
  return 2 * rows < 3 * blockRows;
}

/// Cuts along the depth fall on whole cache lines, and between the blocks of a block format.
int64_t depthGrain(const PanelLayout& layout) {
  return std::max<int64_t>(layout.shape().blockSize, 16);
}

/// Narrows `part` to the steps from `begin` up to `end` of the whole, which fall between segments
/// if there are several.
void selectSteps(const LeftMatrix& whole, int64_t begin, int64_t end, int64_t elementBytes,
                 LeftMatrix& part) {
  if (whole.segmentCount > 1) {
    part.segmentOffsets = whole.segmentOffsets + begin / whole.segmentLength;
    part.segmentCount = (end - begin) / whole.segmentLength;
  } else {
    part.data = static_cast<const std::byte*>(whole.data) + begin * elementBytes;
    part.segmentLength = end - begin;
  }
}

/// Some rows of the input or of the results, whichever are longer. In a large tensor they are far
/// from the core.
kernels::Prefetch widestOperand(const Product& product, int64_t elementBytes, int64_t first,
                                int64_t rows) {
  const auto rowsOf = [&](const void* data, int64_t row, int64_t rowBytes) {
    return kernels::Prefetch{static_cast<const std::byte*>(data) + row * rowBytes, rows * rowBytes};
  };
  const LeftMatrix& left = product.left;
  const kernels::Epilogue& epilogue = product.epilogue;
  const int64_t storedBytes = epilogue.storedBytes();
  if (left.rowsPerLine == INT64_MAX &&
      left.rowStride * elementBytes > epilogue.outputStride * storedBytes) {
    return rowsOf(left.data, left.firstRow + first, left.rowStride * elementBytes);
  }
  return epilogue.addend != nullptr
             ? rowsOf(epilogue.addend, first, epilogue.addendStride * storedBytes)
             : rowsOf(epilogue.output, first, epilogue.outputStride * storedBytes);
}

}  // namespace

Multiplier::Multiplier(Context& context, std::vector<PanelLayout> layouts)
    : layouts_(std::move(layouts)), workers_(context.workerCount()) {
  int64_t weightBytes = 0;
  for (const PanelLayout& each : layouts_) {
    if (&each.kernel() != &kernel()) {
      fail(ErrorCode::kInternal, "sibling products have different kernels");
    }
    columns_ += each.columns();
    panels_ += each.panelCount();
    weightBytes = checkedAdd(weightBytes, each.bytes());
  }
  const kernels::ProductShape& shape = layout().shape();
  const int64_t cacheBytes = context.settings().level2CacheBytes;
  const int64_t elementBytes = kernel().elementBytes;
  limitPanelParts(cacheBytes / 8);
  const int64_t blockDepth = blockDepthFor({.segmentLength = std::max<int64_t>(shape.depth, 1)});

  // A shallow product takes more rows at a time, as it spends a clear share on each call. So does
  // one by a single column, which reads its rows only once.
  constexpr int64_t kShallowRowBytes = 256;
  const int64_t blockRowBytes = checkedMultiply(blockDepth, elementBytes);
  constexpr int64_t kTinyDepth = 8;
  blockRows_ = blockDepth <= kTinyDepth || columns_ == 1 ? 384
               : blockRowBytes <= kShallowRowBytes       ? 96
                                                         : 48;
  weightsStayCached_ = weightBytes <= cacheBytes / 4;
  if (!weightsStayCached_) {
    blockRows_ = std::max(blockRows_, cacheBytes / 2 / blockRowBytes);
  }
  if (kernel().workspaceBytes != nullptr) {
    blockRows_ = std::max(blockRows_, kRowsPerExpansion);
    workspace_ = context.workerScratch<std::byte>(kernel().workspaceBytes(shape, blockDepth));
  }
  blockRows_ = roundUp(blockRows_, kernel().tileRows);
  rowBytes_ = kernel().preparedRowBytes != nullptr ? kernel().preparedRowBytes(shape) : 0;
}

void Multiplier::limitPanelParts(int64_t bytes) {
  // With fewer steps, storing and loading the sums would take a clear share of the time.
  constexpr int64_t kLeastSteps = 64;
  const int64_t steps = bytes / kernel().panelWidth / kernel().elementBytes;
  if (kernel().splitsDepth) {
    mostSteps_ = roundUp(std::max(steps, kLeastSteps), depthGrain(layout()));
  }
}

int64_t Multiplier::blockDepthFor(const LeftMatrix& left) const {
  const int64_t depth = depthOf(left);
  if (depth <= mostSteps_) {
    return depth;
  }
  const int64_t even =
      roundUp(ceilDivide(depth, ceilDivide(depth, mostSteps_)), depthGrain(layout()));
  return left.segmentCount > 1
             ? std::max<int64_t>(even / left.segmentLength, 1) * left.segmentLength
             : even;
}

void Multiplier::multiplyRange(const RunContext& run, Product& product, const WeightRange& range,
                               int worker) const {
  product.shape = &layouts_[range.sibling].shape();
  product.workspace = run.scratch(workspace_, worker);
  product.firstStep = range.firstStep;
  const bool cutsDepth = depthOf(product.left) > mostSteps_;
  if (cutsDepth && product.rows <= kMostStreamingRows && kernel().groupSize == nullptr) {
    // The parts of each panel follow one another, so that the weights are read in their order.
    Product panel = product;
    for (WeightRange part = range; part.firstColumn < range.endColumn;
         part.firstColumn = part.endColumn) {
      part.endColumn =
          std::min(part.firstColumn + layouts_[range.sibling].panelWidth(), range.endColumn);
      panel.epilogue.moveWithin(product.epilogue, 0, part.firstColumn - range.firstColumn);
      multiplyInBlocks(panel, part);
    }
  } else if (cutsDepth || !isOneBlock(product.rows, blockRows_)) {
    multiplyInBlocks(product, range);
  } else if (product.rows > 0) {
    multiplyBlock(product, range, {});
  }
}

void Multiplier::multiplyInBlocks(const Product& whole, const WeightRange& range) const {
  const int64_t depth = depthOf(whole.left);
  const int64_t blockDepth = blockDepthFor(whole.left);
  const int64_t elementBytes = kernel().elementBytes;
  Product block = whole;
  for (int64_t row = 0; row < whole.rows; row += block.rows) {
    block.rows = isOneBlock(whole.rows - row, blockRows_) ? whole.rows - row : blockRows_;
    block.left.firstRow = whole.left.firstRow + row;
    block.epilogue.moveWithin(whole.epilogue, row, 0);
    block.epilogue.addendStride = whole.epilogue.addendStride;
    Lookahead ahead{.weightsAreCached = weightsStayCached_ && row > 0};
    if (ahead.weightsAreCached && row + block.rows < whole.rows) {
      ahead.nextRows = widestOperand(whole, elementBytes, row + block.rows, block.rows);
    }
    int64_t step = 0;
    do {
      const int64_t end = std::min(step + blockDepth, depth);
      ahead.moreStepsFollow = end < depth;
      if (blockDepth < depth) {
        selectSteps(whole.left, step, end, elementBytes, block.left);
        block.firstStep = range.firstStep + step;
        block.epilogue.activation = end < depth ? Activation{} : whole.epilogue.activation;
      }
      // After the first part, the stored sums take the place of the bias and the addend.
      if (step > 0) {
        block.epilogue.bias = nullptr;
        block.epilogue.addend = block.epilogue.output;
        block.epilogue.addendStride = block.epilogue.outputStride;
      }
      multiplyBlock(block, range, ahead);
      step = end;
    } while (step < depth);
  }
}

void Multiplier::multiplyBlock(Product& block, const WeightRange& range,
                               const Lookahead& ahead) const {
  const PanelLayout& layout = layouts_[range.sibling];
  const kernels::ProductKernel& kernel = layout.kernel();
  const std::byte* const matrix = block.weights;
  const int64_t panelWidth = layout.panelWidth();
  const int64_t firstPanel = range.firstColumn > 0 ? range.firstColumn / panelWidth : 0;
  int64_t epilogueColumn = range.firstColumn;
  const auto moveEpilogue = [&](int64_t column) {
    if (column != epilogueColumn) {
      block.epilogue.moveWithin(block.epilogue, 0, column - epilogueColumn);
      epilogueColumn = column;
    }
  };
  const auto select = [&](int64_t panel, int64_t endColumn) {
    moveEpilogue(panel * panelWidth);
    block.weights = matrix + layout.offsetOf(panel);
    block.columns = endColumn - panel * panelWidth;
    block.width = layout.widthOf(panel);
  };

  int64_t panel = firstPanel;
  const int64_t fullEnd = std::min(layout.fullColumns(), range.endColumn);
  if (kernel.groupSize != nullptr && fullEnd > range.firstColumn + panelWidth) {
    const int64_t groupSize = kernel.groupSize(block.left, block.rows);
    const int64_t end =
        fullEnd == layout.fullColumns() ? ceilDivide(fullEnd, panelWidth) : fullEnd / panelWidth;
    if (groupSize > 1 && end - panel >= groupSize) {
      select(panel, layout.firstColumn(end));
      block.prefetch = {};
      kernel.multiplyGroup(block, layout.offsetOf(1));
      panel = end;
    }
  }

  const int64_t steps = depthOf(block.left);
  const auto weightsAt = [&](int64_t index, int64_t step) {
    return kernels::Prefetch{matrix + layout.offsetOf(index) + layout.bytesOfSteps(index, step),
                             layout.bytesOfSteps(0, steps)};
  };
  const int64_t rowShare =
      ahead.nextRows.bytes > 0
          ? ahead.nextRows.bytes / ceilDivide(range.endColumn - range.firstColumn, panelWidth)
          : 0;
  for (; panel * panelWidth < range.endColumn; ++panel) {
    const int64_t endColumn = std::min((panel + 1) * panelWidth, range.endColumn);
    select(panel, endColumn);
    if (ahead.weightsAreCached) {
      block.prefetch = {ahead.nextRows.start + (panel - firstPanel) * rowShare, rowShare};
    } else if (endColumn < range.endColumn) {
      block.prefetch = weightsAt(panel + 1, block.firstStep);
    } else {
      // What lies after the last steps of the last panel is, as a rule, needed next.
      block.prefetch =
          weightsAt(ahead.moreStepsFollow ? firstPanel : panel, block.firstStep + steps);
    }
    kernel.multiply(block);
  }
  moveEpilogue(range.firstColumn);
  block.weights = matrix;
}

LeftMatrix Multiplier::preparedRows(const std::byte* data, int32_t zeroPoint) const {
  return {.data = data,
          .rowStride = rowBytes_ / kernel().elementBytes,
          .segmentLength = layout().depth(),
          .zeroPoint = zeroPoint};
}

void Multiplier::reserveForWorkers(Context& context, int64_t rows) {
  if (preparesRows()) {
    workerRows_ = std::clamp<int64_t>(rows, 1, blockRows_);
    prepared_ = context.workerScratch<std::byte>(checkedMultiply(workerRows_, rowBytes_));
  }
}

void Multiplier::multiply(const RunContext& run, Product& product, int worker) const {
  if (preparesRows()) {
    multiplyRows(
        run, [&](int64_t, int) { return product; }, 0, 0, product.rows, worker);
  } else {
    multiplyRange(run, product, {.endColumn = columns_}, worker);
  }
}

void Multiplier::multiplyRows(const RunContext& run, Products products, int64_t index,
                              int64_t begin, int64_t end, int worker) const {
  // Rows that are prepared, or that several siblings read, go a block at a time.
  const int siblings = static_cast<int>(layouts_.size());
  const int64_t most = preparesRows() ? workerRows_ : siblings > 1 ? blockRows_ : INT64_MAX;
  int64_t rows = end - begin;
  if (rows > most) {
    rows = std::min(roundUp(ceilDivide(rows, ceilDivide(rows, most)), kernel().tileRows), most);
  }
  std::byte* prepared = run.scratch(prepared_, worker);
  for (; begin < end; begin += rows) {
    for (int sibling = 0; sibling < siblings; ++sibling) {
      Product product = products(index, sibling);
      keepRows(product, begin, std::min(begin + rows, end));
      if (preparesRows()) {
        if (sibling == 0) {
          kernel().prepareRows(product.left, product.rows, layout().shape(), prepared);
        }
        product.left = preparedRows(prepared, product.left.zeroPoint);
      }
      multiplyRange(run, product, {.endColumn = layouts_[sibling].columns(), .sibling = sibling},
                    worker);
    }
  }
}

void Multiplier::reserveSharedRows(Context& context, int64_t rows) {
  if (preparesRows()) {
    prepared_ = context.scratch<std::byte>(checkedMultiply(rows, rowBytes_));
  }
}

void Multiplier::shareRows(const RunContext& run, const LeftMatrix& left, int64_t rows,
                           int64_t firstShared) const {
  const auto elements = static_cast<double>(layout().depth());
  const Loop loop{
      .count = rows,
      .flopsPerItem = kernel().format == kernels::WeightFormat::kInt8 ? 0 : 24 * elements,
      .bytesPerItem = 2 * static_cast<double>(rowBytes_)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    LeftMatrix part = left;
    part.firstRow += begin;
    kernel().prepareRows(part, end - begin, layout().shape(),
                         run.scratch(prepared_) + (firstShared + begin) * rowBytes_);
  });
}

bool Multiplier::repaysExpansions(int64_t rows) const {
  // Rows through more weights than this would take too long to be cancelled promptly.
  constexpr int64_t kMostWeights = int64_t{1} << 23;
  return kernel().rowsPerExpansion > 0 && rows >= kernel().rowsPerExpansion * workers_ &&
         layout().depth() <= kMostWeights / std::max<int64_t>(columns_, 1);
}

bool Multiplier::dividesRows(int64_t count, int64_t rows) const {
  // Panels that are packed in each run are best multiplied by the thread that packed them.
  const bool packsInRun = count == 1 && panels_ > 1 && !layout().isUnpacked() &&
                          layout().shape().weightsLie != kernels::WeightsLie::kNowhere;
  const bool isTall = rows >= (packsInRun ? 2 : 1) * columns_;
  // Sharing the rows of each of several products would make the threads meet for each.
  return (preparesRows() && count > 1) || (isTall && kernel().workspaceBytes == nullptr) ||
         repaysExpansions(rows);
}

Loop Multiplier::rowLoop(int64_t count) const {
  const auto depth = static_cast<double>(layout().depth());
  const auto columns = static_cast<double>(std::max(columns_, layout().panelWidth()));
  // Rows that repay an expansion are cut into as many equal grains for each worker.
  const int64_t grains =
      repaysExpansions(count) ? count / (kernel().rowsPerExpansion * workers_) * workers_ : 0;
  return {.count = count,
          .grain = grains > 0 ? ceilDivide(count, grains) : kernel().tileRows,
          .flopsPerItem = columns * (2 * kernel().cost * depth + kEpilogueFlops),
          .bytesPerItem = kernel().elementBytes * (depth + columns)};
}

void Multiplier::reserveForThreads(Context& context, int64_t count, int64_t rows) {
  if (dividesRows(count, rows)) {
    reserveForWorkers(context, rows);
  } else {
    reserveSharedRows(context, rows);
  }
}

void Multiplier::multiplyEach(const RunContext& run, int64_t count, int64_t rows,
                              Products products) const {
  if (count == 0 || rows == 0 || columns_ == 0) {
    return;
  }
  if (!dividesRows(count, rows)) {
    const LeftMatrix left = products(0, 0).left;
    if (preparesRows()) {
      shareRows(run, left, rows, 0);
    }
    const bool groups = kernel().groupSize != nullptr && layout().fullColumns() > 0;
    const int64_t groupSize = groups ? kernel().groupSize(left, rows) : 1;
    // Rather than break up its groups, a product with too few of them is divided by rows.
    if (groupSize == 1 || rows == 1 || count * panels_ >= groupSize * run.workers().count()) {
      divideByPanels(run, count, rows, groupSize, products);
      return;
    }
  }
  run.parallelFor(rowLoop(count * rows), [&](int64_t begin, int64_t end, int worker) {
    forEachGroup(begin, end, rows, [&](int64_t index, int64_t first, int64_t last) {
      multiplyRows(run, products, index, first, last, worker);
    });
  });
}

void Multiplier::divideByPanels(const RunContext& run, int64_t count, int64_t rows,
                                int64_t groupSize, Products products) const {
  // An item of work is a piece of a panel's rows. Panels are cut into several only where there are
  // too few to share evenly, or where one would take too long to be cancelled promptly.
  constexpr int64_t kLongPanelRows = 512;
  const int64_t workers = run.workers().count();
  const bool cut =
      groupSize == 1 && (rows > kLongPanelRows || (workers > 1 && count * panels_ < 16 * workers));
  const int64_t pieceRows =
      kernel().workspaceBytes != nullptr ? kRowsPerExpansion : 4 * kernel().tileRows;
  const int64_t pieces = cut ? std::max<int64_t>(rows / pieceRows, 1) : 1;

  const double panelFlops =
      static_cast<double>(layout().panelWidth()) *
      (2 * kernel().cost * static_cast<double>(layout().depth()) + kEpilogueFlops);
  const bool streams = count == 1 && rows <= kMostStreamingRows;
  const Loop loop{
      .count = count * panels_ * pieces,
      .grain = groupSize,
      .flopsPerItem = panelFlops * static_cast<double>(ceilDivide(rows, pieces)),
      .bytesPerItem = static_cast<double>(layout().offsetOf(1)) / static_cast<double>(pieces),
      .streams = streams};
  // By value, as each reference would be one more cache line for a worker to wait for in turn.
  run.parallelFor(
      loop, [this, run, products, pieces, streams](int64_t begin, int64_t end, int worker) {
        forEachGroup(begin, end, panels_ * pieces, [&](int64_t index, int64_t first, int64_t last) {
          for (int sibling = 0; last > 0; ++sibling) {
            const int64_t items = layouts_[sibling].panelCount() * pieces;
            multiplyItems(run, products,
                          {index, sibling, pieces, std::max<int64_t>(first, 0),
                           std::min(last, items), streams},
                          worker);
            first -= items;
            last -= items;
          }
        });
      });
}

void Multiplier::multiplyItems(const RunContext& run, Products products, Items items,
                               int worker) const {
  const auto [index, sibling, pieces, first, end, streams] = items;
  const PanelLayout& layout = layouts_[sibling];
  // The rows come from another core, and so are all asked for at once.
  for (int64_t offset = 0; streams && offset < rowBytes_; offset += kAlignment) {
    __builtin_prefetch(run.scratch(prepared_) + offset);
  }
  // Neighbouring items join again, into some rows of one panel or all rows of several.
  for (int64_t begin = first; begin < end;) {
    const int64_t panel = begin / pieces;
    const int64_t piece = begin % pieces;
    const int64_t joined = std::min(pieces - piece, end - begin);
    const int64_t panels = joined == pieces ? (end - begin) / pieces : 1;
    const WeightRange range{.firstColumn = layout.firstColumn(panel),
                            .endColumn = layout.firstColumn(panel + panels),
                            .sibling = sibling};
    Product product = products(index, sibling);
    if (streams) {
      noteStream(this, product.weights + layout.offsetOf(panel));
    }
    if (preparesRows()) {
      product.left = sharedRows(run, product.left.zeroPoint);
    }
    keepRows(product, product.rows * piece / pieces, product.rows * (piece + joined) / pieces);
    product.epilogue.moveWithin(product.epilogue, 0, range.firstColumn);
    multiplyRange(run, product, range, worker);
    begin += joined * panels;
  }
}

}  // namespace linnet::cpu
