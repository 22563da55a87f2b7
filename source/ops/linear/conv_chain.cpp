#include "ops/linear/linear_operators.h"

namespace linnet {
namespace {

std::string stagePrefix(ChainStage stage) {
  return concat(static_cast<int>(stage), ".");
}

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

}  // namespace

Attributes stageAttributes(const Attributes& chain, ChainStage stage) {
  const std::string prefix = stagePrefix(stage);
  Attributes attributes;
  for (const Attribute& attribute : chain) {
    if (attribute.name.starts_with(prefix)) {
      attributes.set(std::string_view(attribute.name).substr(prefix.size()), attribute.content);
    }
  }
  return attributes;
}

void setStageAttributes(Attributes& chain, ChainStage stage, const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    chain.set(stagePrefix(stage) + attribute.name, attribute.content);
  }
}

void defineConvChain(OperatorRegistry& registry) {
  registry.add(kConvChain, {.inputs = {1, chainInput(ChainStage::kProject, kProductAddend) + 1},
                            .outputs = {1, 2},
                            .shapes = convChainShapes,
                            .internal = true});
}

}  // namespace linnet
