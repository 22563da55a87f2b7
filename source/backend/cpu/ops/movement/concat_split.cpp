#include "ops/movement/concat_split.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/strided_copy.h"

namespace linnet::cpu {
namespace {

struct PieceCopy {
  int input;
  int output;
  StridedCopy copy;
};

bool hasDenseRows(const Operand& operand) {
  return operand.rowStride <= operand.dims.back();
}

Dims storedStrides(const Operand& operand) {
  Dims stored = operand.dims;
  if (!hasDenseRows(operand)) {
    stored.back() = operand.rowStride;
  }
  return denseStrides(stored);
}

/// A piece that the planner stores inside the whole tensor is already where it belongs. The others
/// share one parallel loop, as each may take less time than handing it to a thread does. An item of
/// that loop is the same fraction of every piece, so a thread keeps to the same rows in all.
void runPieces(const RunContext& run, const std::vector<PieceCopy>& pieces) {
  const auto isDone = [&](const PieceCopy& piece) {
    return piece.copy.isInPlace(run.input(piece.input), run.output(piece.output));
  };
  int64_t fractions = 0;
  double bytes = 0;
  for (const PieceCopy& piece : pieces) {
    if (const Loop& blocks = piece.copy.blocks(); !isDone(piece)) {
      fractions = std::max(fractions, blocks.count);
      bytes += static_cast<double>(blocks.count) * blocks.bytesPerItem;
    }
  }
  if (fractions == 0) {
    return;
  }
  const Loop loop{.count = fractions, .bytesPerItem = bytes / static_cast<double>(fractions)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (const PieceCopy& piece : pieces) {
      run.workers().checkCancelled();
      const int64_t blocks = piece.copy.blocks().count;
      if (!isDone(piece)) {
        piece.copy.copyBlocks(run.input(piece.input), run.output(piece.output),
                              blocks * begin / fractions, blocks * end / fractions);
      }
    }
  });
}

Task copyPieces(Context& context, std::vector<PieceCopy> pieces) {
  if (pieces.empty()) {
    return {};
  }
  context.describe("copy");
  return [pieces = std::move(pieces)](const RunContext& run) { runPieces(run, pieces); };
}

Task planConcat(Context& context) {
  const Operand& whole = context.output(0);
  const int axis = normalizeAxis(context.attributes().integer("axis"), whole.rank());
  const Dims strides = storedStrides(whole);
  std::vector<PieceCopy> pieces;
  int64_t start = 0;
  for (int index = 0; index < context.inputCount(); ++index) {
    const Operand& piece = context.input(index);
    if (piece.dims == whole.dims && hasDenseRows(piece) && hasDenseRows(whole)) {
      context.makeView(0, index);
      return {};
    }
    const CopyRegion region{piece.dims, storedStrides(piece), strides, 0, start * strides[axis]};
    pieces.push_back({index, 0, StridedCopy(context.kernels(), sizeOf(whole.type), region)});
    start += piece.dims[axis];
  }
  return copyPieces(context, std::move(pieces));
}

Task planSplit(Context& context) {
  const Operand& whole = context.input(0);
  const int axis = normalizeAxis(context.attributes().integer("axis", 0), whole.rank());
  const int64_t elementBytes = sizeOf(whole.type);
  const Dims strides = storedStrides(whole);
  const Integers sizes = context.integers(1);
  const int count = context.outputCount();
  std::vector<PieceCopy> pieces;
  int64_t end = 0;
  for (int index = 0; index < count; ++index) {
    const int64_t offset = end * strides[axis];
    end += sizes.empty() ? evenPieceSize(whole.dims[axis], count, index).value() : sizes[index];
    if (!context.hasOutput(index)) {
      continue;
    }
    const Operand& piece = context.output(index);
    const StridedCopy copy(context.kernels(), elementBytes,
                           {piece.dims, strides, storedStrides(piece), offset});
    if (copy.isContiguous() && hasDenseRows(piece) && hasDenseRows(whole)) {
      context.makeView(index, 0, offset * elementBytes);
    } else {
      pieces.push_back({0, index, copy});
    }
  }
  return copyPieces(context, std::move(pieces));
}

}  // namespace

void addConcatAndSplit(CreatorRegistry& registry) {
  registry.add("Concat", {.plan = planConcat, .stridedRows = true});
  registry.add("Split", {.plan = planSplit, .stridedRows = true});
}

}  // namespace linnet::cpu
