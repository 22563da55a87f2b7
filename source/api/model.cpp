#include "api/model.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "backend/cpu/cpu_pipeline.h"
#include "base/sequence_type.h"
#include "core/runtime_registry.h"
#include "graph/weights.h"
#include "ops/composite.h"
#include "ops/control/shape_check.h"
#include "ops/control/subgraphs.h"
#include "ops/inference.h"
#include "ops/quantized/block_operators.h"

namespace linnet {
namespace {

TensorInfo describeTensor(const std::string& name, const Value& value) {
  TensorInfo info = {name, value.type, std::nullopt};
  if (!value.shape) {
    return info;
  }
  std::vector<Dimension>& shape = info.shape.emplace(value.shape->size());
  for (int axis = 0; axis < value.shape->size(); ++axis) {
    if (const Dim& size = (*value.shape)[axis]; size.known()) {
      shape[axis].size = size.value();
    }
    if (value.dimensionNames.size() == shape.size()) {
      shape[axis].name = value.dimensionNames[axis];
    }
  }
  return info;
}

/// Counts operators and weights.
ModelSummary summarize(const Graph& graph) {
  ModelSummary summary;
  std::map<std::string, size_t> operators;
  std::unordered_set<const std::byte*> counted;  // Subgraphs repeat outer constants.
  const auto addWeights = [&](const Constant* weights, const BlockTraits* blocks) {
    if (weights != nullptr && counted.insert(weights->blob()->address()).second) {
      summary.weightCount +=
          blocks != nullptr ? weights->count() / blocks->bytes * blocks->weights : weights->count();
      summary.weightBytes += weights->blob()->size();
    }
  };
  for (std::vector graphs{&graph}; !graphs.empty();) {
    const Graph& each = *graphs.back();
    graphs.pop_back();
    for (const Node& node : each.nodes) {
      if (node.op == kBlockQuantizedMatMul || node.op == kBlockQuantizedGather) {
        const BlockTraits& blocks = blockTraitsOf(node.attributes);
        addWeights(each.constant(node.input(node.op == kBlockQuantizedMatMul ? 1 : 0)), &blocks);
      }
      if (node.op != kShapeCheck) {
        ++operators[node.op];
      }
      // The nodes within a shape check are copies, and are not among these.
      for (const std::string_view name : subgraphNames(node)) {
        graphs.push_back(node.attributes.graph(name).get());
      }
    }
    for (const Value& value : each.values) {
      addWeights(value.constant ? &*value.constant : nullptr, nullptr);
    }
  }
  for (const auto& [op, count] : operators) {
    summary.operators.push_back({op, count});
  }
  return summary;
}

/// Adds the named values to the graph's outputs, or returns the first name that none has.
std::optional<std::string> addOutputs(Graph& graph, const Texts& names) {
  for (const std::string& name : names) {
    const auto found = std::find_if(graph.values.begin(), graph.values.end(),
                                    [&](const Value& value) { return value.name == name; });
    if (name.empty() || found == graph.values.end()) {
      return name;
    }
    graph.outputs.push_back(static_cast<ValueId>(found - graph.values.begin()));
    graph.outputNames.push_back(name);
  }
  return std::nullopt;
}

void requireTensorOutputs(const Graph& graph) {
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    requireSupported(!isSequence(graph.values[graph.outputs[index]].type), "output ",
                     quote(graph.outputNames[index]),
                     " is a sequence, but a model's outputs must be tensors");
  }
}

/// A pass then moves each Slice up, in front of the products that lead to it.
void keepLastTokens(Graph& graph, const Texts& outputs, const OperatorRegistry& registry) {
  GraphBuilder builder(graph, registry);
  for (const std::string& name : outputs) {
    const auto found = std::ranges::find(graph.outputNames, name);
    if (found == graph.outputNames.end()) {
      fail(ErrorCode::kBadOption, "the model has no output named ", quote(name));
    }
    ValueId& output = graph.outputs[found - graph.outputNames.begin()];
    if (graph.rank(output).value_or(2) < 2) {
      fail(ErrorCode::kBadOption, "output ", quote(name), " has no axis of tokens");
    }
    builder.nameNodes(name);
    output = sliceAlong(builder, output, 1, builder.integers({-1}), builder.integers({INT64_MAX}));
  }
}

/// Leaves the input in its place, unread.
void fixFlag(Graph& graph, size_t input, bool value, const OperatorRegistry& registry) {
  const ValueId flag = graph.inputs[input];
  graph.inputs[input] = graph.addValue({ValueFacts(graph.values[flag])});
  makeConstant(graph.values[flag], Constant::scalar(kBool, value ? 1 : 0).reshaped({1}));
  inferGraph(graph, registry);
}

void prepareGraph(Graph& graph, const OperatorRegistry& registry) {
  inferGraph(graph, registry);
  requireTensorOutputs(graph);
  cpu::simplify(graph, registry);
}

}  // namespace

