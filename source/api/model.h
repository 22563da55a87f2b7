/// What an Interpreter refers to.
#pragma once

#include <linnet/interpreter.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/access.h"
#include "api/custom_operators.h"
#include "backend/cpu/fusions/attention/caches_in_place.h"
#include "core/backend.h"
#include "core/program.h"
#include "formats/model_source.h"
#include "graph/graph.h"

namespace linnet {

namespace kernels {
struct Kernels;
}

/// Gives the same graph each time that it is called.
using ModelReader = std::function<ModelFile(const OperatorRegistry&)>;

/// What changes a session's graph: some of its options, and the kernels that will run it.
struct Configuration {
  bool optimize = true;
  bool expandWeights = true;
  const kernels::Kernels* kernels = nullptr;
  std::string backend{};
  Texts extraOutputs{};
  Texts lastTokenOutputs{};
  std::optional<cpu::DecoderPorts> decoder{};

  bool operator==(const Configuration&) const = default;
};

/// A model in one configuration. It must not outlive the model.
struct CompiledModel {
  Configuration configuration;

  /// With a second backend: its runtime, and the model's operators extended by its own.
  std::shared_ptr<const DeviceRuntime> device{};
  OperatorRegistry registry{};

  std::optional<Program> program{};

  /// For a merged decoder whose caches are in place: its branch for a first step.
  std::optional<Program> opening{};

  /// The most tokens that caches in place may have room for, unless they are full.
  int64_t mostCapacity = 0;
};

class Model {
 public:
  /// `source` is what `read` reads, if that is a file or a buffer.
  Model(ModelReader read, const LoadOptions& options, std::shared_ptr<ModelSource> source);

  /// Refuses a model that has none.
  const std::shared_ptr<ModelSource>& source() const;

  const LoadOptions& loadOptions() const { return loadOptions_; }
  const CustomOperators& operators() const { return operators_; }

  /// The portable graph, after constant folding.
  const Graph& graph() const { return graph_; }

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const ModelSummary& summary() const { return summary_; }
  const ModelProperties& properties() const { return properties_; }
  const ReadAccess& readAccess() const { return readAccess_; }

  /// Sessions of one configuration share the result, and with it the constants that their packed
  /// weights are known by.
  std::shared_ptr<const CompiledModel> compile(const Configuration& configuration) const;

 private:
  Graph graphWithOutputs(const Texts& extraOutputs) const;

  ModelReader read_;
  std::shared_ptr<ModelSource> source_;
  LoadOptions loadOptions_;
  CustomOperators operators_;
  Graph graph_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  ModelSummary summary_;
  ModelProperties properties_;
  ReadAccess readAccess_;

  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<const CompiledModel>> compiled_;
};

struct Interpreter::State : Model {
  using Model::Model;
};

Interpreter makeInterpreter(ModelReader read, const LoadOptions& options,
                            std::shared_ptr<ModelSource> source = nullptr);

/// Such as "['batch', 3, ?]".
std::string toString(const std::vector<Dimension>& shape);

}  // namespace linnet
