#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace linnet {

/// Who writes and who reads each value: a snapshot for one sweep of a pass. It holds pointers to
/// the graph's nodes, so nodes may be edited but not added or removed while it is in use. Values
/// added since have no producer and no readers.
class UseIndex {
 public:
  explicit UseIndex(Graph& graph);

  /// Null for an input or constant, or if `op` is given and differs.
  Node* producer(ValueId id, std::string_view op = {}) const;

  /// A node that reads the value twice is listed twice.
  std::span<Node* const> readers(ValueId id) const;

  bool isGraphOutput(ValueId id) const;

  /// The node that alone reads the value, once. Null if the value is also an output of the graph,
  /// or if `op` is given and differs.
  Node* onlyReader(ValueId id, std::string_view op = {}) const;

  /// The producer of a value that has only one reader, and so can be merged into it.
  Node* privateProducer(ValueId id, std::string_view op = {}) const;

 private:
  struct Uses {
    Node* producer = nullptr;
    std::vector<Node*> readers;
    bool isGraphOutput = false;
  };

  const Uses& usesOf(ValueId id) const;

  std::vector<Uses> uses_;
  Uses none_;
};

}  // namespace linnet
