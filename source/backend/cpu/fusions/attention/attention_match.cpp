/// Makes a FusedAttention of the plain operators that exporters write for attention.
///
/// Run one by one, those operators store the scores of every query against every key and pass over
/// them several times. The fused operator keeps a block of scores in the cache instead. The pattern
/// is this, where a step in brackets may be missing:
///
///     Q -> [rearrange, scale] -------------------+
///     K -> [repeat heads] -> [rearrange, scale] -+-> MatMul
///                                                      |
///                                       [Mul or Div by constants]     the scale
///                                       [Where(selector, ., fill)]    a boolean mask
///                                       [Add(bias)]                   an additive mask
///                                                      |
///                                          Softmax on the last axis
///                                       [Where(IsNaN(.), 0, .)]       for wholly masked rows
///                                                      |
///     V -> [repeat heads] -> [rearrange] ---------> MatMul -> [Transpose]
///
/// Matching starts at each MatMul, takes it for the last one, and walks up. Every value between the
/// two products must have no reader outside the pattern, as it will no longer be computed. Q, K and
/// V may have others: head_tracing.h follows them back to the tensors that they were cut from, and
/// the constant factors on Q and K join the scale. Where K and V repeat each head for a group of
/// queries, they are read from before the repeat. A Transpose of the result becomes the order in
/// which it is written.
///
/// Sizes are symbolic here, so a match rests only on what can be proved of them, and the fused
/// operator must accept every broadcast that the plain ones did. Operands of two or three axes get
/// leading axes of size 1. Nothing is changed until the whole graph has been matched; the old nodes
/// are then left without readers, and are removed as dead.

#include <array>
#include <map>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/fusions/attention/head_tracing.h"
#include "ops/graph_builder.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

struct AttentionMatch {
  /// Q, K and V.
  std::array<TracedHeads, 3> operands{};
  ValueId bias = kNoValue;
  ValueId selector = kNoValue;
  float scale = 1;
  int rank = 0;  ///< Of the scores.
  Attributes attributes;
  ValueId result = kNoValue;
};

/// Matches backwards from the product with V. Each step returns null or false if the graph differs.
class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, const UseIndex& uses) : graph_(graph), uses_(uses) {}

  std::optional<AttentionMatch> match(const Node& product);

 private:
  /// Looks past the guard against NaN, if there is one.
  const Node* findSoftmax(ValueId weights);

  /// Looks past the bias, the selector and the scales, and notes them.
  const Node* findScoreProduct(ValueId scores);

  /// Returns the scores before a Where, or those given if there is none.
  ValueId takeSelector(ValueId scores);

  bool takeOperands(const Node& scores, ValueId values);
  void takeOutputOrder();

  /// Whether a value is a product under nothing but a Where and scales.
  bool leadsToProduct(ValueId id) const;

  /// The operand of an Unsqueeze, Expand and Reshape that repeat each head for a group of queries.
  ValueId beforeRepeat(ValueId id) const;

  const SymbolicShape* shapeOf(ValueId id, int rank) const {
    const std::optional<SymbolicShape>& shape = graph_.values[id].shape;
    return shape && shape->size() == rank ? &*shape : nullptr;
  }

  bool fitsScores(ValueId mask) const {
    return graph_.rank(mask).value_or(kMaxRank) <= match_.rank;
  }

  const Graph& graph_;
  const UseIndex& uses_;
  AttentionMatch match_;
};

bool holdsOnlyZeros(const Constant* constant) {
  for (int64_t index = 0; constant != nullptr && index < constant->count(); ++index) {
    if (constant->real(index) != 0) {
      return false;
    }
  }
  return constant != nullptr;
}

std::optional<AttentionMatch> AttentionMatcher::match(const Node& product) {
  match_.result = product.outputs[0];
  match_.rank = graph_.rank(product.inputs[0]).value_or(0);
  if (match_.rank < 2 || match_.rank > 4 || graph_.values[match_.result].type != kFloat32) {
    return std::nullopt;
  }
  const Node* softmax = findSoftmax(product.inputs[0]);
  if (softmax == nullptr ||
      normalizeAxis(softmax->attributes.integer("axis", -1), match_.rank) != match_.rank - 1) {
    return std::nullopt;
  }
  const Node* scores = findScoreProduct(softmax->inputs[0]);
  if (scores == nullptr || !takeOperands(*scores, product.inputs[1])) {
    return std::nullopt;
  }
  takeOutputOrder();
  return match_;
}

