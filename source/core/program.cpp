#include "core/program.h"

#include <algorithm>
#include <utility>

#include "core/partition.h"
#include "graph/renumbering.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

/// Gives memory of its own to each output that is an input, a constant or another output.
void separateOutputs(Graph& graph) {
  std::vector<bool> taken(graph.values.size());
  for (const ValueId id : graph.inputs) {
    taken[id] = true;
  }
  for (ValueId& output : graph.outputs) {
    if (taken[output] || graph.values[output].constant) {
      const ValueId copy = graph.addValue({ValueFacts(graph.values[output])});
      graph.nodes.push_back({"Identity", {output}, {copy}});
      output = copy;
    } else {
      taken[output] = true;
    }
  }
}

/// Whether resize needs the elements of one of a node's inputs.
bool decidesShapes(const Program::NodeRole& role, size_t input) {
  return role.definition->shapeInputs.contains(input) ||
         (role.sizing && !role.definition->readsOnlyShapes);
}

}  // namespace

Program::Program(Graph graph, const OperatorRegistry& registry, bool isSubgraph)
    : graph_(std::move(graph)), registry_(&registry) {
  if (!isSubgraph) {
    separateOutputs(graph_);
  }
  compactValues(graph_);
  values_.resize(graph_.values.size());
  const std::vector<bool> derived = findDerivedValues(graph_, registry);
  describeNodes(derived);
  markSizingNodes();

  for (const auto* boundary : {&graph_.inputs, &graph_.outputs}) {
    for (const ValueId id : *boundary) {
      giveSlot(id);
    }
  }
  // For each value, the first node of the last segment to list it.
  std::vector<int> entered(values_.size(), -1);
  std::vector<int> keyed(values_.size(), -1);
  for (const NodeRange& range : findSegments(graph_, registry, derived)) {
    findEntries(segments_.emplace_back(Segment{range}), entered, keyed);
  }
  for (Segment& segment : segments_) {
    findExits(segment);
  }
  findGuests(derived);
}

void Program::describeNodes(const std::vector<bool>& derived) {
  nodes_.resize(graph_.nodes.size());
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    const Node& node = graph_.nodes[index];
    NodeRole& role = nodes_[index];
    role.definition = &registry_->at(node.op);
    role.onDevice = runsOnDevice(node);
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && !role.definition->readsOnlyShapes) {
        values_[id].lastUse = index;
      }
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        values_[id] = {.producer = index, .lastUse = index, .onDevice = writesOnDevice(node)};
        role.derived = derived[id];
      }
    }
    for (const std::string_view name : subgraphNames(node)) {
      role.subprograms.emplace_back(*node.attributes.graph(name), *registry_, /*isSubgraph=*/true);
    }
  }
}

void Program::markSizingNodes() {
  std::vector<bool> needed(values_.size());
  for (int index = static_cast<int>(nodes_.size()) - 1; index >= 0; --index) {
    const Node& node = graph_.nodes[index];
    NodeRole& role = nodes_[index];
    role.sizing =
        role.derived && std::any_of(node.outputs.begin(), node.outputs.end(),
                                    [&](ValueId id) { return id != kNoValue && needed[id]; });
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != kNoValue && decidesShapes(role, input)) {
        needed[node.inputs[input]] = true;
      }
    }
  }
}

void Program::findEntries(Segment& segment, std::vector<int>& entered, std::vector<int>& keyed) {
  const int first = segment.nodes.first;
  for (int index = first; index < segment.nodes.end; ++index) {
    const Node& node = graph_.nodes[index];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId id = node.inputs[input];
      if (id == kNoValue || values_[id].producer >= first ||
          (graph_.values[id].constant && !isControlFlow(node))) {
        continue;
      }
      giveSlot(id);
      if (std::exchange(entered[id], first) != first) {
        segment.entries.push_back(id);
      }
      if (decidesShapes(nodes_[index], input) && std::exchange(keyed[id], first) != first) {
        segment.keyedEntries.push_back(id);
      }
    }
  }
}

void Program::findExits(Segment& segment) {
  for (int index = segment.nodes.first; index < segment.nodes.end; ++index) {
    for (const ValueId id : graph_.nodes[index].outputs) {
      if (id == kNoValue) {
        continue;
      }
      if (nodes_[index].definition->dataDependentShape) {
        giveSlot(id);
      } else if (values_[id].slot >= 0) {
        segment.exits.push_back(id);
      }
    }
  }
}

void Program::findGuests(const std::vector<bool>& derived) {
  // A value without a slot is read only in its own segment, so the two then share one.
  const auto inArena = [&](ValueId id) {
    return values_[id].slot < 0 && !values_[id].onDevice && !derived[id];
  };
  const auto hasHost = [&](ValueId id) {
    const ValueId host = id != kNoValue ? graph_.values[id].host : kNoValue;
    return host != kNoValue && inArena(id) && inArena(host);
  };
  std::vector<int> lastReader(values_.size(), -1);
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    for (const ValueId id : graph_.nodes[index].inputs) {
      if (id != kNoValue) {
        lastReader[id] = index;
      }
      if (hasHost(id) && values_[graph_.values[id].host].producer == index) {
        values_[id].guest = Guest::kJoined;
      }
    }
    for (const ValueId id : graph_.nodes[index].outputs) {
      if (hasHost(id) && lastReader[graph_.values[id].host] == index) {
        values_[id].guest = Guest::kSplit;
      }
    }
  }
}

void Program::giveSlot(ValueId id) {
  if (values_[id].onDevice) {
    fail(ErrorCode::kInternal, "a backend's value outlasts its segment");
  }
  if (values_[id].slot < 0) {
    values_[id].slot = static_cast<int>(slots_.size());
    slots_.push_back(id);
  }
}

}  // namespace linnet
