#include "formats/onnx/node_order.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <queue>
#include <unordered_map>
#include <utility>

#include "base/function_ref.h"

namespace linnet::onnx {
namespace {

/// The producer of a name that no node of this graph writes.
constexpr int kNoProducer = -1;

using Producers = std::unordered_map<std::string_view, int>;

Producers findProducers(const GraphProto& graph) {
  Producers producers;
  producers.reserve(graph.nodes.size() + graph.initializers.size());
  // An empty name is an absent value.
  producers.emplace("", kNoProducer);
  for (const ValueInfoProto& input : graph.inputs) {
    producers.emplace(input.name, kNoProducer);
  }
  for (const EncodedTensor& initializer : graph.initializers) {
    producers.emplace(initializer.name, kNoProducer);
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) {
      if (!producers.emplace(name, index).second && !name.empty()) {
        fail(ErrorCode::kInvalidModel, "value ", quote(name), " is written twice");
      }
    }
  }
  return producers;
}

void forEachNameRead(const NodeProto& node, FunctionRef<void(std::string_view)> visit) {
  std::for_each(node.inputs.begin(), node.inputs.end(), visit);
  for (const AttributeProto& attribute : node.attributes) {
    if (const GraphProto* subgraph = attribute.graph()) {
      std::for_each(subgraph->outerNames.begin(), subgraph->outerNames.end(), visit);
    }
  }
}

struct Dependencies {
  std::vector<int> readers;
  int unmet = 0;
};

/// Of the nodes that can run, always takes the earliest in the file.
std::vector<NodeProto> inRunningOrder(std::vector<NodeProto> nodes,
                                      std::vector<Dependencies> dependencies) {
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (dependencies[index].unmet == 0) {
      ready.push(index);
    }
  }
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[index]));
    for (const int reader : dependencies[index].readers) {
      if (--dependencies[reader].unmet == 0) {
        ready.push(reader);
      }
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (dependencies[index].unmet > 0) {
      fail(ErrorCode::kInvalidModel, "the graph has a cycle, on which node ",
           quote(nodes[index].name), " of type ", quote(nodes[index].op.name), " depends");
    }
  }
  return sorted;
}

}  // namespace

void sortNodes(GraphProto& graph) {
  Producers producers = findProducers(graph);
  const auto producerOf = [&](std::string_view name) {
    const auto [entry, isOuter] = producers.try_emplace(name, kNoProducer);
    if (isOuter) {
      graph.outerNames.push_back(name);
    }
    return entry->second;
  };
  std::vector<Dependencies> dependencies(graph.nodes.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    forEachNameRead(graph.nodes[index], [&](std::string_view name) {
      if (const int producer = producerOf(name); producer != kNoProducer) {
        dependencies[producer].readers.push_back(index);
        ++dependencies[index].unmet;
      }
    });
  }
  for (const ValueInfoProto& output : graph.outputs) {
    producerOf(output.name);
  }
  graph.nodes = inRunningOrder(std::move(graph.nodes), std::move(dependencies));
}

}  // namespace linnet::onnx