const Node* AttentionMatcher::findSoftmax(ValueId weights) {
  const Node* guard = uses_.privateProducer(weights, "Where");
  if (guard == nullptr) {
    return uses_.privateProducer(weights, "Softmax");
  }
  const Node* test = uses_.privateProducer(guard->inputs[0], "IsNaN");
  const Constant* filler = graph_.constant(guard->inputs[1]);
  const ValueId guarded = guard->inputs[2];
  if (test == nullptr || test->inputs[0] != guarded || !holdsOnlyZeros(filler) ||
      filler->count() != 1 || graph_.rank(guarded) != match_.rank ||
      uses_.readers(guarded).size() != 2 || uses_.isGraphOutput(guarded)) {
    return nullptr;
  }
  match_.attributes.set("zero_nan_rows", int64_t{1});
  return uses_.producer(guarded, "Softmax");
}

bool AttentionMatcher::leadsToProduct(ValueId id) const {
  const Node* node = uses_.privateProducer(id);
  if (node != nullptr && node->op == "Where") {
    node = uses_.privateProducer(node->inputs[graph_.constant(node->inputs[2]) != nullptr ? 1 : 2]);
  }
  while (const std::optional<Scaling> scaling = scalingBy(graph_, node)) {
    node = uses_.privateProducer(scaling->operand);
  }
  return node != nullptr && node->op == "MatMul";
}

const Node* AttentionMatcher::findScoreProduct(ValueId scores) {
  if (const Node* sum = uses_.privateProducer(scores, "Add")) {
    const int side = leadsToProduct(sum->inputs[0]) ? 0 : 1;
    scores = sum->inputs[side];
    const ValueId bias = sum->inputs[1 - side];
    if (!fitsScores(bias)) {
      return nullptr;
    }
    // Exporters add a mask of zeros where the model has none.
    const bool addsNothing = graph_.values[scores].shape == graph_.values[sum->outputs[0]].shape &&
                             holdsOnlyZeros(graph_.constant(bias));
    match_.bias = addsNothing ? kNoValue : bias;
  }
  scores = takeSelector(scores);
  while (const std::optional<Scaling> scaling = scalingBy(graph_, uses_.privateProducer(scores))) {
    match_.scale *= scaling->factor;
    scores = scaling->operand;
  }
  return uses_.privateProducer(scores, "MatMul");
}

ValueId AttentionMatcher::takeSelector(ValueId scores) {
  const Node* where = uses_.privateProducer(scores, "Where");
  if (where == nullptr) {
    return scores;
  }
  const int kept = graph_.constant(where->inputs[2]) != nullptr ? 1 : 2;
  const Constant* filler = graph_.constant(where->inputs[3 - kept]);
  if (filler == nullptr || filler->count() != 1 || !fitsScores(where->inputs[0])) {
    return scores;
  }
  match_.selector = where->inputs[0];
  match_.attributes.set("fill", static_cast<float>(filler->real(0)));
  match_.attributes.set("keep_where", int64_t{kept == 1 ? 1 : 0});
  return where->inputs[kept];
}

ValueId AttentionMatcher::beforeRepeat(ValueId id) const {
  const Node* merge = uses_.producer(id, "Reshape");
  const Node* expand = merge != nullptr ? uses_.producer(merge->inputs[0], "Expand") : nullptr;
  const Node* widen = expand != nullptr ? uses_.producer(expand->inputs[0]) : nullptr;
  if (widen == nullptr || (widen->op != "Unsqueeze" && widen->op != "Reshape")) {
    return kNoValue;
  }
  const SymbolicShape* few = shapeOf(widen->inputs[0], 4);
  const SymbolicShape* expanded = shapeOf(merge->inputs[0], 5);
  if (few == nullptr || expanded == nullptr) {
    return kNoValue;
  }
  SymbolicShape widened = *few;
  widened.insert(2, 1);
  SymbolicShape grouped = widened;
  grouped[2] = (*expanded)[2];
  SymbolicShape many = *few;
  many[1] = many[1] * grouped[2];
  const bool repeats = graph_.values[widen->outputs[0]].shape == widened && *expanded == grouped &&
                       graph_.values[id].shape == many;
  return repeats ? widen->inputs[0] : kNoValue;
}

