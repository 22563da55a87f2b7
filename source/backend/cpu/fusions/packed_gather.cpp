/// Makes a PackedGather of each lookup in an embedding table that is also an output layer, here or
/// in a subgraph, so that only the packed table is resident.
#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/exact_halves.h"
#include "backend/cpu/kernels/coded_panels.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/matmul/matmul.h"
#include "backend/cpu/ops/movement/selection.h"
#include "base/half.h"
#include "graph/use_index.h"
#include "graph/weights.h"
#include "ops/microsoft/microsoft_operators.h"
#include "ops/quantized/block_operators.h"
#include "passes/constant_folding.h"

namespace linnet::cpu {
namespace {

/// Gives columns of a matrix product's weights, read from the form in which that packs them. It has
/// the inputs and attributes of the product's layer, but with indices as its first input. With
/// `zeros_outside`, an index that is out of range gives zeros.
constexpr std::string_view kPackedGather = "PackedGather";

void packedGatherTypes(ShapeContext& context) {
  context.setType(0,
                  hasBlockWeights(context.attributes()) ? kFloat32 : context.type(kProductWeights));
}

void packedGatherShapes(ShapeContext& context) {
  SymbolicShape output = context.shape(0);
  output.pushBack(
      hasBlockWeights(context.attributes())
          ? context.attributes().integer("depth")
          : context.shape(kProductWeights, 2)[context.attributes().flag("transposed") ? 1 : 0]);
  context.setShape(0, output);
}

/// The bytes of a constant of weights, its type, and its rows.
using TableId = std::optional<std::tuple<WeightId, DataType, int64_t>>;

TableId tableIdOf(const Graph& graph, ValueId id) {
  const Constant* table = graph.constant(id);
  return table != nullptr && !table->dims().empty()
             ? TableId({weightIdOf(*table), table->type(), table->dims()[0]})
             : std::nullopt;
}

/// A layer that packs its weights unchanged.
struct TiedLayer {
  Attributes attributes;
  kernels::WeightFormat exactFormat;
  TableId scales;
  TableId zeroPoints;
};

void findTiedLayers(const Graph& graph, const Node& node, std::map<TableId, TiedLayer>& layers) {
  for (int layer = 0; node.op != kQuantizedMatMul && layer < matMulLayerCount(node); ++layer) {
    const auto input = [&](ProductInput which) { return node.input(layerInput(layer, which)); };
    const Constant* weights = graph.constant(input(kProductWeights));
    if (weights == nullptr || !isWeight(*weights) || input(kProductScale) != kNoValue) {
      continue;
    }
    const Attributes attributes = matMulLayerAttributes(node, layer);
    if (attributes.has("format") || attributes.flag("quantize_input") ||
        (weights->dims().size() == 2 &&
         TypeSet{kFloat32, kFloat16, kBFloat16}.contains(weights->type()))) {
      layers[tableIdOf(graph, input(kProductWeights))] = {
          attributes, exactFormatOf(node), tableIdOf(graph, input(kBlockScales)),
          tableIdOf(graph, input(kBlockZeroPoints))};
    }
  }
}

/// Whether a GatherBlockQuantized picks the columns of a MatMulNBits that has coded panels.
bool picksCodedColumns(const Graph& graph, const Node& node, const TiedLayer& layer) {
  const Attributes& product = layer.attributes;
  const Constant& table = *graph.constant(node.inputs[kTableCodes]);
  const BlockTableLayout layout(node.attributes, table.type(), 2);
  const ValueId zeroPoints = node.input(kTableZeroPoints);
  return product.flag("quantize_input") && graph.values[node.outputs[0]].type == kFloat32 &&
         layout.gatherAxis == 0 && layout.quantizeAxis == 1 &&
         layout.bits == product.integer("bits") &&
         layout.blockSize == product.integer("block_size") &&
         layout.blockSize % kernels::kGroupLength == 0 &&
         table.dims()[0] == product.integer("columns") &&
         table.dims()[1] * layout.codesPerElement == product.integer("depth") &&
         tableIdOf(graph, node.inputs[kTableScales]) == layer.scales &&
         tableIdOf(graph, zeroPoints) == layer.zeroPoints &&
         (zeroPoints == kNoValue || layer.zeroPoints);
}

bool picksColumns(const Graph& graph, const Node& node, const TiedLayer& layer) {
  if (graph.rank(node.inputs[0]) != 2) {
    return false;
  }
  if (node.op == "Gather") {
    return layer.attributes.flag("transposed") &&
           normalizeAxis(node.attributes.integer("axis", 0), 2) == 0;
  }
  return node.op == kBlockQuantizedGather
             ? node.attributes.text("format", "") == layer.attributes.text("format", "")
             : node.op == kGatherBlockQuantized && picksCodedColumns(graph, node, layer);
}

/// Where the table is stored as the output layer wants it, a lookup reads its Transpose, which
/// would be folded into a second copy.
void gatherFromTransposes(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    const Node* transpose =
        node.op == "Gather" ? uses.producer(node.inputs[0], "Transpose") : nullptr;
    const Constant* table = transpose != nullptr ? graph.constant(transpose->inputs[0]) : nullptr;
    if (table == nullptr || table->type() != kFloat32 || !isWeight(*table) ||
        !passes::transposesMatrix(graph, *transpose) ||
        normalizeAxis(node.attributes.integer("axis", 0), 2) != 0) {
      continue;
    }
    const ValueId weights = transpose->inputs[0];
    const auto multiplies = [&](const Node* reader) {
      return reader->op == "MatMul" && reader->inputs[1] == weights;
    };
    if (std::ranges::any_of(uses.readers(weights), multiplies)) {
      node.op = kPackedGather;
      node.inputs = {node.inputs[1], weights};
      node.attributes = {};
    }
  }
}

void gatherFromPackedTables(Graph& graph, const PassContext& /*context*/) {
  std::map<TableId, TiedLayer> layers;
  forEachGraph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      findTiedLayers(each, node, layers);
    }
  });
  for (Node& node : graph.nodes) {
    const bool isPacked = node.op == kPackedGather;
    const auto tied = layers.find(tableIdOf(graph, node.input(isPacked ? kProductWeights : 0)));
    if (tied != layers.end() && isPacked) {
      setExactFormat(node, tied->second.exactFormat);
    }
    if (tied == layers.end() || !picksColumns(graph, node, tied->second)) {
      continue;
    }
    Node packed{.op = std::string(kPackedGather),
                .inputs = {node.inputs[1], node.inputs[0]},
                .outputs = node.outputs,
                .attributes = tied->second.attributes,
                .name = node.name};
    setExactFormat(packed, tied->second.exactFormat);
    if (node.op == kGatherBlockQuantized) {
      setInput(packed, kBlockScales, node.input(kTableScales));
      setInput(packed, kBlockZeroPoints, node.input(kTableZeroPoints));
      packed.attributes.set("zeros_outside", int64_t{1});
    }
    node = std::move(packed);
  }
}

