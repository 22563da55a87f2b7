#include "backend/cpu/ops/quantized/integer_panels.h"

#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {

IntegerPanels::IntegerPanels(Context& context, const ByteMatrices& matrices) {
  const kernels::Kernels& kernels = context.kernels();
  layout_.gemm = &kernels.integerGemm;
  layout_.matrices = matrices;
  layout_.isUnsigned = context.input(kProductWeights).type == kUInt8;
  layout_.paddedDepth = roundUp(std::max<int64_t>(matrices.depth, 1), layout_.gemm->depthStep);

  // Panels of nearly equal width, as a narrow last one would load more than it multiplies.
  const int64_t fewest = ceilDivide(matrices.columns, layout_.gemm->panelWidth);
  layout_.width = roundUp(ceilDivide(matrices.columns, fewest), kernels.lanes);
  layout_.panels = ceilDivide(matrices.columns, layout_.width);
  layout_.panelBytes = layout_.gemm->panelBytes(layout_.paddedDepth, layout_.width);
  layout_.matrixBytes = checkedAdd(
      checkedMultiply(layout_.panels - 1, layout_.panelBytes),
      layout_.gemm->panelBytes(layout_.paddedDepth, layout_.columnsOf(layout_.panels - 1)));
  const int64_t bytes = checkedMultiply(matrices.count, layout_.matrixBytes);

  const Constant* constant = context.takeConstant(kProductWeights);
  if (constant == nullptr) {
    scratch_ = context.scratch<std::byte>(bytes);
    return;
  }
  packed_ = context.pack(
      {.sources = {constant->blob()},
       .recipe = concat("int8 gemm ", kernels.integerName, " ", constant->type(), " ",
                        matrices.count, "x", matrices.depth, "x", matrices.columns,
                        matrices.byColumn ? " by column" : " by row", " taps ", matrices.taps),
       .bytes = bytes,
       .pieces = matrices.count * layout_.panels,
       .fill = [layout = layout_, blob = constant->blob()](std::byte* packed, int64_t piece) {
         layout.pack(blob->address(), piece, packed);
       }});
}

void IntegerPanels::Layout::pack(const std::byte* source, int64_t piece, std::byte* packed) const {
  const int64_t matrix = piece / panels;
  const int64_t panel = piece % panels;
  const int64_t columnStride = matrices.byColumn ? matrices.depth : 1;
  gemm->pack({.data = reinterpret_cast<const uint8_t*>(source) +
                      matrix * matrices.depth * matrices.columns + panel * width * columnStride,
              .depthStride = matrices.byColumn ? 1 : matrices.columns,
              .columnStride = columnStride,
              .isUnsigned = isUnsigned,
              .taps = matrices.taps},
             matrices.depth, columnsOf(panel), packed + matrix * matrixBytes + panel * panelBytes);
}

const std::byte* IntegerPanels::prepare(const RunContext& run) const {
  if (packed_ != nullptr) {
    return packed_->data<std::byte>();
  }
  const Loop loop{.count = layout_.matrices.count * layout_.panels,
                  .flopsPerItem = 64 * static_cast<double>(layout_.panelBytes)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t piece = begin; piece < end; ++piece) {
      layout_.pack(run.input(kProductWeights), piece, run.scratch(scratch_));
    }
  });
  return run.scratch(scratch_);
}

}  // namespace linnet::cpu
