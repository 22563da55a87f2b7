#include "graph/weights.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <variant>
#include <vector>

#include "memory/content_hash.h"

namespace linnet {
namespace {

using Replacements = std::map<WeightId, BlobPtr>;

/// From the size and a few bytes. It tells nearly all weights apart without reading them.
Digest fingerprintOf(const Blob& blob) {
  constexpr size_t kSampleBytes = 64;
  const size_t middle = (blob.size() - kSampleBytes) / 2;
  const Pager::Hold hold = blob.hold(middle, kSampleBytes);
  return {digestOf({blob.address() + middle, kSampleBytes})[0], blob.size()};
}

Replacements findEqualWeights(const Graph& graph, bool onlyFolded) {
  std::set<WeightId> seen;
  std::map<Digest, std::vector<const Constant*>> alike;
  forEachWeight(graph, [&](const Constant& weights) {
    if ((!onlyFolded || weights.blob()->backing() == Blob::Backing::kFolded) &&
        seen.insert(weightIdOf(weights)).second) {
      alike[fingerprintOf(*weights.blob())].push_back(&weights);
    }
  });
  Replacements replacements;
  for (const auto& [fingerprint, group] : alike) {
    std::map<Digest, BlobPtr> first;
    for (size_t index = 0; group.size() > 1 && index < group.size(); ++index) {
      const BlobPtr& blob = group[index]->blob();
      const BlobPtr lease = blob->lease();
      const auto [entry, isNew] = first.try_emplace(digestOf(lease->bytes()), blob);
      if (!isNew && std::ranges::equal(lease->bytes(), entry->second->lease()->bytes())) {
        replacements[weightIdOf(*group[index])] = entry->second;
      }
    }
  }
  return replacements;
}

void replaceWeights(Graph& graph, const Replacements& replacements) {
  for (Value& value : graph.values) {
    const auto found =
        value.constant ? replacements.find(weightIdOf(*value.constant)) : replacements.end();
    if (found != replacements.end()) {
      value.constant = Constant(value.constant->type(), value.constant->dims(), found->second);
    }
  }
  for (Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<GraphPtr>(&attribute.content)) {
        const auto copy = std::make_shared<Graph>(**subgraph);
        replaceWeights(*copy, replacements);
        node.attributes.set(attribute.name, copy);
      }
    }
  }
}

}  // namespace

void forEachGraph(const Graph& graph, FunctionRef<void(const Graph&)> visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<GraphPtr>(&attribute.content)) {
        forEachGraph(**subgraph, visit);
      }
    }
  }
}

void forEachWeight(const Graph& graph, FunctionRef<void(const Constant&)> visit) {
  forEachGraph(graph, [&](const Graph& each) {
    for (const Value& value : each.values) {
      if (value.constant && isWeight(*value.constant)) {
        visit(*value.constant);
      }
    }
  });
}

void shareEqualWeights(Graph& graph, bool onlyFolded) {
  if (const Replacements replacements = findEqualWeights(graph, onlyFolded);
      !replacements.empty()) {
    replaceWeights(graph, replacements);
  }
}

}  // namespace linnet
