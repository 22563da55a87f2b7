#include "ops/control/shape_check.h"

#include <vector>

#include "ops/inference.h"

namespace linnet {
namespace {

bool knowsEveryInput(const ShapeContext& context) {
  for (int index = 0; index < context.inputCount(); index += 2) {
    const std::optional<SymbolicShape>& shape = context.facts(index).shape;
    if (!shape || !toConcrete(*shape)) {
      return false;
    }
  }
  return true;
}

void runBodyRules(const ShapeContext& context, const Graph& body) {
  std::vector<RuleInput> values(body.values.size());
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    values[id] = ruleInputOf(body, id);
  }
  for (int index = 0; index < context.inputCount(); index += 2) {
    values[body.inputs[index / 2]] =
        context.hasInput(index + 1) ? context.input(index + 1) : RuleInput{&context.facts(index)};
  }
  size_t outputCount = 0;
  for (const Node& node : body.nodes) {
    outputCount += node.outputs.size();
  }
  std::vector<ValueFacts> facts(outputCount);
  std::span<ValueFacts> unused = facts;
  std::vector<RuleInput> inputs;
  for (const Node& node : body.nodes) {
    inputs.clear();
    for (const ValueId id : node.inputs) {
      inputs.push_back(id != kNoValue ? values[id] : RuleInput());
    }
    applyRules(node, context.registry().at(node.op), inputs, unused.first(node.outputs.size()),
               context.registry());
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        values[id] = {&unused.front()};
      }
      unused = unused.subspan(1);
    }
  }
}

void shapeCheckRule(ShapeContext& context) {
  const Graph& body = *context.attributes().graph("body");
  require(context.inputCount() <= 2 * std::ssize(body.inputs), "a shape check has ",
          context.inputCount(), " inputs but its body has ", body.inputs.size());
  context.setType(0, kBool);
  context.setShape(0, {0});
  if (knowsEveryInput(context)) {
    runBodyRules(context, body);
  }
}

}  // namespace

void defineShapeCheck(OperatorRegistry& registry) {
  registry.add(kShapeCheck, {.inputs = {1, kVariadic},
                             .attributes = {attr::graph("body")},
                             .shapes = shapeCheckRule,
                             .shapeInputs = InputSet::odd(),
                             .acceptsUnknownRank = true,
                             .readsOnlyShapes = true});
}

}  // namespace linnet
