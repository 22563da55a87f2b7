#include "api/custom_operators.h"

#include <algorithm>
#include <vector>

#include "api/extension_adapters.h"
#include "backend/cpu/creator_registry.h"
#include "base/boundary.h"
#include "core/partition.h"
#include "core/slot.h"
#include "ops/composite.h"
#include "ops/microsoft/microsoft_operators.h"

namespace linnet {
namespace {

void inferCustomTypes(const ext::CustomOperator& custom, ShapeContext& context) {
  const NodeAdapter node(context);
  std::vector<DataType> types(context.outputCount(), node.inputType(0));
  unwrap(custom.inferTypes(node, types));
  for (int index = 0; index < context.outputCount(); ++index) {
    if (bitsOf(types[index]) == 0) {
      fail(ErrorCode::kInternal, "its inferTypes gave output ", index, " no type");
    }
    context.setType(index, types[index]);
  }
}

/// Empty until every size is known.
std::optional<std::vector<Shape>> knownInputShapes(const ShapeContext& context) {
  std::vector<Shape> shapes(context.inputCount());
  for (int index = 0; index < context.inputCount(); ++index) {
    if (!context.hasInput(index)) {
      continue;
    }
    const std::optional<SymbolicShape>& shape = context.facts(index).shape;
    const std::optional<Dims> dims = shape ? toConcrete(*shape) : std::nullopt;
    if (!dims) {
      return std::nullopt;
    }
    shapes[index] = toShape(*dims);
  }
  return shapes;
}

void inferCustomShapes(const ext::CustomOperator& custom, ShapeContext& context) {
  const std::optional<std::vector<Shape>> inputs = knownInputShapes(context);
  if (!inputs) {
    if (custom.keepsShape() && context.facts(0).shape) {
      for (int index = 0; index < context.outputCount(); ++index) {
        context.setShape(index, context.shape(0));
      }
    }
    return;
  }
  const Shape first = inputs->empty() ? Shape() : inputs->front();
  std::vector<Shape> outputs(context.outputCount(), first);
  unwrap(custom.inferShapes(NodeAdapter(context), *inputs, outputs));
  for (int index = 0; index < context.outputCount(); ++index) {
    if (!outputs[index].valid() || (custom.keepsShape() && outputs[index] != first)) {
      fail(ErrorCode::kInternal, "its inferShapes gave output ", index, " the shape ",
           toDims(outputs[index]));
    }
    context.setShape(index, toSymbolic(toDims(outputs[index])));
  }
}

/// Whether a custom operator of this name takes the place of the built-in one. So a program that
/// supplies an operator of another domain keeps working once Linnet has its own. Passes know
/// ONNX's operators and ONNX Runtime's quantised ones by name, so those cannot be replaced.
bool yieldsToCustom(std::string_view op, const OperatorDefinition& definition) {
  const bool isForeign = op.starts_with(kMicrosoftDomain) || op.starts_with("ai.onnx.ml.");
  return isComposite(definition) || (isForeign && op != kMatMulNBits && !lowersToQdq(op));
}

OperatorRegistry withoutReplaced(
    const OperatorRegistry& builtins,
    std::span<const std::shared_ptr<const ext::CustomOperator>> operators) {
  OperatorRegistry kept;
  for (const auto& [op, definition] : builtins.entries()) {
    const auto replaces = [&name = op](const auto& custom) {
      return custom && custom->name() == name;
    };
    if (!yieldsToCustom(op, definition) || std::ranges::none_of(operators, replaces)) {
      kept.add(op, definition);
    }
  }
  return kept;
}

}  // namespace

CustomOperators::CustomOperators(
    std::span<const std::shared_ptr<const ext::CustomOperator>> operators) {
  if (operators.empty()) {
    return;
  }
  OperatorRegistry& inFiles =
      fileOperators_.emplace(withoutReplaced(builtinOperators(), operators));
  OperatorRegistry& onCpu =
      registry_.emplace(withoutReplaced(cpu::builtinCreators().operators(), operators));
  for (const std::shared_ptr<const ext::CustomOperator>& custom : operators) {
    if (!custom) {
      fail(ErrorCode::kBadOption, "a custom operator is null");
    }
    const std::string name = custom->name();
    if (name.empty() || name.find(kBackendSeparator) != std::string::npos) {
      fail(ErrorCode::kBadOption, quote(name), " cannot name an operator; expected domain.Name");
    }
    const auto rule = [custom](ShapeContext& context) {
      inferCustomTypes(*custom, context);
      inferCustomShapes(*custom, context);
    };
    // It may keep state or have effects, so it counts as random.
    const OperatorDefinition definition{
        .inputs = {0, kVariadic}, .outputs = {1, kVariadic}, .random = true, .customRule = rule};
    inFiles.add(name, definition);
    onCpu.add(name, definition);
    operators_.emplace(name, custom);
  }
}

const OperatorRegistry& CustomOperators::fileOperators() const {
  return fileOperators_ ? *fileOperators_ : builtinOperators();
}

const OperatorRegistry& CustomOperators::registry() const {
  return registry_ ? *registry_ : cpu::builtinCreators().operators();
}

std::unique_ptr<Execution> CustomOperators::createExecution(const Graph& graph,
                                                            const Node& node) const {
  const auto found = operators_.find(node.op);
  if (found == operators_.end()) {
    return nullptr;
  }
  return adaptExecution(unwrap(found->second->createExecution(NodeAdapter(graph, node))));
}

}  // namespace linnet
