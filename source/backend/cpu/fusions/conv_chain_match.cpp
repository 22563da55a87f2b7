/// Makes a ConvChain of each depthwise convolution or pool and its neighbours, and of groups that
/// fit in a vector and their mean.
#include <set>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/conv_chain.h"
#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/ops/conv/winograd.h"
#include "backend/cpu/ops/pool/pool.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/pool/pooling.h"

namespace linnet::cpu {
namespace {

void convChainTypes(ShapeContext& context) {
  const int weights = layerInput(kProjectLayer, kProductWeights);
  if (context.hasInput(weights)) {
    context.setType(0, storedTypeOf(context.type(weights),
                                    layerAttributes(context.attributes(), kProjectLayer)));
  }
}

void convChainShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  for (const ChainLayer layer : {kExpandLayer, kWindowLayer, kProjectLayer}) {
    const Attributes attributes = layerAttributes(context.attributes(), layer);
    if (context.hasInput(layerInput(layer, kProductWeights))) {
      shape = convLayerShape(context, layer, attributes, shape);
    } else if (layer == kWindowLayer) {
      shape = poolOutputShape(shape, attributes);
    }
  }
  context.setShape(0, shape);
  context.setShape(1, withOnePixel(shape));
}

/// Whether a convolution reads values of this type and multiplies them as they are. One that first
/// quantises floats needs to see all of them.
bool multipliesAs(const Graph& graph, const Node& conv, DataType type) {
  return graph.values[conv.inputs[0]].type == type &&
         (conv.op == kQuantizedConv) == (type == kUInt8);
}

/// Winograd's method saves more than a chain would. Sizes may still be unknown here, so this asks
/// about a large image.
bool prefersWinograd(const kernels::Kernels& kernels, const Node& conv, const Dims& weights,
                     DataType type) {
  constexpr int64_t kLargeSide = 256;
  const Window window(conv.attributes, 2);
  ConvGeometry geometry{.inputType = type,
                        .images = 1,
                        .inputChannels = weights[1],
                        .outputChannels = weights[0],
                        .axes = {},
                        .planarInput = conv.attributes.flag("planar_input")};
  for (const int axis : {0, 1}) {
    geometry.axes.pushBack({.input = INT32_MAX,
                            .output = kLargeSide,
                            .kernel = weights[2 + axis],
                            .stride = window.strides[axis],
                            .dilation = window.dilations[axis]});
  }
  return (type == kFloat32 ? floatWinogradPays : integerWinogradPays)({.kernels = &kernels},
                                                                      geometry);
}

bool canExpand(const Graph& graph, const PassContext& context, const Node* node, DataType type) {
  const Constant* weights = denseConvWeights(graph, node);
  return weights != nullptr && node->input(kProductAddend) == kNoValue &&
         multipliesAs(graph, *node, type) &&
         !prefersWinograd(context.kernels, *node, weights->dims(), type);
}

/// The reader that takes the mean of each channel, as squeeze-and-excitation does.
Node* channelMeanOf(const Graph& graph, const UseIndex& uses, ValueId image) {
  for (Node* reader : uses.readers(image)) {
    const Constant* axes = graph.constant(reader->input(1));
    if (reader->op == "ReduceMean" && reader->attributes.flag("keepdims", true) &&
        axes != nullptr && axes->count() == 2 &&
        std::set{normalizeAxis(axes->integer(0), kImageRank),
                 normalizeAxis(axes->integer(1), kImageRank)} == std::set{1, 2}) {
      return reader;
    }
  }
  return nullptr;
}

/// Narrow groups lie between layers so large that strips slow them, so only a mean repays a chain.
bool startsChain(const Graph& graph, const UseIndex& uses, const Node& node, int64_t lanes) {
  if (node.op == kChannelsLastPool || node.op == kQuantizedMaxPool ||
      isDepthwiseConv(graph, node)) {
    return true;
  }
  const Constant* weights = constantConvWeights(graph, &node);
  return weights != nullptr && node.input(kProductAddend) == kNoValue &&
         suitsChannelWindow(*weights, node.attributes, lanes) &&
         channelMeanOf(graph, uses, node.outputs[0]) != nullptr;
}

void fuseConvChains(Graph& graph, const PassContext& context) {
  const UseIndex uses(graph);
  for (Node& window : graph.nodes) {
    if (!startsChain(graph, uses, window, context.kernels.lanes) ||
        graph.rank(window.outputs[0]) != kImageRank) {
      continue;
    }
    Node chain{.op = std::string(kConvChain),
               .inputs = {window.inputs[0]},
               .outputs = window.outputs,
               .name = window.name};
    const DataType type = graph.values[window.outputs[0]].type;
    addLayer(chain, kWindowLayer, window);
    const Node* expand = uses.privateProducer(window.inputs[0]);
    const bool expands = canExpand(graph, context, expand, type);
    if (expands) {
      chain.inputs[0] = expand->inputs[0];
      addLayer(chain, kExpandLayer, *expand);
    }
    Node* project = uses.onlyReader(window.outputs[0]);
    // A chain flushes denormals, which a pool on its own must keep.
    const bool takesMean = type == kFloat32 && (expands || window.op != kChannelsLastPool);
    if (isPointwiseConv(graph, project) && project->inputs[0] == window.outputs[0] &&
        multipliesAs(graph, *project, type)) {
      addLayer(chain, kProjectLayer, *project);
      chain.outputs = project->outputs;
      *project = std::move(chain);
    } else if (Node* mean = takesMean ? channelMeanOf(graph, uses, window.outputs[0]) : nullptr) {
      Value channelMeans;
      static_cast<ValueFacts&>(channelMeans) = graph.values[mean->outputs[0]];
      chain.outputs.push_back(graph.addValue(std::move(channelMeans)));
      *mean = {.op = "Identity", .inputs = {chain.outputs[1]}, .outputs = mean->outputs};
      window = std::move(chain);
    } else if (expands) {
      window = std::move(chain);
    }
  }
}

}  // namespace

void addConvChains(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseConvChains);
  registry.define(kConvChain, {.inputs = {1, layerInput(kChainLayerCount, kProductInput)},
                               .outputs = {1, 2},
                               .types = convChainTypes,
                               .shapes = convChainShapes});
  registry.add(kConvChain, {.plan = planConvChain, .stridedRows = true, .flushesDenormals = true});
}

}  // namespace linnet::cpu