/// kernels/product/half_weights.h has the layouts of 16 bits.
void unpackColumn(const PanelLayout& layout, const std::byte* panel, int64_t width, int64_t column,
                  float* target) {
  const auto* floats = reinterpret_cast<const float*>(panel);
  const auto halfAt = [&](int64_t index) {
    uint16_t bits = 0;
    std::memcpy(&bits, panel + width * sizeof(float) + index * sizeof(bits), sizeof(bits));
    return bits;
  };
  const kernels::WeightFormat format = layout.shape().format;
  if (format == kernels::WeightFormat::kCodedBlocks) {
    kernels::unpackCodedColumn(panel, layout.shape(), width, column, target);
    return;
  }
  for (int64_t step = 0; step < layout.depth(); ++step) {
    if (format == kernels::WeightFormat::kFloat32) {
      target[step] = floats[step * width + column];
    } else if (format == kernels::WeightFormat::kFloat16) {
      target[step] = floats[column] * toFloat(Float16{halfAt(step * width + column)});
    } else {
      target[step] = toFloat(BFloat16{halfAt(2 * (step / 2 * width + column) + step % 2)});
    }
  }
}

/// It makes the same request as the product does, so the two are given one copy.
PackedMatrices packTable(Context& context) {
  const Operand& table = context.input(kProductWeights);
  const bool byRows =
      hasBlockWeights(context.attributes()) || context.attributes().flag("transposed");
  const int64_t rows = table.dims[byRows ? 0 : 1];
  const int64_t depth = context.output(0).dims.back();
  if (hasBlockWeights(context.attributes())) {
    return packLayer(context, {context.attributes()}, {.depth = depth}, rows, {});
  }
  const kernels::WeightFormat format =
      table.type == kFloat32 ? exactFormatOf(context.node()) : formatOf(table.type);
  return {context,
          PanelLayout(context.settings(), {.format = format, .depth = depth}, rows),
          {.values = {.input = kProductWeights,
                      .depthStride = byRows ? 1 : rows,
                      .columnStride = byRows ? depth : 1},
           .matrixStride = rows * depth}};
}

Task planPackedGather(Context& context) {
  const PackedMatrices packed = packTable(context);
  const int64_t depth = packed.layout().depth();
  const DataType type = context.output(0).type;
  const Scratch<float> wide = context.workerScratch<float>(type != kFloat32 ? depth : 0);
  // Each element of a row, or each few, lies in a cache line of its own.
  const Loop loop{.count = context.input(0).count(),
                  .bytesPerItem = static_cast<double>(depth * kAlignment)};
  return [=, indexType = context.input(0).type, &elementwise = context.kernels().elementwise,
          zerosOutside = context.attributes().flag("zeros_outside")](const RunContext& run) {
    const PanelLayout& layout = packed.layout();
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t entry = begin; entry < end; ++entry) {
        std::byte* output = run.output(0) + entry * depth * sizeOf(type);
        float* floats =
            type == kFloat32 ? reinterpret_cast<float*>(output) : run.scratch(wide, worker);
        const int64_t index = indexAt(indexType, run.input(0), entry);
        if (zerosOutside && (index < -layout.columns() || index >= layout.columns())) {
          std::fill_n(floats, depth, 0.0F);
          continue;
        }
        const int64_t row = checkedPosition(index, layout.columns());
        const int64_t panel = row / layout.panelWidth();
        unpackColumn(layout, packed.matrix(run) + layout.offsetOf(panel), layout.widthOf(panel),
                     row - layout.firstColumn(panel), floats);
        if (type != kFloat32) {
          elementwise.convert({.inputs = {{floats}}, .output = output, .rows = 1, .columns = depth},
                              type);
        }
      }
    });
  };
}

}  // namespace

void addPackedGathers(CreatorRegistry& registry) {
  registry.addPass(PassStage::kStoredWeights, gatherFromTransposes);
  registry.addPass(PassStage::kFinal, gatherFromPackedTables);
  registry.define(kPackedGather, {.inputs = {2, kProductInputCount},
                                  .types = packedGatherTypes,
                                  .shapes = packedGatherShapes});
  registry.add(kPackedGather, {.plan = planPackedGather});
}

}  // namespace linnet::cpu
