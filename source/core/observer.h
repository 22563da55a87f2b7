#pragma once

#include <linnet/session.h>

#include "graph/graph.h"

namespace linnet {

/// Watches each node that does work in a run, those of subgraphs included. It throws to end the
/// run.
class Observer {
 public:
  virtual void before(const Graph& graph, const Node& node, const OperatorEvent& event) = 0;
  virtual void after(const Graph& graph, const Node& node, const OperatorEvent& event) = 0;

 protected:
  ~Observer() = default;
};

}  // namespace linnet
