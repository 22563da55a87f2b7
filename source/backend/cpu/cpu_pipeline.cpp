#include "backend/cpu/cpu_pipeline.h"

#include <memory>
#include <optional>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_passes.h"
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/product/product_node.h"
#include "core/evaluation.h"
#include "graph/renumbering.h"
#include "graph/weights.h"
#include "ops/composite.h"
#include "ops/control/subgraphs.h"
#include "passes/cleanup.h"
#include "passes/collected_states.h"
#include "passes/constant_folding.h"
#include "passes/expanded_weights.h"
#include "passes/lowering.h"
#include "passes/shape_checks.h"
#include "passes/subgraph_rewriting.h"

namespace linnet::cpu {
namespace {

void lowerToCreators(Graph& graph, const OperatorRegistry& registry,
                     FunctionRef<void(Graph&)> cleanUp) {
  const auto runs = [&](const Node& node) {
    return builtinCreators().find(node.op) != nullptr || standsAlone(node) || runsOnDevice(node) ||
           registry.at(node.op).customRule != nullptr;
  };
  passes::lowerOperators(graph, registry, runs, cleanUp);
  passes::legalizeTypes(graph, registry,
                        [&](const Node& node) -> std::optional<passes::ComputeTypes> {
                          const Creator* creator = builtinCreators().find(node.op);
                          if (creator == nullptr || registry.at(node.op).customRule) {
                            return std::nullopt;
                          }
                          return passes::ComputeTypes{creator->types, creator->typedInput};
                        });
}

/// Folds with the same executions that a session runs, on the calling thread.
passes::Folding foldingOnCpu(const OperatorRegistry& registry, bool expandWeights) {
  // Many models have nothing to fold, so the runtime is made on first need.
  auto runtime = std::make_shared<std::optional<CpuRuntime>>();
  auto evaluate = [&registry, runtime](const Graph& graph, const Node& node, int64_t memoryLimit) {
    if (!*runtime) {
      runtime->emplace(RuntimeOptions{.threads = 1});
    }
    Graph single = isolateNode(graph, node);
    lowerToCreators(single, registry, [](Graph& lowered) { passes::removeDeadNodes(lowered); });
    CpuBackend backend(**runtime, {.memory = MemoryMode::kLow, .rearrangesSums = false});
    return evaluateGraph(std::move(single), registry, backend, memoryLimit);
  };
  return {.evaluate = std::move(evaluate),
          .expandWeights = expandWeights,
          .loweredProduct = kFusedMatMul};
}

void expandComposites(Graph& graph, const OperatorRegistry& registry) {
  passes::lowerOperators(
      graph, registry, [&](const Node& node) { return !canExpand(graph, node, registry); },
      [](Graph& expanded) { passes::removeIdentities(expanded); });
}

void simplifyWith(Graph& graph, const OperatorRegistry& registry, const passes::Folding& folding) {
  expandComposites(graph, registry);
  passes::collectStatesInSequences(graph, registry);
  passes::addShapeCheck(graph, registry, folding);
  passes::cleanUp(graph, registry, folding);
  // The clean-up may have inlined a branch that holds more.
  expandComposites(graph, registry);
  passes::rewriteSubgraphs(graph, registry,
                           [&](Graph& subgraph) { simplifyWith(subgraph, registry, folding); });
}

void compileWith(Graph& graph, const OperatorRegistry& registry, PipelineOptions options,
                 passes::Folding folding) {
  const auto cleanUp = [&](Graph& changed) { passes::cleanUp(changed, registry, folding); };
  const auto optimize = [&](PassStage stage) {
    if (options.optimize) {
      runPasses(graph, stage, {registry, *options.kernels}, cleanUp);
    }
  };
  const bool expandWeights = std::exchange(folding.expandWeights, false);
  // Subgraphs have no caches of their own.
  const DecoderPorts* decoder = std::exchange(options.decoder, nullptr);
  if (decoder != nullptr) {
    relateDecoderSizes(graph, *decoder, registry);
  }
  if (options.partition == nullptr) {
    optimize(PassStage::kStoredWeights);
  }
  cleanUp(graph);
  if (options.partition != nullptr) {
    options.partition->claimNodes(graph);
  }
  optimize(PassStage::kQuantization);
  folding.expandWeights = expandWeights;
  cleanUp(graph);
  optimize(PassStage::kPatterns);
  lowerToCreators(graph, registry, cleanUp);
  folding.inlineBranches = false;
  cleanUp(graph);
  optimize(PassStage::kLayout);
  if (decoder != nullptr) {
    *options.mostCapacity = keepCachesInPlace(graph, *decoder, registry);
    cleanUp(graph);
  }
  optimize(PassStage::kQuantizedFusion);
  optimize(PassStage::kFusion);
  folding.inlineBranches = true;
  passes::rewriteSubgraphs(
      graph, registry, [&](Graph& subgraph) { compileWith(subgraph, registry, options, folding); });
  optimize(PassStage::kFinal);
  if (options.partition != nullptr) {
    options.partition->insertTransfers(graph);
  }
}

}  // namespace

void simplify(Graph& graph, const OperatorRegistry& registry) {
  passes::TiedWeights tied;
  passes::Folding folding = foldingOnCpu(registry, false);
  folding.tied = &tied;
  folding.resolveSequences = true;
  shareEqualWeights(graph);
  simplifyWith(graph, registry, folding);
  compactValues(graph);
  shareEqualWeights(graph);
}

void foldTiedWeights(Graph& graph, const OperatorRegistry& registry) {
  passes::Folding folding = foldingOnCpu(registry, false);
  folding.leaveTransposesToProducts = true;
  passes::foldConstants(graph, registry, folding);
}

void compile(Graph& graph, const OperatorRegistry& registry, const PipelineOptions& options) {
  passes::Folding folding = foldingOnCpu(registry, options.expandWeights);
  passes::ExpandedWeights expanded;
  folding.expanded = &expanded;
  // A second backend is offered products whose weights are constants.
  folding.leaveTransposesToProducts = options.partition == nullptr;
  compileWith(graph, registry, options, folding);
  // Subgraphs that share a weight have each folded it for themselves.
  shareEqualWeights(graph, /*onlyFolded=*/true);
}

}  // namespace linnet::cpu