Model::Model(ModelReader read, const LoadOptions& options, std::shared_ptr<ModelSource> source)
    : read_(std::move(read)),
      source_(std::move(source)),
      loadOptions_(options),
      operators_(options.customOperators) {
  ModelFile file = read_(operators_.fileOperators());
  graph_ = std::move(file.graph);
  std::vector<Texts> dimensionNames;
  dimensionNames.reserve(graph_.outputs.size());
  for (const ValueId id : graph_.outputs) {
    dimensionNames.push_back(graph_.values[id].dimensionNames);
  }
  prepareGraph(graph_, operators_.registry());

  for (const ValueId id : graph_.inputs) {
    inputs_.push_back(describeTensor(graph_.values[id].name, graph_.values[id]));
  }
  for (size_t index = 0; index < graph_.outputs.size(); ++index) {
    // Simplifying may have put another value in the output's place.
    Value& value = graph_.values[graph_.outputs[index]];
    if (value.dimensionNames.empty()) {
      value.dimensionNames = std::move(dimensionNames[index]);
    }
    outputs_.push_back(describeTensor(graph_.outputNames[index], value));
  }
  for (std::vector<TensorInfo>* tensors : {&inputs_, &outputs_}) {
    for (TensorInfo& tensor : *tensors) {
      tensor.channelsLast = std::ranges::count(file.channelsLast, tensor.name) > 0;
    }
  }
  summary_ = summarize(graph_);
  summary_.format = std::move(file.format);
  summary_.producer = std::move(file.producer);
  summary_.madeUpWeights = file.madeUpWeights;
  properties_ = std::move(file.properties);
  readAccess_ = file.readAccess;
}

const std::shared_ptr<ModelSource>& Model::source() const {
  requireSupported(source_ != nullptr, "the model was not loaded from a file or a buffer");
  return source_;
}

std::shared_ptr<const CompiledModel> Model::compile(const Configuration& configuration) const {
  const std::lock_guard lock(mutex_);
  std::erase_if(compiled_, [](const auto& entry) { return entry.expired(); });
  for (const std::weak_ptr<const CompiledModel>& entry : compiled_) {
    if (auto existing = entry.lock(); existing && existing->configuration == configuration) {
      return existing;
    }
  }

  auto result = std::make_shared<CompiledModel>(CompiledModel{configuration});
  const OperatorRegistry* registry = &operators_.registry();
  std::optional<Partition> partition;
  if (!configuration.backend.empty()) {
    result->device = runtimeRegistry().runtime(configuration.backend);
    result->registry = *registry;
    registry = &result->registry;
    partition.emplace(configuration.backend, *result->device, result->registry);
  }
  const std::optional<cpu::DecoderPorts>& ports = configuration.decoder;
  const auto compileInto = [&](std::optional<Program>& program, const cpu::DecoderPorts* decoder,
                               std::optional<size_t> branch) {
    Graph graph = graphWithOutputs(configuration.extraOutputs);
    if (branch) {
      fixFlag(graph, *branch, decoder != nullptr, *registry);
    }
    keepLastTokens(graph, configuration.lastTokenOutputs, *registry);
    cpu::compile(graph, *registry,
                 {.optimize = configuration.optimize,
                  .expandWeights = configuration.expandWeights,
                  .kernels = configuration.kernels,
                  .partition = partition ? &*partition : nullptr,
                  .decoder = decoder,
                  .mostCapacity = &result->mostCapacity});
    program.emplace(std::move(graph), *registry);
  };
  try {
    if (ports) {
      compileInto(result->program, &*ports, ports->branch);
    }
    if (ports && ports->branch) {
      compileInto(result->opening, nullptr, ports->branch);
    }
  } catch (const Failure&) {
    // The caches will be copied at each step. Any other cause of the failure shows again.
    result->program.reset();
  }
  if (!result->program) {
    compileInto(result->program, nullptr, std::nullopt);
  }
  compiled_.push_back(result);
  return result;
}

Graph Model::graphWithOutputs(const Texts& extraOutputs) const {
  Graph graph = graph_;
  if (!addOutputs(graph, extraOutputs)) {
    requireTensorOutputs(graph);
    return graph;
  }
  // The value may be one that simplifying removed.
  graph = read_(operators_.fileOperators()).graph;
  if (const std::optional<std::string> missing = addOutputs(graph, extraOutputs)) {
    fail(ErrorCode::kBadOption, "the model has no value named ", quote(*missing));
  }
  prepareGraph(graph, operators_.registry());
  return graph;
}

Interpreter makeInterpreter(ModelReader read, const LoadOptions& options,
                            std::shared_ptr<ModelSource> source) {
  return ApiAccess::make<Interpreter>(std::make_shared<const ApiAccess::InterpreterState>(
      std::move(read), options, std::move(source)));
}

std::string toString(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& dimension : shape) {
    text += text.empty() ? "" : ", ";
    if (dimension.size) {
      text += concat(*dimension.size);
    } else {
      text += dimension.name.empty() ? "?" : quote(dimension.name);
    }
  }
  return concat("[", text, "]");
}

}  // namespace linnet
