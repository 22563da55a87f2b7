#include "passes/cleanup.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <string_view>
#include <vector>

#include "graph/renumbering.h"
#include "ops/control/shape_check.h"
#include "ops/control/subgraphs.h"
#include "passes/constant_folding.h"

namespace linnet::passes {
namespace {

/// Enough for a shape. Weights share their bytes through shareEqualWeights.
constexpr size_t kLongestMergedConstant = kMaxRank * sizeof(int64_t);

class Hash {
 public:
  void add(uint64_t number) { value_ = (std::rotl(value_, 23) ^ number) * 0x9E3779B97F4A7C15; }
  void add(std::string_view text) { add(std::hash<std::string_view>()(text)); }

  template <typename T>
  void addBytes(std::span<const T> items) {
    add(std::string_view(reinterpret_cast<const char*>(items.data()), items.size_bytes()));
  }

  uint64_t value() const { return value_ ^ (value_ >> 32); }

 private:
  uint64_t value_ = 0;
};

/// An open-addressed set of indices, as this pass runs too often to allocate for each.
class FirstSeen {
 public:
  explicit FirstSeen(size_t most) : entries_(std::bit_ceil(2 * most + 1)) {}

  /// The earliest index that is `equal` to this one, which may be itself.
  template <typename Equal>
  int find(int index, uint64_t hash, const Equal& equal) {
    // Giving up only leaves a duplicate, and bounds the time that colliding hashes can take.
    constexpr size_t kMostProbes = 32;
    for (size_t probe = 0; probe < kMostProbes; ++probe) {
      Entry& entry = entries_[(hash + probe) & (entries_.size() - 1)];
      if (entry.index < 0) {
        entry = {hash, index};
        break;
      }
      if (entry.hash == hash && equal(entry.index)) {
        return entry.index;
      }
    }
    return index;
  }

 private:
  struct Entry {
    uint64_t hash = 0;
    int index = -1;
  };

  std::vector<Entry> entries_;
};

void mergeConstants(const Graph& graph, std::vector<ValueId>& first) {
  FirstSeen seen(graph.values.size());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Constant* constant = graph.constant(id);
    if (constant != nullptr && constant->blob()->size() <= kLongestMergedConstant) {
      Hash hash;
      hash.addBytes(constant->blob()->bytes());
      first[id] = seen.find(id, hash.value(),
                            [&](ValueId other) { return *graph.constant(other) == *constant; });
    }
  }
}

uint64_t hashOf(const Node& node) {
  Hash hash;
  hash.add(node.op);
  hash.addBytes(std::span(node.inputs));
  for (const Attribute& attribute : node.attributes) {
    if (const auto* number = std::get_if<int64_t>(&attribute.content)) {
      hash.add(static_cast<uint64_t>(*number));
    } else if (const auto* numbers = std::get_if<Integers>(&attribute.content)) {
      hash.addBytes(std::span(*numbers));
    }
  }
  return hash.value();
}

bool computeTheSame(const Node& first, const Node& second) {
  const auto bothOrNeither = [](ValueId left, ValueId right) {
    return (left == kNoValue) == (right == kNoValue);
  };
  return first.op == second.op && first.inputs == second.inputs &&
         first.attributes == second.attributes &&
         std::equal(first.outputs.begin(), first.outputs.end(), second.outputs.begin(),
                    second.outputs.end(), bothOrNeither);
}

}  // namespace

void removeDeadNodes(Graph& graph) {
  std::vector<char> needed(graph.values.size());
  const auto need = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue) {
        needed[id] = 1;
      }
    }
  };
  need(graph.outputs);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op == kShapeCheck ||
        std::any_of(node->outputs.begin(), node->outputs.end(),
                    [&](ValueId id) { return id != kNoValue && needed[id] != 0; })) {
      need(node->inputs);
    } else {
      node->outputs.clear();
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  for (size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] == 0) {
      graph.values[id].constant.reset();
    }
  }
}

void removeIdentities(Graph& graph) {
  // Exporters leave casts to the same type wherever the model's code guards its precision.
  const auto isIdentity = [&](const Node& node) {
    const bool casts = node.op == "Cast" || node.op == "CastLike";
    return node.op == "Identity" ||
           (casts && node.output(0) != kNoValue &&
            graph.values[node.inputs[0]].type != kUndefined &&
            graph.values[node.inputs[0]].type == graph.values[node.outputs[0]].type);
  };
  std::vector<ValueId> source = identityTable(graph);
  for (Node& node : graph.nodes) {
    renumber(node.inputs, source);
    if (isIdentity(node) && node.output(0) != kNoValue) {
      source[node.outputs[0]] = node.inputs[0];
    }
  }
  renumber(graph.outputs, source);
  std::erase_if(graph.nodes, isIdentity);
}

void removeDuplicates(Graph& graph, const OperatorRegistry& registry) {
  std::vector<ValueId> first = identityTable(graph);
  mergeConstants(graph, first);
  FirstSeen seen(graph.nodes.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    renumber(node.inputs, first);
    const int earliest = seen.find(
        index, hashOf(node), [&](int other) { return computeTheSame(graph.nodes[other], node); });
    if (earliest == index || isControlFlow(node) || registry.at(node.op).random) {
      continue;
    }
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      if (node.outputs[output] != kNoValue) {
        first[node.outputs[output]] = graph.nodes[earliest].outputs[output];
      }
    }
  }
  renumber(graph.outputs, first);
}

void cleanUp(Graph& graph, const OperatorRegistry& registry, const Folding& folding) {
  removeDeadNodes(graph);
  foldConstants(graph, registry, folding);
  removeIdentities(graph);
  removeDuplicates(graph, registry);
  removeDeadNodes(graph);
}

}  // namespace linnet::passes
