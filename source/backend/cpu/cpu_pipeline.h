/// The order in which passes take a graph from a file to the CPU. The registry that
/// these functions take must hold the CPU's own operators.
#pragma once

#include "backend/cpu/fusions/attention/caches_in_place.h"
#include "backend/cpu/kernels/kernels.h"
#include "core/partition.h"
#include "ops/operator_registry.h"

namespace linnet::cpu {

/// Folds constants and cleans up a graph and its subgraphs. The result suits any backend, and
/// holds each weight once.
void simplify(Graph& graph, const OperatorRegistry& registry);

/// Folds what `simplify` left because it reads a tied weight, as a session does. Values keep their
/// ids.
void foldTiedWeights(Graph& graph, const OperatorRegistry& registry);

struct PipelineOptions {
  bool optimize = true;

  /// As in passes::Folding.
  bool expandWeights = true;

  /// Those that will run the graph.
  const kernels::Kernels* kernels = nullptr;

  /// For a session with a second backend.
  const Partition* partition = nullptr;

  /// To keep a decoder's caches in place. Compiling fails if they cannot be.
  const DecoderPorts* decoder = nullptr;
  int64_t* mostCapacity = nullptr;  ///< With a decoder, receives what keepCachesInPlace returns.
};

/// Leaves only nodes that a backend runs, in types that it runs them in.
void compile(Graph& graph, const OperatorRegistry& registry, const PipelineOptions& options);

}  // namespace linnet::cpu
