#include "passes/constant_folding.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/known_elements.h"
#include "ops/control/subgraphs.h"
#include "ops/inference.h"
#include "passes/passes.h"
#include "passes/subgraph_rewriting.h"

namespace linnet::passes {
namespace {

/// A result of up to this size is folded however small its inputs are.
constexpr int64_t kFreeResultBytes = int64_t{1} << 20;

/// How much larger than their sources all results together may be. It stops chains that double.
constexpr int64_t kMostGrowthBytes = int64_t{512} << 20;

/// Beside a multiple of its inputs, what a node may use for scratch while it is evaluated.
constexpr int64_t kEvaluationBytes = int64_t{64} << 20;
constexpr int64_t kEvaluationFactor = 32;

/// Shorter constants are shapes and scales rather than weights.
constexpr int64_t kLeastWeightCount = 256;

/// From 4-bit integers to float32.
constexpr int64_t kMostExpansion = 8;

bool keepsBytes(std::string_view op) {
  return op == "Identity" || op == "Reshape" || op == "Flatten" || op == "Squeeze" ||
         op == "Unsqueeze";
}

std::optional<Dims> concreteDims(const Value& value) {
  return value.shape ? toConcrete(*value.shape) : std::nullopt;
}

int64_t bytesOf(const Constant& constant) {
  return std::ssize(constant.blob()->bytes());
}

class ConstantFolder {
 public:
  ConstantFolder(Graph& graph, const OperatorRegistry& registry, const Folding& folding)
      : graph_(graph), registry_(registry), folding_(folding), changed_(graph.values.size()) {}

  void run() {
    std::vector<Node> pending = std::exchange(graph_.nodes, {});
    graph_.nodes.reserve(pending.size());
    std::reverse(pending.begin(), pending.end());
    while (!pending.empty()) {
      Node node = std::move(pending.back());
      pending.pop_back();
      const std::optional<std::string_view> taken = takenBranch(graph_, node);
      if (taken && folding_.inlineBranches) {
        std::vector<Node> branch = inlineBranch(graph_, node, *taken);
        changed_.resize(graph_.values.size(), true);
        markChanged(node);
        std::move(branch.rbegin(), branch.rend(), std::back_inserter(pending));
      } else if (!fold(node)) {
        graph_.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  bool anyChanged(const std::vector<ValueId>& ids) const {
    return std::any_of(ids.begin(), ids.end(),
                       [&](ValueId id) { return id != kNoValue && changed_[id]; });
  }

  void markChanged(const Node& node) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        changed_[id] = true;
      }
    }
  }

  bool fold(const Node& node) {
    if (anyChanged(node.inputs) || anyChanged(node.outputs)) {
      inferNode(graph_, node, registry_);
      markChanged(node);
    }
    const bool folded =
        foldElements(node) || (readsOnlyConstants(node) && (shareBytes(node) || evaluate(node)));
    if (folded) {
      markChanged(node);
    }
    return folded;
  }

  bool readsOnlyConstants(const Node& node) const {
    return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
      return id == kNoValue || graph_.values[id].constant.has_value();
    });
  }

  Value* onlyOutput(const Node& node) const {
    return node.outputs.size() == 1 && node.outputs[0] != kNoValue ? &graph_.values[node.outputs[0]]
                                                                   : nullptr;
  }

  bool foldElements(const Node& node) {
    Value* output = onlyOutput(node);
    if (output == nullptr || !output->elements) {
      return false;
    }
    const std::optional<Dims> dims = concreteDims(*output);
    const size_t size = sizeOf(output->type) * output->elements->size();
    AlignedBytes bytes = dims ? knownElementBytes(*output) : nullptr;
    if (!bytes) {
      return false;
    }
    makeConstant(*output, {output->type, *dims, Blob::adopt(std::move(bytes), size)});
    return true;
  }

  bool shareBytes(const Node& node) {
    Value* output = onlyOutput(node);
    const std::optional<Dims> dims = output != nullptr ? concreteDims(*output) : std::nullopt;
    if (!dims || !keepsBytes(node.op)) {
      return false;
    }
    makeConstant(*output, graph_.constant(node.inputs[0])->reshaped(*dims));
    return true;
  }

  bool expandsWeight(const Node& node) const {
    if (node.op != "Cast" && node.op != "CastLike") {
      return node.op == "DequantizeLinear";
    }
    const Constant& source = *graph_.constant(node.inputs[0]);
    return source.count() >= kLeastWeightCount &&
           bitsOf(graph_.values[node.outputs[0]].type) > bitsOf(source.type());
  }

  /// The bytes of the outputs whose shapes are known. It is a real number as it may be vast.
  double knownOutputBytes(const Node& node) const {
    double total = 0;
    for (const ValueId id : node.outputs) {
      if (const auto dims = id != kNoValue ? concreteDims(graph_.values[id]) : std::nullopt) {
        double bytes = bitsOf(graph_.values[id].type) / 8.0;
        for (const int64_t size : *dims) {
          bytes *= static_cast<double>(size);
        }
        total += bytes;
      }
    }
    return total;
  }

  void dropInputPages(const Node& node) const {
    for (const ValueId id : node.inputs) {
      if (const Constant* input = graph_.constant(id)) {
        input->blob()->dropPages();
      }
    }
  }

  bool evaluate(const Node& node) {
    const bool expands = expandsWeight(node);
    if ((expands && !folding_.expandWeights) || isControlFlow(node) ||
        registry_.at(node.op).random) {
      return false;
    }
    int64_t inputBytes = 0;
    int64_t largestInput = 0;
    for (const ValueId id : node.inputs) {
      if (const Constant* input = graph_.constant(id)) {
        inputBytes += bytesOf(*input);
        largestInput = std::max(largestInput, bytesOf(*input));
      }
    }
    const int64_t allowed = expands ? inputBytes * kMostExpansion
                                    : std::min(std::max(inputBytes, kFreeResultBytes),
                                               largestInput + kMostGrowthBytes - growth_);
    if (knownOutputBytes(node) > static_cast<double>(allowed)) {
      return false;
    }

    std::vector<Constant> results;
    try {
      results = folding_.evaluate(graph_, node, kEvaluationBytes + kEvaluationFactor * inputBytes);
    } catch (const Failure&) {
      return false;  // If the node is ever run, the run reports it.
    }
    int64_t resultBytes = 0;
    for (const Constant& result : results) {
      resultBytes += bytesOf(result);
    }
    if (resultBytes > allowed) {
      return false;
    }
    growth_ += expands ? 0 : std::max<int64_t>(resultBytes - largestInput, 0);
    if (inputBytes > kFreeResultBytes || expands) {
      dropInputPages(node);
    }
    auto result = results.begin();
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) {
        makeConstant(graph_.values[id], std::move(*result++));
      }
    }
    return true;
  }

  Graph& graph_;
  const OperatorRegistry& registry_;
  const Folding& folding_;
  std::vector<bool> changed_;  ///< The values whose readers must be inferred again.
  int64_t growth_ = 0;
};

}  // namespace

void foldConstants(Graph& graph, const OperatorRegistry& registry, const Folding& folding) {
  ConstantFolder(graph, registry, folding).run();
}

void tidy(Graph& graph, const OperatorRegistry& registry, const Folding& folding) {
  removeDeadNodes(graph);
  foldConstants(graph, registry, folding);
  removeIdentities(graph);
  removeDuplicates(graph, registry);
  removeDeadNodes(graph);
}

}  // namespace linnet::passes
