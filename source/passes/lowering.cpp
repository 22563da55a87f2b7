#include "passes/lowering.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/control/deferred.h"
#include "ops/lowering_steps.h"

namespace linnet::passes {
namespace {

/// Lowerings lead to more general operators, so only a cycle among them gets this far.
constexpr int kMostRounds = 16;

void lowerNode(const Node& node, GraphBuilder& builder) {
  Graph& graph = builder.graph();
  const size_t nodesBefore = graph.nodes.size();
  try {
    const OperatorDefinition& definition = builder.registry().at(node.op);
    requireSupported(definition.lower != nullptr, "no backend runs this operator");
    builder.nameNodes(node.name);
    const std::vector<ValueId> results = definition.lower(node, builder);
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] != kNoValue) {
        requireSupported(index < results.size() && results[index] != kNoValue, "output ", index,
                         " is not supported");
        builder.replace(node.outputs[index], results[index]);
      }
    }
  } catch (const Failure& failure) {
    // Where a rank is unknown, that may be the cause of any refusal. If not, the run will refuse.
    const bool needsShape = dynamic_cast<const UnknownShape*>(&failure) != nullptr;
    std::optional<Node> deferred = deferNode(graph, node, needsShape);
    if (!deferred || failure.error().code() != ErrorCode::kUnsupported) {
      failWithin(failure, describe(node));
    }
    graph.nodes.resize(nodesBefore);
    graph.nodes.push_back(std::move(*deferred));
  }
}

/// The types that hold every value of `type`.
TypeSet widerTypes(DataType type) {
  switch (type) {
    case kBool:
    case kUInt4:
      return kIntegerTypes | TypeSet{kFloat32};
    case kInt4:
    case kInt8:
      return kSignedTypes | TypeSet{kFloat32};
    case kUInt8:
      return {kInt16, kUInt16, kInt32, kUInt32, kInt64, kUInt64, kFloat32};
    case kInt16:
      return {kInt32, kInt64, kFloat32};
    case kUInt16:
      return {kInt32, kUInt32, kInt64, kUInt64, kFloat32};
    case kInt32:
      return {kInt64};
    case kUInt32:
      return {kInt64, kUInt64};
    case kFloat16:
    case kBFloat16:
      return {kFloat32};
    default:
      return {};
  }
}

DataType chooseWiderType(const Node& node, DataType type, TypeSet supported) {
  for (const DataType wider :
       {kUInt8, kInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64, kUInt64, kFloat32}) {
    if (node.op != "Cast" && supported.contains(wider) && widerTypes(type).contains(wider)) {
      return wider;
    }
  }
  fail(ErrorCode::kUnsupported, describe(node), ": type ", type, " is not supported; it runs in ",
       supported);
}

class Widener {
 public:
  explicit Widener(GraphBuilder& builder) : builder_(builder) {}

  void rewrite(Node node, DataType narrow, DataType wide) {
    builder_.nameNodes(node.name);
    for (ValueId& input : node.inputs) {
      if (input != kNoValue && builder_.type(input) == narrow) {
        input = widened(input, wide);
      }
    }
    const std::vector<ValueId> originals = node.outputs;
    for (ValueId& output : node.outputs) {
      output = output != kNoValue ? builder_.graph().addValue() : kNoValue;
    }
    const std::vector<ValueId> results = node.outputs;
    builder_.keep(std::move(node));
    for (size_t index = 0; index < results.size(); ++index) {
      if (results[index] != kNoValue) {
        restore(originals[index], results[index]);
      }
    }
  }

 private:
  ValueId widened(ValueId id, DataType type) {
    const auto [entry, isNew] = wideForms_.try_emplace({id, type}, kNoValue);
    if (isNew) {
      entry->second = builder_.cast(id, type);
    }
    return entry->second;
  }

  void restore(ValueId original, ValueId result) {
    const DataType type = builder_.type(original);
    if (kFloatTypes.contains(type)) {
      wideForms_[{original, builder_.type(result)}] = result;
    }
    builder_.replace(original, builder_.cast(result, type));
  }

  GraphBuilder& builder_;
  std::map<std::pair<ValueId, DataType>, ValueId> wideForms_;
};

}  // namespace

void lowerOperators(Graph& graph, const OperatorRegistry& registry,
                    FunctionRef<bool(const Node&)> runs, FunctionRef<void(Graph&)> cleanUp) {
  GraphBuilder builder(graph, registry);
  for (int round = 0; !std::all_of(graph.nodes.begin(), graph.nodes.end(), runs); ++round) {
    if (round == kMostRounds) {
      fail(ErrorCode::kInternal, "operators are lowered to one another without end");
    }
    for (Node& node : builder.takeNodes()) {
      if (runs(node)) {
        graph.nodes.push_back(std::move(node));
      } else {
        lowerNode(node, builder);
      }
    }
    cleanUp(graph);
  }
}

void legalizeTypes(Graph& graph, const OperatorRegistry& registry,
                   FunctionRef<std::optional<ComputeTypes>(const Node&)> computeTypes) {
  GraphBuilder builder(graph, registry);
  Widener widener(builder);
  for (Node& node : builder.takeNodes()) {
    const std::optional<ComputeTypes> supported = computeTypes(node);
    const ValueId judged = supported ? node.input(supported->input) : kNoValue;
    if (judged == kNoValue || supported->types.contains(builder.type(judged))) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const DataType narrow = builder.type(judged);
    const DataType wide = chooseWiderType(node, narrow, supported->types);
    widener.rewrite(std::move(node), narrow, wide);
  }
}

}  // namespace linnet::passes
