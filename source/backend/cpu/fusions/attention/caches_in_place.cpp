#include "backend/cpu/fusions/attention/caches_in_place.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/fusions/attention/kv_cache.h"
#include "ops/composite.h"
#include "ops/control/shape_check.h"
#include "ops/inference.h"
#include "ops/movement/reshape.h"
#include "passes/padded_lengths.h"

namespace linnet::cpu {
namespace {

void requireInPlace(bool condition) {
  requireSupported(condition, "a cache is used by more than attention");
}

SymbolicShape& inputShape(Graph& graph, size_t input) {
  std::optional<SymbolicShape>& shape = graph.values[graph.inputs[input]].shape;
  if (!shape) {
    fail(ErrorCode::kUnsupported, "the rank of an input is unknown");
  }
  return *shape;
}

/// Returns the length with the new tokens.
Dim setDecoderSizes(Graph& graph, const DecoderPorts& ports, const Dim& past) {
  const auto narrow = [&](size_t input, const SymbolicShape& sizes) {
    SymbolicShape& shape = inputShape(graph, input);
    for (int axis = 0; axis < sizes.size(); ++axis) {
      requireInPlace(!shape[axis].known() || shape[axis] == sizes[axis]);
      shape[axis] = sizes[axis];
    }
  };
  const SymbolicShape tokens = inputShape(graph, ports.tokens).slice(0, 2);
  for (const DecoderPorts::Cache& cache : ports.caches) {
    narrow(cache.input, {tokens[0], cache.heads, past, cache.size});
  }
  if (ports.mask) {
    narrow(*ports.mask, {tokens[0], past + tokens[1]});
  }
  if (ports.positions) {
    narrow(*ports.positions, tokens);
  }
  return past + tokens[1];
}

passes::LengthProbe probe(const Graph& original, const DecoderPorts& ports,
                          const OperatorRegistry& registry) {
  Graph graph = original;
  const Dim openPast = inputShape(graph, ports.caches[0].input)[kCacheTokenAxis];
  const Dim openTotal = openPast + inputShape(graph, ports.tokens)[1];
  // Any numbers would do that differ, and neither broadcast nor are empty.
  constexpr int64_t kOpenBatch = 11;
  constexpr int64_t kOpenSize = 13;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const auto isCache = [&](const DecoderPorts::Cache& cache) { return cache.input == input; };
    if (input != ports.mask && std::ranges::none_of(ports.caches, isCache)) {
      SymbolicShape& shape = inputShape(graph, input);
      for (int axis = 0; axis < shape.size(); ++axis) {
        const bool isBatch = axis == 0 && shape.size() > 1;
        shape[axis] = shape[axis].known() ? shape[axis] : isBatch ? kOpenBatch : kOpenSize;
      }
    }
  }
  for (auto [input, shape] : ports.otherState) {
    std::ranges::replace(shape, -1, kOpenBatch);
    inputShape(graph, input) = toSymbolic(shape);
  }
  const Dim past = Dim::unknown();
  const Dim total = setDecoderSizes(graph, ports, past);
  return {original, {openPast, openTotal}, std::move(graph), {past, total}, registry};
}

class CacheRewriter {
 public:
  CacheRewriter(Graph& graph, const DecoderPorts& ports, const OperatorRegistry& registry);

  void run();
  int64_t longestTotal() const { return probe_.longestTotal(); }

 private:
  struct Cache {
    ValueId buffer = kNoValue;
    size_t output = 0;
    ValueId counts = kNoValue;  ///< Once it is written: those that its AppendToCache had.
  };

  ValueId addInput(const ValueFacts& facts);
  ValueId displaceInput(size_t input);
  void write(const Node& append, Cache& cache);
  void attend(Node node);

