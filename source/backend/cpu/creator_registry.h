/// All that the CPU adds to the portable operators: executions, operators of its own, lowerings and
/// passes. A file registers all that belongs to its subject from one function.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_context.h"
#include "ops/operator_registry.h"

namespace linnet::cpu {

/// How the CPU runs one operator. Set either `plan` or `create`.
struct Creator {
  /// For an operator that keeps nothing from one shape to the next, which is nearly all of them.
  Task (*plan)(Context&) = nullptr;

  /// For one that does. The services outlive the Execution.
  std::unique_ptr<Execution> (*create)(const Node&, Services&) = nullptr;

  /// The types that it computes in, judged by input `typedInput`. A node of another type runs
  /// between casts, which convert every input and output of that type: 16-bit floats to float32,
  /// and bool and narrow integers to the next wider type that is listed. Otherwise it is refused.
  TypeSet types = kPlainTypes;
  int typedInput = 0;

  /// Whether it honours Operand::rowStride, on all its inputs and outputs.
  bool stridedRows = false;

  /// Whether its planned tasks take denormals as zero. Some CPUs need a hundred times as long to
  /// multiply one, so products ask for this: they multiply each value many times, and trained
  /// weights and decaying states hold denormals that mean nothing.
  bool flushesDenormals = false;
};

/// When a pass runs. Within a stage, passes run in the order of the list in cpu_passes.cpp.
enum class PassStage {
  /// On the graph as it was loaded, before any weight is widened or transposed, unless there is a
  /// second backend. One clean-up follows them all.
  kStoredWeights,
  /// On the model's own operators, before any quantised weight is expanded. Only for a graph that
  /// is quantised.
  kQuantization,
  /// On the model's own operators, before they are lowered.
  kPatterns,
  /// From here on every node has a creator for its types, and a pass must keep it so.
  kLayout,
  /// Only for a graph that is quantised.
  kQuantizedFusion,
  kFusion,
  /// After the subgraphs are compiled. No clean-up follows, so a pass must leave no dead node.
  kFinal,
};

struct PassContext {
  const OperatorRegistry& operators;
  /// Those that will run the graph.
  const kernels::Kernels& kernels;
};

/// An optimisation: a graph runs correctly without it. It follows the rules in passes/cleanup.h.
struct Pass {
  PassStage stage;
  void (*rewrite)(Graph&, const PassContext&);
};

class CreatorRegistry {
 public:
  /// Refuses a duplicate.
  void add(std::string_view op, const Creator& creator);

  /// Defines an operator that only the CPU has. Files are read against the portable operators
  /// alone, so none can name it.
  void define(std::string_view op, OperatorDefinition definition) {
    operators_.add(op, std::move(definition));
  }

  /// Says how a portable operator that has no creator becomes operators of the CPU's own.
  void lower(std::string_view op, Lowering lowering) { operators_.setLowering(op, lowering); }

  void addPass(PassStage stage, decltype(Pass::rewrite) rewrite) {
    passes_.push_back({stage, rewrite});
  }

  /// Null if the CPU has no execution of its own for the operator.
  const Creator* find(std::string_view op) const;

  /// The portable operators with the CPU's lowerings, and the CPU's own.
  const OperatorRegistry& operators() const { return operators_; }
  const std::vector<Pass>& passes() const { return passes_; }

 private:
  std::map<std::string, Creator, std::less<>> entries_;
  OperatorRegistry operators_ = builtinOperators();
  std::vector<Pass> passes_;
};

const CreatorRegistry& builtinCreators();

}  // namespace linnet::cpu
