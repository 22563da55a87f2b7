#include "formats/onnx/onnx_reader.h"

#include <iterator>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "formats/foreign_file.h"
#include "formats/onnx/function_table.h"
#include "formats/onnx/node_forms.h"
#include "formats/onnx/open_graph.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/type_proto.h"
#include "formats/onnx/upgrades.h"
#include "ops/control/subgraphs.h"

namespace linnet::onnx {
namespace {

struct Scope;

/// An attribute's value, and where it was written: a graph keeps the names of that place.
struct BoundAttribute {
  const AttributeProto* proto;
  const Scope* scope;
};

using BoundAttributes = std::map<std::string_view, BoundAttribute>;

/// One call of a function, or the model's own graph at depth 0.
struct Call {
  std::string name;
  BoundAttributes attributes;
  std::optional<int64_t> opset;
  int depth = 0;
};

/// The names of one graph, or of one call's body.
struct Scope {
  OpenGraph& graph;
  const Call& call;
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, ValueId> names{};

  ValueId find(std::string_view name) const {
    if (name.empty()) {
      return kNoValue;
    }
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto entry = scope->names.find(name); entry != scope->names.end()) {
        return graph.import(scope->graph, entry->second);
      }
    }
    fail(ErrorCode::kInvalidModel, "value ", quote(name), " is read but never written");
  }

  /// The names within a function repeat from call to call, so they are not kept.
  std::string valueName(std::string_view name) const {
    return std::string(call.depth == 0 ? name : "");
  }
};

using Subgraphs = std::vector<std::pair<std::string_view, OpenGraph>>;

/// The checks that the validator cannot make, as by then Linnet's own attributes have been added.
void checkGivenAttributes(const Subgraphs& subgraphs, const Node& node,
                          const OperatorDefinition& definition) {
  for (const AttributeDeclaration& declared : definition.attributes) {
    requireSupported(!declared.isOwn || !node.attributes.has(declared.name), "attribute '",
                     declared.name, "' is not known for this operator");
  }
  for (const auto& [name, subgraph] : subgraphs) {
    checkAttributes({{std::string(name), GraphPtr()}}, definition.attributes);
  }
}

/// All the subgraphs of a node take the same outer values.
void attachSubgraphs(Subgraphs subgraphs, Node& node) {
  std::set<ValueId> used;
  for (const auto& [name, subgraph] : subgraphs) {
    used.insert(subgraph.outerValues().begin(), subgraph.outerValues().end());
  }
  const std::vector<ValueId> outerValues(used.begin(), used.end());
  for (auto& [name, subgraph] : subgraphs) {
    node.attributes.set(name, std::make_shared<Graph>(std::move(subgraph).close(outerValues)));
  }
  node.inputs.insert(node.inputs.end(), outerValues.begin(), outerValues.end());
  node.attributes.set(kOuterInputs, int64_t{std::ssize(outerValues)});
}

class GraphReader {
 public:
  GraphReader(const ModelProto& model, TensorReader tensors, const OperatorRegistry& registry)
      : model_(model),
        registry_(registry),
        functions_(model, registry),
        tensors_(std::move(tensors)) {}

  Graph read() {
    OpenGraph graph(registry_, values_);
    const Call call{"", {}, model_.opset};
    readGraph(model_.graph, Scope{graph, call});
    for (const ValueInfoProto& output : model_.graph.outputs) {
      graph.graph().outputNames.emplace_back(output.name);
    }
    return std::move(graph).close({});
  }

 private:
  void readGraph(const GraphProto& proto, Scope scope) {
    OpenGraph& graph = scope.graph;
    const bool isModel = scope.outer == nullptr;
    graph.graph().values.reserve(proto.initializers.size() + proto.inputs.size() +
                                 proto.nodes.size());
    graph.graph().nodes.reserve(proto.nodes.size());
    for (const EncodedTensor& tensor : proto.initializers) {
      countCopy(std::ssize(tensor.name));
      scope.names[tensor.name] =
          graph.addConstant(tensors_.read(tensor), scope.valueName(tensor.name));
    }
    for (const ValueInfoProto& input : proto.inputs) {
      countCopy(input);
      // An input with an initializer is a weight: before IR version 4 each had to be listed so.
      const auto [entry, isNew] = scope.names.try_emplace(input.name, kNoValue);
      if (isNew) {
        entry->second = graph.addValue(declaredValue(input, isModel));
        graph.graph().inputs.push_back(entry->second);
      } else if (graph.graph().constant(entry->second) == nullptr) {
        fail(ErrorCode::kInvalidModel, "two inputs are named ", quote(input.name));
      }
    }
    readNodes(proto, scope);
    for (const ValueInfoProto& output : proto.outputs) {
      countCopy(output);
      const ValueId id = scope.find(output.name);
      require(id != kNoValue, "an output of a graph has no value");
      graph.graph().outputs.push_back(id);
      declareOutput(graph.graph().values[id], declaredValue(output, isModel));
    }
  }