  Graph& graph_;
  GraphBuilder builder_;
  passes::LengthProbe probe_;
  ValueId total_;
  ValueId slack_;
  std::map<ValueId, Cache> byPast_;
  std::map<ValueId, const Cache*> byPresent_;
  passes::PaddedLengths padded_;
  ValueId totals_ = kNoValue;  ///< The total as a list of one.
};

CacheRewriter::CacheRewriter(Graph& graph, const DecoderPorts& ports,
                             const OperatorRegistry& registry)
    : graph_(graph),
      builder_(graph, registry),
      probe_(probe(graph, ports, registry)),
      total_(addInput({kInt64, SymbolicShape()})),
      slack_(addInput({kInt64, SymbolicShape()})),
      padded_(builder_, probe_, total_, slack_) {
  if (ports.mask) {
    padded_.addInput(displaceInput(*ports.mask), true);
  } else {
    addInput({kInt64, SymbolicShape(2, Dim::unknown())});
  }
  for (const DecoderPorts::Cache& cache : ports.caches) {
    ValueFacts buffer = graph.values[graph.inputs[cache.input]];
    requireInPlace(kFloatTypes.contains(buffer.type) && buffer.type != kFloat64);
    buffer.type = ports.inHalves || buffer.type == kFloat16 ? kFloat16 : kFloat32;
    buffer.shape = {inputShape(graph, cache.input)[0], cache.heads, Dim::unknown(), cache.size};
    const ValueId storage = addInput(buffer);
    const ValueId past = displaceInput(cache.input);
    byPast_[past] = {storage, cache.output};
    padded_.addInput(past, false);
  }
}

ValueId CacheRewriter::addInput(const ValueFacts& facts) {
  return graph_.inputs.emplace_back(graph_.addValue({facts}));
}

/// Moves an input, with its readers, to the end of the list.
ValueId CacheRewriter::displaceInput(size_t input) {
  addInput(graph_.values[graph_.inputs[input]]);
  std::swap(graph_.inputs[input], graph_.inputs.back());
  return graph_.inputs.back();
}

void CacheRewriter::run() {
  std::vector<Node> nodes = builder_.takeNodes();
  totals_ = builder_.add("Unsqueeze", {total_, builder_.integers({0})});
  const std::vector<ValueId> outputs = graph_.outputs;
  for (Node& node : nodes) {
    const auto reads = [&](const auto& caches) {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return caches.contains(id); });
    };
    const ValueId past = node.input(node.op == "Concat" ? 0 : CacheInput::kPast);
    if ((node.op == "Concat" || node.op == kAppendToCache) && byPast_.contains(past)) {
      requireInPlace(node.outputs[0] == outputs[byPast_[past].output]);
      write(node, byPast_[past]);
    } else if (node.op == "Cast" && reads(byPresent_)) {
      requireInPlace(builder_.type(node.outputs[0]) == kFloat32);
      byPresent_[node.outputs[0]] = byPresent_[node.inputs[0]];
      padded_.setSame(node.outputs[0], node.inputs[0]);
    } else if (isReshape(node.op) && byPresent_.contains(node.inputs[0])) {
      // A view of the buffer, as where the batch and the heads are one axis.
      byPresent_[node.outputs[0]] = byPresent_[node.inputs[0]];
      padded_.rewrite(std::move(node));
      inferNode(graph_, graph_.nodes.back(), builder_.registry());
    } else if (node.op == kFusedAttention && reads(byPresent_)) {
      attend(std::move(node));
    } else {
      requireInPlace(node.op == "Shape" ||
                     (!reads(byPresent_) && (node.op == kShapeCheck || !reads(byPast_))));
      padded_.rewrite(std::move(node));
    }
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (graph_.outputs[index] == outputs[index]) {
      requireInPlace(!padded_.grows(outputs[index]));
      graph_.outputs[index] = padded_.actual(outputs[index]);
    }
  }
  requireInPlace(std::ranges::all_of(
      byPast_, [](const auto& entry) { return entry.second.counts != kNoValue; }));
}

void CacheRewriter::write(const Node& append, Cache& cache) {
  const bool isConcat = append.op == "Concat";
  const ValueId present = append.outputs[0];
  const ValueId fresh = append.inputs[isConcat ? 1 : CacheInput::kFresh];
  requireInPlace(!padded_.grows(fresh) && (!isConcat || append.inputs.size() == 2) &&
                 probe_.shape(present)[kCacheTokenAxis] == probe_.total());
  const ValueId counts = padded_.actual(append.input(CacheInput::kCounts));
  cache.counts = counts != kNoValue ? counts : totals_;
  builder_.nameNodes(append.name);
  graph_.outputs[cache.output] = builder_.add(
      kWriteToCache,
      {builder_.cast(padded_.actual(fresh), kFloat32), cache.buffer, cache.counts,
       padded_.actual(append.input(CacheInput::kFreshCounts)), totals_,
       sizeAlong(builder_, append.inputs[isConcat ? 0 : CacheInput::kPast], kCacheTokenAxis)},
      isConcat ? Attributes() : append.attributes);
  byPresent_[present] = &cache;
  padded_.setActual(present, cache.buffer);
}

/// No value leads from the writes to the attention. It stays after them because no later pass moves
/// either.
void CacheRewriter::attend(Node node) {
  using Input = FusedAttentionInput;
  requireInPlace(node.output(1) == kNoValue && !padded_.grows(node.inputs[Input::kQuery]));
  const ValueId given = padded_.actual(node.inputs[Input::kKeyCounts]);
  ValueId counts = kNoValue;
  for (const int index : {Input::kKey, Input::kValue}) {
    const ValueId present = node.inputs[index];
    requireInPlace(byPresent_.contains(present) &&
                   HeadView::of(node.attributes, index, probe_.shape(present)).tokenAxis ==
                       padded_.growingAxis(present));
    counts = byPresent_[present]->counts;
    requireInPlace(counts == (given != kNoValue ? given : totals_));
  }
  for (const ValueId id : std::span(node.inputs).subspan(Input::kFirstOperand)) {
    const Dim keys = id == kNoValue || probe_.shape(id).empty() ? 1 : probe_.shape(id).back();
    requireInPlace(padded_.grows(id) ? padded_.growingAxis(id) + 1 == probe_.shape(id).size() &&
                                           keys == probe_.total()
                                     : keys == 1);
  }
  for (ValueId& id : node.inputs) {
    id = padded_.actual(id);
  }
  node.inputs[Input::kKeyCounts] = counts;
  graph_.nodes.push_back(std::move(node));
}

}  // namespace

void relateDecoderSizes(Graph& graph, const DecoderPorts& ports, const OperatorRegistry& registry) {
  setDecoderSizes(graph, ports, Dim::unknown());
  passes::resolveDifferences(graph, graph.inputs[ports.caches[0].input], kCacheTokenAxis, registry);
}

int64_t keepCachesInPlace(Graph& graph, const DecoderPorts& ports,
                          const OperatorRegistry& registry) {
  CacheRewriter rewriter(graph, ports, registry);
  rewriter.run();
  return rewriter.longestTotal();
}

}  // namespace linnet::cpu
