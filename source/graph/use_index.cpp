#include "graph/use_index.h"

namespace linnet {
namespace {

Node* ifOperator(Node* node, std::string_view op) {
  return node != nullptr && (op.empty() || node->op == op) ? node : nullptr;
}

}  // namespace

UseIndex::UseIndex(Graph& graph) : uses_(graph.values.size()) {
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) {
        uses_[id].readers.push_back(&node);
      }
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        uses_[id].producer = &node;
      }
    }
  }
  for (const ValueId id : graph.outputs) {
    uses_[id].isGraphOutput = true;
  }
}

const UseIndex::Uses& UseIndex::usesOf(ValueId id) const {
  return static_cast<size_t>(id) < uses_.size() ? uses_[id] : none_;
}

Node* UseIndex::producer(ValueId id, std::string_view op) const {
  return ifOperator(usesOf(id).producer, op);
}

std::span<Node* const> UseIndex::readers(ValueId id) const {
  return usesOf(id).readers;
}

bool UseIndex::isGraphOutput(ValueId id) const {
  return usesOf(id).isGraphOutput;
}

Node* UseIndex::onlyReader(ValueId id, std::string_view op) const {
  const Uses& uses = usesOf(id);
  return uses.readers.size() == 1 && !uses.isGraphOutput ? ifOperator(uses.readers[0], op)
                                                         : nullptr;
}

Node* UseIndex::privateProducer(ValueId id, std::string_view op) const {
  return onlyReader(id) != nullptr ? producer(id, op) : nullptr;
}

}  // namespace linnet