  /// What is already known of the value is surer than what the file says of it.
  static void declareOutput(Value& value, Value declared) {
    if (value.type == kUndefined) {
      value.type = declared.type;
      value.shape = declared.shape;
    }
    if (value.dimensionNames.empty()) {
      value.dimensionNames = std::move(declared.dimensionNames);
    }
  }

  void readNodes(const GraphProto& proto, Scope& scope) {
    for (const NodeProto& source : proto.nodes) {
      const std::string& prefix = scope.call.name;
      nodes_.spend(1);
      countCopy(source.copiedBytes + std::ssize(prefix));
      Node node{
          .op = source.op.fullName(),
          .name = concat(prefix, prefix.empty() || source.name.empty() ? "" : "/", source.name)};
      try {
        for (const std::string_view name : source.inputs) {
          node.inputs.push_back(scope.find(name));
        }
        if (const FunctionProto* function = functions_.find(source.op)) {
          inlineCall(source, node, *function, scope);
        } else {
          readOperator(source, node, scope);
        }
      } catch (const Failure& failure) {
        failWithin(failure, describe(node));
      }
    }
  }

  void readOperator(const NodeProto& source, Node& node, Scope& scope) {
    OpenGraph& graph = scope.graph;
    Subgraphs subgraphs = readAttributes(bindAttributes(source, scope), node, graph);
    if (node.op == "Constant") {
      require(source.outputs.size() == 1, "it must have one output");
      const std::string_view name = source.outputs.front();
      scope.names[name] = graph.addConstant(constantOf(node, graph.graph()), scope.valueName(name));
      return;
    }
    for (const std::string_view name : source.outputs) {
      node.outputs.push_back(name.empty() ? kNoValue : graph.addValue());
      if (!name.empty()) {
        graph.graph().values.back().name = scope.valueName(name);
        scope.names[name] = node.outputs.back();
      }
    }
    const OperatorDefinition& definition = registry_.at(currentName(node.op));
    normalizeNode(node, definition, graph);
    if (!definition.customRule) {
      checkGivenAttributes(subgraphs, node, definition);
    }
    if (!subgraphs.empty()) {
      attachSubgraphs(std::move(subgraphs), node);
    }
    if (source.op.domain.empty()) {
      require(scope.call.opset.has_value(), "the model imports no opset for ONNX's own operators");
      upgradeNode(node, scope.call.opset.value_or(0), graph);
    }
    graph.append(std::move(node));
  }

  /// A reference to an attribute that the call does not have leaves the attribute out.
  BoundAttributes bindAttributes(const NodeProto& source, const Scope& scope) {
    BoundAttributes bound;
    for (const AttributeProto& attribute : source.attributes) {
      countCopy(attribute.copiedBytes);
      require(!bound.contains(attribute.name), "attribute ", quote(attribute.name),
              " is given twice");
      if (attribute.reference.empty()) {
        bound[attribute.name] = {&attribute, &scope};
        continue;
      }
      require(scope.call.depth > 0, "attribute ", quote(attribute.name),
              " is a reference outside any function");
      const BoundAttributes& given = scope.call.attributes;
      if (const auto entry = given.find(attribute.reference); entry != given.end()) {
        countCopy(entry->second.proto->copiedBytes);
        bound[attribute.name] = entry->second;
      }
    }
    return bound;
  }