bool AttentionMatcher::takeOperands(const Node& scores, ValueId values) {
  const int rank = match_.rank;
  const std::array<ValueId, 3> operands{scores.inputs[0], scores.inputs[1], values};
  const SymbolicShape* query = shapeOf(operands[0], rank);
  for (int index = 0; index < 3; ++index) {
    const SymbolicShape* shape = shapeOf(operands[index], rank);
    if (shape == nullptr || (rank > 2 && (*shape)[rank - 3] != (*query)[rank - 3])) {
      return false;
    }
    match_.operands[index] = traceHeads(graph_, uses_, operands[index], index == 1, index < 2);
    match_.scale *= match_.operands[index].scale;
  }

  // A mask may widen the batch and the queries, but not the heads or the keys.
  const SymbolicShape* result = shapeOf(match_.result, rank);
  if (result == nullptr || (rank > 2 && provablyDiffer((*result)[rank - 3], (*query)[rank - 3])) ||
      provablyDiffer(shapeOf(operands[1], rank)->back(), (*shapeOf(values, rank))[rank - 2])) {
    return false;
  }

  // With grouped queries, read K and V before their heads are repeated.
  TracedHeads& key = match_.operands[1];
  TracedHeads& value = match_.operands[2];
  const auto unrepeated = [&](const TracedHeads& traced) {
    return traced.view && traced.view->headAxis == 1 ? beforeRepeat(traced.source) : kNoValue;
  };
  const ValueId fewKeys = unrepeated(key);
  const ValueId fewValues = unrepeated(value);
  if (fewKeys != kNoValue && fewValues != kNoValue &&
      (*shapeOf(fewKeys, 4))[1] == (*shapeOf(fewValues, 4))[1]) {
    key.source = fewKeys;
    value.source = fewValues;
  }
  match_.attributes.set("scale", match_.scale);
  return isModerateScale(match_.scale);
}

void AttentionMatcher::takeOutputOrder() {
  const Node* transpose = uses_.onlyReader(match_.result, "Transpose");
  if (transpose == nullptr) {
    return;
  }
  const Dims given = permutationOf(transpose->attributes, match_.rank);
  Integers order{0, 1, 2, 3};
  const int missing = 4 - match_.rank;
  for (int axis = 0; axis < match_.rank; ++axis) {
    order[missing + axis] = missing + given[axis];
  }
  if (order.back() == 3) {
    match_.attributes.set("perm", order);
    match_.result = transpose->outputs[0];
  }
}

ValueId addFusedAttention(GraphBuilder& builder, AttentionMatch match) {
  const auto reshapeBy = [&](std::string_view op, ValueId id) {
    const Integers axes = match.rank == 3 ? Integers{0} : Integers{0, 1};
    return match.rank == 4 ? id : builder.add(op, {id, builder.integers(axes)});
  };
  std::vector<ValueId> inputs(FusedAttentionInput::kCount, kNoValue);
  for (int index = 0; index < 3; ++index) {
    const TracedHeads& operand = match.operands[index];
    inputs[index] = operand.view ? operand.source : reshapeBy("Unsqueeze", operand.source);
    if (operand.view) {
      operand.view->store(match.attributes, index);
    } else if (index == FusedAttentionInput::kKey) {
      inputs[index] = builder.transpose(inputs[index], {0, 1, 3, 2});
    }
  }
  inputs[FusedAttentionInput::kBias] = match.bias;
  inputs[FusedAttentionInput::kSelector] = match.selector;
  return reshapeBy("Squeeze", builder.add(kFusedAttention, inputs, match.attributes));
}

void recognizeAttention(Graph& graph, const PassContext& context) {
  std::map<ValueId, AttentionMatch> matches;
  const UseIndex uses(graph);
  for (const Node& node : graph.nodes) {
    if (node.op != "MatMul") {
      continue;
    }
    if (std::optional<AttentionMatch> match = AttentionMatcher(graph, uses).match(node)) {
      matches.emplace(match->result, *match);
    }
  }
  if (matches.empty()) {
    return;
  }
  GraphBuilder builder(graph, context.operators);
  for (Node& node : builder.takeNodes()) {
    const auto found = matches.find(node.output(0));
    if (found == matches.end()) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    builder.nameNodes(node.name);
    builder.replace(found->first, addFusedAttention(builder, found->second));
  }
}

}  // namespace

void addAttentionMatching(CreatorRegistry& registry) {
  registry.addPass(PassStage::kPatterns, recognizeAttention);
}

}  // namespace linnet::cpu
