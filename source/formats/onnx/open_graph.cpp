#include "formats/onnx/open_graph.h"

#include <algorithm>

#include "ops/inference.h"

namespace linnet::onnx {

OpenGraph OpenGraph::makeSubgraph() {
  kGraphDepthLimit.check(depth_ + 1);
  OpenGraph subgraph(registry_, values_);
  subgraph.parent_ = this;
  subgraph.depth_ = depth_ + 1;
  return subgraph;
}

ValueId OpenGraph::addValue(Value value) {
  values_.spend(1);
  return graph_.addValue(std::move(value));
}

ValueId OpenGraph::addConstant(Constant constant, std::string name) {
  values_.spend(1);
  return graph_.addConstant(std::move(constant), std::move(name));
}

ValueId OpenGraph::add(const Node& source, std::string_view op, std::vector<ValueId> inputs,
                       Attributes attributes) {
  const ValueId output = addValue();
  append({std::string(op), std::move(inputs), {output}, std::move(attributes), source.name});
  return output;
}

const ValueFacts& OpenGraph::facts(ValueId id) {
  if (graph_.constant(id) == nullptr) {
    inferPendingNodes();
  }
  return graph_.values[id];
}

ValueId OpenGraph::import(const OpenGraph& owner, ValueId id) {
  if (&owner == this || id == kNoValue) {
    return id;
  }
  const ValueId outer = parent_->import(owner, id);
  const auto [entry, isNew] = standIns_.try_emplace(outer, kNoValue);
  if (isNew) {
    if (const Constant* constant = parent_->graph_.constant(outer)) {
      entry->second = addConstant(*constant);
    } else {
      entry->second = addValue();
      outerValues_.push_back(outer);
    }
  }
  return entry->second;
}

Graph OpenGraph::close(std::span<const ValueId> outerValues) && {
  for (const ValueId outer : outerValues) {
    graph_.inputs.push_back(import(*parent_, outer));
  }
  return std::move(graph_);
}

void OpenGraph::inferPendingNodes() {
  for (; inferredOuterValues_ < outerValues_.size(); ++inferredOuterValues_) {
    const ValueId outer = outerValues_[inferredOuterValues_];
    static_cast<ValueFacts&>(graph_.values[standIns_.at(outer)]) = parent_->facts(outer);
  }
  const auto isTyped = [&](ValueId id) {
    return id == kNoValue || graph_.values[id].type != kUndefined;
  };
  for (; inferredNodes_ < graph_.nodes.size(); ++inferredNodes_) {
    const Node& node = graph_.nodes[inferredNodes_];
    try {
      if (std::all_of(node.inputs.begin(), node.inputs.end(), isTyped)) {
        inferNode(graph_, node, registry_);
      }
    } catch (const Failure&) {
      // It is reported, if it matters, when the whole model is inferred.
      continue;
    }
  }
}

}  // namespace linnet::onnx
