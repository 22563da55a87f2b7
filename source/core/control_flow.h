/// Runs If, Loop and Scan. Each is a segment of its own, so its subgraphs have the arena to
/// themselves.
#pragma once

#include <memory>
#include <span>

#include "core/executor.h"

namespace linnet {

class ControlFlow {
 public:
  virtual ~ControlFlow() = default;

  /// Reads and writes the slots of the node's values in the executor that it belongs to.
  virtual void run() = 0;
};

struct ControlFlowSite {
  const Node& node;
  std::span<const Program> subprograms;
  Executor& outer;
  Environment& environment;

  /// The scopes of what the node keeps between the runs of a subgraph, and of the subgraph's
  /// values.
  int nodeScope() const { return outer.scope() + 1; }
  int subgraphScope() const { return outer.scope() + 2; }

  Slot& input(int index) const { return outer.slot(node.inputs[index]); }

  /// Null if it is absent.
  Slot* output(int index) const;

  /// Points the last inputs of a subgraph at the outer values that it reads.
  void passOuterValues(Executor& subgraph, int count) const;

  /// The only element of a condition or a trip count.
  int64_t singleElement(const Slot& slot, const char* what) const;

  /// Refuses the input of a run, naming the node.
  template <typename... Pieces>
  void check(bool condition, const Pieces&... message) const {
    if (!condition) {
      fail(ErrorCode::kBadInput, describe(node), ": ", message...);
    }
  }
};

std::unique_ptr<ControlFlow> makeControlFlow(const ControlFlowSite& site);

}  // namespace linnet
