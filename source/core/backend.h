/// What the executor needs from whatever computes its nodes. Each session has its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/execution.h"
#include "memory/arena.h"
#include "memory/weight_set.h"

namespace linnet {

class Backend {
 public:
  virtual ~Backend() = default;

  /// The node and the graph outlive the Execution.
  virtual std::unique_ptr<Execution> createExecution(const Graph& graph, const Node& node) = 0;

  /// The memory that plans place this backend's values in: at least `bytes`, and never null. Its
  /// contents and its address last only for one segment.
  virtual std::byte* reserveArena(int64_t bytes) = 0;
  virtual void releaseArena() = 0;
};

/// What the sessions on one second backend share. It is thread-safe.
class DeviceRuntime {
 public:
  virtual ~DeviceRuntime() = default;

  /// Whether it runs a node. The rest fall back to the host.
  virtual bool accepts(const Graph& graph, const Node& node) const = 0;

  virtual std::unique_ptr<Backend> createBackend() const = 0;
};

/// The backend that works in ordinary memory. It holds inputs and outputs, and runs every node that
/// no other has claimed.
class HostBackend : public Backend {
 public:
  virtual Workers& workers() = 0;

  /// Separate storage.
  virtual Buffer makeBuffer() = 0;

  /// Null if the arena is shared with other sessions.
  virtual Arena* privateArena() = 0;

  /// Where its executions ask for packed weights.
  virtual WeightSet& weights() = 0;
};

}  // namespace linnet
