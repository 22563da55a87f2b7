#include "ops/inference.h"

#include <algorithm>

#include "base/sequence_type.h"
#include "ops/control/shape_check.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

void checkArity(const Arity& arity, size_t count, const char* what) {
  require(count >= static_cast<size_t>(arity.least), "it has ", count, " ", what,
          "; expected at least ", arity.least);
  require(count <= static_cast<size_t>(arity.most), "it has ", count, " ", what,
          "; expected at most ", arity.most);
}

void refuseSequences(const ShapeContext& context) {
  const Node& node = context.node();
  for (int index = 0; index < context.inputCount(); ++index) {
    if (context.hasInput(index) && isSequence(context.type(index))) {
      require(standsAlone(node) || node.op == "Identity" || node.op == kShapeCheck, "input ", index,
              " is a sequence; expected a tensor");
    }
  }
}

void runRules(const OperatorDefinition& definition, ShapeContext& context, bool ranksKnown) {
  if (definition.customRule) {
    definition.customRule(context);
    return;
  }
  if (definition.types != nullptr) {
    definition.types(context);
  }
  if (definition.shapes != nullptr && (ranksKnown || definition.acceptsUnknownRank)) {
    definition.shapes(context);
  }
}

}  // namespace

void applyRules(const Node& node, const OperatorDefinition& definition,
                std::span<const RuleInput> inputs, std::span<ValueFacts> outputs,
                const OperatorRegistry& registry) {
  try {
    checkArity(definition.inputs, inputs.size(), "inputs");
    checkArity(definition.outputs, outputs.size(), "outputs");
    ShapeContext context(node, inputs, outputs, registry);
    for (int index = 0; index < definition.inputs.least; ++index) {
      require(context.hasInput(index), "input ", index, " is missing");
    }
    for (int index = 0; index < definition.outputs.least; ++index) {
      require(context.hasOutput(index) || definition.outputs.most == kVariadic, "output ", index,
              " is missing");
    }
    refuseSequences(context);
    for (ValueFacts& output : outputs) {
      output.type = context.hasInput(0) ? context.type(0) : kUndefined;
      output.shape.reset();
      output.elements.reset();
    }
    runRules(definition, context, std::all_of(inputs.begin(), inputs.end(), [](RuleInput input) {
               return input.facts == nullptr || input.facts->shape;
             }));
  } catch (const Failure& failure) {
    if (node.op == kShapeCheck) {
      throw;  // It has named the model's own node.
    }
    failWithin(failure, describe(node, inputs));
  }
}

RuleInput ruleInputOf(const Graph& graph, ValueId id) {
  return {.facts = id != kNoValue ? &graph.values[id] : nullptr, .constant = graph.constant(id)};
}

void inferNode(Graph& graph, const Node& node, const OperatorRegistry& registry) {
  std::vector<RuleInput> inputs(node.inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = ruleInputOf(graph, node.inputs[index]);
  }
  std::vector<ValueFacts> outputs(node.outputs.size());
  applyRules(node, registry.at(node.op), inputs, outputs, registry);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (const ValueId id = node.outputs[index]; id != kNoValue) {
      static_cast<ValueFacts&>(graph.values[id]) = outputs[index];
    }
  }
}

void inferGraph(Graph& graph, const OperatorRegistry& registry) {
  for (const Node& node : graph.nodes) {
    inferNode(graph, node, registry);
  }
}

void setFacts(ShapeContext& context, int output, const ValueFacts& facts) {
  context.setType(output, facts.type);
  if (facts.shape) {
    context.setShape(output, *facts.shape);
  }
  if (facts.elements) {
    context.setElements(output, *facts.elements);
  }
}

std::string describe(const Node& node, std::span<const RuleInput> inputs) {
  constexpr size_t kMostShown = 8;
  std::string text = describe(node);
  for (size_t index = 0; index < std::min(inputs.size(), kMostShown); ++index) {
    const ValueFacts* facts = inputs[index].facts;
    text += index == 0 ? " with inputs " : ", ";
    if (facts == nullptr) {
      text += "none";
    } else {
      text += facts->shape ? concat(facts->type, " ", *facts->shape) : toString(facts->type);
    }
  }
  return inputs.size() > kMostShown ? text + ", ..." : text;
}

}  // namespace linnet