  /// Sets the node's attributes but for its graphs, which are returned still open.
  Subgraphs readAttributes(const BoundAttributes& attributes, Node& node, OpenGraph& graph) {
    Subgraphs subgraphs;
    for (const auto& [name, attribute] : attributes) {
      const AttributeProto& proto = *attribute.proto;
      if (const auto* content = std::get_if<Attribute::Content>(&proto.value)) {
        node.attributes.set(name, *content);
      } else if (const auto* tensor = std::get_if<EncodedTensor>(&proto.value)) {
        node.attributes.set(name, tensors_.read(*tensor));
      } else if (const GraphProto* body = proto.graph()) {
        OpenGraph& subgraph = subgraphs.emplace_back(name, graph.makeSubgraph()).second;
        readGraph(*body, Scope{subgraph, attribute.scope->call, attribute.scope});
      } else {
        fail(ErrorCode::kUnsupported, "attribute ", quote(name),
             " is of a kind that is not supported");
      }
    }
    return subgraphs;
  }

  void inlineCall(const NodeProto& source, const Node& node, const FunctionProto& function,
                  Scope& caller) {
    const GraphProto& body = function.body;
    require(
        source.inputs.size() <= body.inputs.size() && source.outputs.size() <= body.outputs.size(),
        "it has ", source.inputs.size(), " inputs and ", source.outputs.size(),
        " outputs; its function has ", body.inputs.size(), " and ", body.outputs.size());
    for (const AttributeProto& attribute : source.attributes) {
      require(function.attributeNames.contains(attribute.name), "attribute ", quote(attribute.name),
              " is not declared by its function");
    }
    Call call{node.name, bindAttributes(source, caller),
              function.opset ? function.opset : model_.opset, caller.call.depth + 1};
    kCallDepthLimit.check(++openCalls_);
    Scope scope{caller.graph, call};
    for (const AttributeProto& fallback : function.defaults) {
      countCopy(fallback.copiedBytes);
      call.attributes.try_emplace(fallback.name, BoundAttribute{&fallback, &scope});
    }
    for (size_t index = 0; index < body.inputs.size(); ++index) {
      countCopy(body.inputs[index]);
      scope.names[body.inputs[index].name] = node.input(index);
    }
    readNodes(body, scope);
    for (size_t index = 0; index < source.outputs.size(); ++index) {
      countCopy(body.outputs[index]);
      const std::string_view name = source.outputs[index];
      const ValueId id = scope.find(body.outputs[index].name);
      caller.names[name] = id;
      if (id != kNoValue && caller.graph.graph().values[id].name.empty()) {
        caller.graph.graph().values[id].name = caller.valueName(name);
      }
    }
    --openCalls_;
  }

  /// Outside functions each part of the file is read once. Inside, it is read once per call.
  void countCopy(int64_t bytes) { inlinedBytes_.spend(openCalls_ > 0 ? bytes : 0); }

  void countCopy(const ValueInfoProto& info) {
    countCopy(static_cast<int64_t>(sizeof(info) + info.name.size()));
    for (const std::string_view part : info.type) {
      countCopy(static_cast<int64_t>(sizeof(std::string_view) + part.size()));
    }
  }

  const ModelProto& model_;
  const OperatorRegistry& registry_;
  FunctionTable functions_;
  TensorReader tensors_;
  Budget nodes_{kNodeLimit};
  Budget values_{kValueLimit};
  Budget inlinedBytes_{kInlinedBytesLimit};
  int openCalls_ = 0;
};

/// Writers put a model's fields in order, and the first is its IR version: a small integer.
bool startsLikeModel(const Blob& file) {
  constexpr std::byte kIrVersionTag{0x08};
  return file.size() > 0 && headOf(file)->bytes().front() == kIrVersionTag;
}

ModelProto parseOrRefuse(const Blob& file) {
  try {
    // So that a huge file of another kind is not read only to be refused.
    require(file.size() <= INT32_MAX || startsLikeModel(file), "it is too large for protobuf");
    return parseModel({reinterpret_cast<const char*>(file.bytes().data()), file.size()});
  } catch (const Failure& failure) {
    require(failure.error().code() != ErrorCode::kInvalidModel || startsLikeModel(file),
            "expected an ONNX, GGUF, .mnn or .lnn model, but the file is none of these");
    throw;
  }
}

}  // namespace

ModelFile readOnnx(const BlobPtr& file, ExternalData& externalData,
                   const OperatorRegistry& registry) {
  const ModelProto model = parseOrRefuse(*file);
  return {.graph = GraphReader(model, TensorReader(file, externalData), registry).read(),
          .format = "onnx",
          .producer = model.producer,
          .properties = model.properties};
}

}  // namespace linnet::onnx
