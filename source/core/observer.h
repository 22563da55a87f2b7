/// What watches a run: callbacks, the profiler and the NaN check.
#pragma once

#include <linnet/session.h>

#include <chrono>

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

class CallbackObserver final : public Observer {
 public:
  explicit CallbackObserver(const Callbacks& callbacks) : callbacks_(callbacks) {}

  void before(const Graph& graph, const Node& node, const OperatorEvent& event) override;
  void after(const Graph& graph, const Node& node, const OperatorEvent& event) override;

 private:
  const Callbacks& callbacks_;
};

/// The run is taken to begin when this is made.
class Profiler final : public Observer {
 public:
  void before(const Graph& graph, const Node& node, const OperatorEvent& event) override;
  void after(const Graph& graph, const Node& node, const OperatorEvent& event) override;

  Profile finish();

 private:
  double elapsedMs() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double operatorStartMs_ = 0;
  Profile profile_;
};

/// Reads packed weights from the constants that they were made from.
class NanCheck final : public Observer {
 public:
  void before(const Graph& graph, const Node& node, const OperatorEvent& event) override;
  void after(const Graph& graph, const Node& node, const OperatorEvent& event) override;
};

}  // namespace linnet
