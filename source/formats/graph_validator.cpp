#include "formats/graph_validator.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/model_limits.h"

namespace linnet {
namespace {

/// What to do about an unknown operator whose name begins in a certain way.
constexpr std::pair<const char*, const char*> kAdviceOnOperators[] = {
    {"com.microsoft.nchwc.",
     "ONNX Runtime saved this file for one kind of CPU. Use the original model, or save it again "
     "with graph_optimization_level set to ORT_ENABLE_EXTENDED"},
    {"ai.onnx.ml.ZipMap",
     "ZipMap only turns the scores into dictionaries. Export without it: pass "
     "options={'zipmap': False} to skl2onnx, or zipmap=False to onnxmltools' convert_lightgbm"},
};

std::string describeValue(const Graph& graph, ValueId id) {
  const std::string& name = graph.values[id].name;
  return concat("value ", name.empty() ? concat(id) : quote(name));
}

void validateShape(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  if (!value.shape) {
    return;
  }
  // Zeros are left out, so that no product of some of the sizes can overflow either.
  int64_t bits = std::max(bitsOf(value.type), 1);
  for (const Dim& size : *value.shape) {
    if (size.known() && (size.value() < 0 ||
                         __builtin_mul_overflow(bits, std::max<int64_t>(size.value(), 1), &bits))) {
      fail(ErrorCode::kInvalidModel, describeValue(graph, id), " has the impossible shape ",
           *value.shape);
    }
  }
}

/// Follows one graph in running order, to see that each value is written once and then read.
class DataFlow {
 public:
  explicit DataFlow(const Graph& graph) : graph_(graph) {
    written_.reserve(graph.values.size());
    for (const Value& value : graph.values) {
      written_.push_back(value.constant.has_value());
    }
  }

  void write(ValueId id) {
    requireInRange(id);
    if (written_[id]) {
      fail(ErrorCode::kInvalidModel, describeValue(graph_, id), " is written twice");
    }
    written_[id] = true;
  }

  void read(ValueId id) const {
    requireInRange(id);
    if (!written_[id]) {
      fail(ErrorCode::kInvalidModel, describeValue(graph_, id), " is read before it is written");
    }
  }

  void run(const Node& node) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) {
        read(id);
      }
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        write(id);
      }
    }
  }

 private:
  void requireInRange(ValueId id) const {
    require(id >= 0 && id < std::ssize(written_), "there is no value ", id, " among the graph's ",
            written_.size());
  }

  const Graph& graph_;
  std::vector<bool> written_;
};

class GraphValidator {
 public:
  explicit GraphValidator(const OperatorRegistry& registry)
      : registry_(registry), unknown_(registry) {}

  void validateModel(const Graph& graph) {
    validate(graph, 0);
    unknown_.refuseIfAny();
    require(!graph.outputs.empty(), "the model has no outputs");
    require(graph.outputNames.size() == graph.outputs.size(), "the model has ",
            graph.outputs.size(), " outputs but ", graph.outputNames.size(), " names for them");
    std::set<std::string_view> names;
    for (const ValueId id : graph.inputs) {
      const Value& input = graph.values[id];
      require(kAllTypes.contains(input.type), "input ", quote(input.name), " has no type");
      require(names.insert(input.name).second, "two inputs are named ", quote(input.name));
    }
  }

 private:
  void validate(const Graph& graph, int depth) {
    kGraphDepthLimit.check(depth);
    nodes_.spend(std::ssize(graph.nodes));
    values_.spend(std::ssize(graph.values));
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      validateShape(graph, id);
      if (const Constant* constant = graph.constant(id)) {
        validateElements(*constant);
      }
    }
    DataFlow flow(graph);
    for (const ValueId id : graph.inputs) {
      flow.write(id);
    }
    for (const Node& node : graph.nodes) {
      unknown_.check(node.op);
      try {
        flow.run(node);
        validateSignature(graph, node);
        validateAttributes(node, depth);
      } catch (const Failure& failure) {
        failWithin(failure, describe(node));
      }
    }
    for (const ValueId id : graph.outputs) {
      flow.read(id);
    }
  }

  void validateSignature(const Graph& graph, const Node& node) const {
    const OperatorDefinition* definition = registry_.find(node.op);
    if (definition != nullptr && !definition->customRule) {
      checkAttributes(node.attributes, definition->attributes);
      refuseSurplus(graph, node.inputs, definition->inputs.most, "input");
      refuseSurplus(graph, node.outputs, definition->outputs.most, "output");
    }
  }

  void validateAttributes(const Node& node, int depth) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<GraphPtr>(&attribute.content)) {
        validate(**subgraph, depth + 1);
      } else if (const auto* constant = std::get_if<Constant>(&attribute.content)) {
        validateElements(*constant);
      }
    }
  }

  /// Reading any other byte as a bool would be undefined behaviour.
  void validateElements(const Constant& constant) {
    if (constant.type() == kBool && checkedBools_.insert(constant.blob().get()).second) {
      const std::span<const std::byte> bytes = constant.blob()->bytes();
      require(std::all_of(bytes.begin(), bytes.end(),
                          [](std::byte element) { return element <= std::byte{1}; }),
              "a bool constant holds a byte that is neither 0 nor 1");
    }
  }

  const OperatorRegistry& registry_;
  UnknownOperators unknown_;
  Budget nodes_{kNodeLimit};
  Budget values_{kValueLimit};
  std::set<const Blob*> checkedBools_;
};

}  // namespace

void validateGraph(const Graph& graph, const OperatorRegistry& registry) {
  GraphValidator(registry).validateModel(graph);
}

void UnknownOperators::check(std::string_view op) {
  if (registry_.find(op) == nullptr) {
    add(op);
  }
}

void UnknownOperators::refuseIfAny() const {
  std::string list;
  for (const std::string& name : names_) {
    list += concat(list.empty() ? "" : ", ", quote(name));
  }
  for (const auto& [prefix, advice] : kAdviceOnOperators) {
    const auto first = names_.lower_bound(prefix);
    if (first != names_.end() && first->starts_with(prefix)) {
      list += concat(". ", advice);
    }
  }
  requireSupported(names_.empty(), "the model uses ",
                   names_.size() == 1 ? "an operator that is" : "operators that are",
                   " not supported: ", list);
}

}  // namespace linnet
