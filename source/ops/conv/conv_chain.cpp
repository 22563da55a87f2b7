#include "base/arithmetic.h"
#include "ops/conv/linear_operators.h"
#include "ops/conv/window.h"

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

bool suitsChannelWindow(const Dims& weights, const Attributes& attributes, int64_t lanes) {
  const int64_t groups = attributes.integer("group", 1);
  if (groups == 1 || weights.size() < 3 || weights.size() > 4) {
    return false;
  }
  // As a product, a narrow group leaves lanes idle. As a window it needs shuffles instead, which
  // only the tiles for a width of 3 share between outputs.
  const int64_t groupWidth = weights[1];
  const Window window(attributes, weights.size() - 2);
  const bool tiled =
      weights.back() == 3 && window.dilations.back() == 1 && window.strides.back() <= 2;
  return groupWidth > 0 && weights[0] == checkedMultiply(groups, groupWidth) &&
         lanes % groupWidth == 0 && (groupWidth == 1 || tiled || 4 * groupWidth <= lanes);
}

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
