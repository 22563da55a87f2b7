/// Where a convolution's input lies in planes, transposing it may cost as much as the convolution.
/// That is so if it has few output channels, or if it is shallow and its output goes straight back
/// into planes. Such a one becomes a PlanarConv, which reads and writes the planes themselves.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/planar_conv.h"
#include "backend/cpu/ops/conv/planar_geometry.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/conv/window.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

/// A kChannelsLastConv with `planar_input`, or with `transposed` such a kChannelsLastConvTranspose.
/// With `planar_output` its output is [N, C, ...] too.
constexpr std::string_view kPlanarConv = "PlanarConv";

void planarConvShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const SymbolicShape output =
      attributes.flag("transposed")
          ? convTransposeLayerShape(context, channelsLastShape(context.shape(0)))
          : convLayerShape(context, 0, attributes, context.shape(0));
  context.setShape(0, attributes.flag("planar_output") ? channelsFirstShape(output) : output);
}

/// Whether the usual product, which may take Winograd's method, would not repay both transposes.
bool isShallowAndLarge(const PlanarFilter& filter, const SymbolicShape& output, int64_t lanes) {
  constexpr int64_t kLeastPixels = 256;
  constexpr int64_t kWinogradChannels = 16;
  // Each box of a transposed convolution reads all its weights, so they must stay in the cache.
  constexpr int64_t kMostTransposedWeights = 128 << 10;
  const Dim pixels = elementCount(output, 1, output.size() - 1);
  if (!pixels.known()) {
    return false;
  }
  const int64_t phases = elementCount(Window(filter.attributes, output.size() - 2).strides);
  if (filter.transposed) {
    return pixels.value() / phases >= kLeastPixels &&
           elementCount(filter.weights) / filter.groups() <= kMostTransposedWeights;
  }
  // A stride keeps a narrow layer from that method, and the usual product of one vector of outputs
  // waits on its loads.
  const bool isNarrow = phases > 1 && filter.groupOutputs() <= lanes;
  // Short vectors take longer over a product, so a deep one repays the transposes. On Zen 3 it
  // gains up to a quarter from 192 inputs on, unless it has few outputs.
  const bool isDeep = lanes <= 8 && filter.groupInputs() >= 192 && filter.groupOutputs() >= 32;
  const bool isPointwise = elementCount(filter.kernel()) == 1;
  return pixels.value() >= kLeastPixels &&
         ((isPointwise && !isDeep) || filter.groupInputs() < kWinogradChannels || isNarrow);
}

void fusePlanarConv(const Graph& graph, const UseIndex& uses, int64_t lanes, Node& conv) {
  const Value& weights = graph.values[conv.inputs[kProductWeights]];
  const std::optional<Dims> dims = weights.shape ? toConcrete(*weights.shape) : std::nullopt;
  const std::optional<SymbolicShape>& output = graph.values[conv.outputs[0]].shape;
  if (!dims || !output || weights.type != kFloat32 || conv.input(kProductAddend) != kNoValue) {
    return;
  }
  const Node* before = uses.producer(conv.inputs[0], "Transpose");
  const bool readsPlanes = conv.attributes.flag("planar_input");
  const PlanarFilter filter{conv.attributes, *dims, conv.op == kChannelsLastConvTranspose};
  const bool isDepthwise =
      filter.groups() > 1 && filter.groupInputs() == 1 && filter.groupOutputs() == 1;
  if ((!readsPlanes && !permutesAs(before, toChannelsLast(dims->size()))) || isDepthwise) {
    return;
  }
  Node* after = uses.onlyReader(conv.outputs[0], "Transpose");
  const bool writesPlanes = permutesAs(after, toChannelsFirst(dims->size()));
  const bool hasFewOutputs = filter.hasFewOutputs(lanes) && (writesPlanes || filter.groups() == 1);
  if (!(hasFewOutputs || (writesPlanes && isShallowAndLarge(filter, *output, lanes))) ||
      !filter.isPossible(graph.constant(conv.inputs[kProductWeights]))) {
    return;
  }
  Node planar = conv;
  planar.op = kPlanarConv;
  planar.inputs[0] = readsPlanes ? conv.inputs[0] : before->inputs[0];
  planar.attributes.set("planar_input", int64_t{1});
  planar.attributes.set("planar_output", int64_t{writesPlanes});
  planar.attributes.set("transposed", int64_t{filter.transposed});
  Node& replaced = writesPlanes ? *after : conv;
  planar.outputs = replaced.outputs;
  replaced = std::move(planar);
}

void fusePlanarConvs(Graph& graph, const PassContext& context) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (node.op == kChannelsLastConv || node.op == kChannelsLastConvTranspose) {
      fusePlanarConv(graph, uses, context.kernels.lanes, node);
    }
  }
}

Task planPlanarConvNode(Context& context) {
  return planPlanarConv(context, context.attributes().flag("transposed"));
}

}  // namespace

void addPlanarConvs(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fusePlanarConvs);
  registry.define(kPlanarConv, {.inputs = {2, kProductInputCount}, .shapes = planarConvShapes});
  registry.add(kPlanarConv,
               {.plan = planPlanarConvNode, .types = {kFloat32}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
