/// Makes a ConvChain of each depthwise convolution or pool and its neighbours, and of groups that
/// fit in a vector and their mean.
#include <set>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/pool/pool.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/conv/convolution.h"
#include "ops/pool/pooling.h"

namespace linnet::cpu {
namespace {

void convChainShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  for (const ChainStage stage : {ChainStage::kExpand, ChainStage::kWindow, ChainStage::kProject}) {
    const Attributes attributes = stageAttributes(context.attributes(), stage);
    const int weights = chainInput(stage, kProductWeights);
    if (context.hasInput(weights)) {
      shape = convOutputShape(attributes.flag("planar_input") ? channelsLastShape(shape) : shape,
                              context.shape(weights), attributes);
      checkProductInputs(context, weights, shape, stage == ChainStage::kProject);
    } else if (stage == ChainStage::kWindow) {
      shape = poolOutputShape(shape, attributes);
    }
  }
  context.setShape(0, shape);
  context.setShape(1, withOnePixel(shape));
}

bool canExpand(const Graph& graph, const Node* node) {
  const Constant* weights = denseConvWeights(graph, node);
  if (weights == nullptr || node->input(kProductAddend) != kNoValue) {
    return false;
  }
  // At a unit stride, Winograd saves more than a chain would.
  const Dims& dims = weights->dims();
  const bool suitsWinograd = dims[2] == dims[3] && (dims[2] == 3 || dims[2] == 5) &&
                             allEqual(*node, "strides", 1) && allEqual(*node, "dilations", 1) &&
                             dims[1] >= 8;
  return !suitsWinograd;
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
  if (node.op == kChannelsLastPool || isDepthwiseConv(graph, node)) {
    return true;
  }
  const Constant* weights = constantConvWeights(graph, &node);
  return weights != nullptr && node.input(kProductAddend) == kNoValue &&
         suitsChannelWindow(weights->dims(), node.attributes, lanes) &&
         channelMeanOf(graph, uses, node.outputs[0]) != nullptr;
}

void addStage(Node& chain, ChainStage stage, const Node& node) {
  setStageAttributes(chain.attributes, stage, node.attributes);
  for (const ProductInput input : {kProductWeights, kProductBias, kProductScale, kProductAddend}) {
    if (node.input(input) != kNoValue) {
      setInput(chain, chainInput(stage, input), node.input(input));
    }
  }
}

void fuseConvChains(Graph& graph, const PassContext& context) {
  const UseIndex uses(graph);
  for (Node& window : graph.nodes) {
    if (!startsChain(graph, uses, window, context.lanes) ||
        graph.rank(window.outputs[0]) != kImageRank) {
      continue;
    }
    Node chain{.op = std::string(kConvChain),
               .inputs = {window.inputs[0]},
               .outputs = window.outputs,
               .name = window.name};
    addStage(chain, ChainStage::kWindow, window);
    const Node* expand = uses.privateProducer(window.inputs[0]);
    const bool expands = canExpand(graph, expand);
    if (expands) {
      chain.inputs[0] = expand->inputs[0];
      addStage(chain, ChainStage::kExpand, *expand);
    }
    Node* project = uses.onlyReader(window.outputs[0]);
    // A chain flushes denormals, which a pool on its own must keep.
    const bool convolves = expands || window.op != kChannelsLastPool;
    if (isPointwiseConv(graph, project) && project->inputs[0] == window.outputs[0]) {
      addStage(chain, ChainStage::kProject, *project);
      chain.outputs = project->outputs;
      *project = std::move(chain);
    } else if (Node* mean = convolves ? channelMeanOf(graph, uses, window.outputs[0]) : nullptr) {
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
  registry.define(kConvChain, {.inputs = {1, chainInput(ChainStage::kProject, kProductAddend) + 1},
                               .outputs = {1, 2},
                               .shapes = convChainShapes});
  registry.add(
      kConvChain,
      {.plan = planConvChain, .types = {kFloat32}, .stridedRows = true, .flushesDenormals = true});
}

}  // namespace linnet::cpu
