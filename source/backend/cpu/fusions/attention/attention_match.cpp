/// Makes a FusedAttention of the plain operators that exporters write for attention.
///
/// Run one by one, those operators store the scores of every query against every key and pass over
/// them several times. The fused operator keeps a block of scores in the cache instead. The pattern
/// is this, where a step in brackets may be missing:
///
///     MatMul(Q, K transposed)
///       |
///     [any number of Add, Sub, Mul, Div, Min, Max, Clip, Tanh and Where]    scales, biases, masks
///       |
///     [Concat of a last column of constants]                                attention sinks
///       |
///     [Sub of each row's ReduceMax]
///       |
///     Softmax on the last axis
///       |
///     [Slice that drops the sinks' column]
///       |
///     [Where(IsNaN(.), 0, .), or the last mask again with 0]                for wholly masked rows
///       |
///     MatMul(., V)
///
/// An Einsum may stand for either MatMul. Casts may come anywhere on that path, and so may Reshapes
/// that leave each matrix of scores whole, as between [batch * heads, ...] and [batch, heads, ...].
/// Each elementwise node becomes a ScoreStep, whose frame is the shape that the scores then had.
///
/// Matching starts at each MatMul, takes it for the last one, and walks up to find a path. No value
/// on it may have a reader outside the pattern, as it will no longer be computed. Then it walks
/// down and gathers the steps. Sizes are symbolic here, so a match rests only on what can be proved
/// of them, and the fused operator must accept every broadcast that the plain ones did. Nothing is
/// changed until the whole graph has been matched; the old nodes are then removed as dead.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/fusions/attention/head_tracing.h"
#include "backend/cpu/fusions/attention/score_path.h"
#include "ops/composite.h"
#include "ops/integer_lists.h"
#include "ops/movement/reshape.h"

namespace linnet::cpu {
namespace {

struct AttentionMatch {
  ValueId query = kNoValue;
  ValueId key = kNoValue;
  ValueId value = kNoValue;
  ValueId sinks = kNoValue;
  bool keyIsTransposed = true;
  int rank = 0;  ///< Of those.
  float scale = 1;
  std::vector<ScoreStep> steps;
  Attributes attributes;
};

bool holdsOnlyZeros(const Constant* constant) {
  for (int64_t index = 0; constant != nullptr && index < constant->count(); ++index) {
    if (constant->real(index) != 0) {
      return false;
    }
  }
  return constant != nullptr;
}

/// Each step returns false if the graph differs from the pattern.
class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, const UseIndex& uses, const Node& product)
      : graph_(graph), uses_(uses), product_(product) {}

  std::optional<AttentionMatch> match();

 private:
  bool takeOperands(const Node& first);
  bool takeLink(const ScoreLink& link);
  bool takeReshape(const Node& node);
  bool takeStep(const ScoreLink& link, ScoreStep::Kind kind);
  bool takeBound(ValueId bound, ScoreStep::Kind kind);
  bool takeSinks(const Node& concat);
  bool takePeak(const Node& peak);
  bool dropsSinks(const Node& slice);
  bool takeGuard(const ScoreLink& link);
  bool isLastAxis(ValueId axes, ValueId tensor) const;
  bool keepsMatrices() const;

  /// Whether nothing will need a value once the nodes in `absorbed_` are gone. Its shape may be
  /// read, as long as that only comes back to those.
  bool endsInPattern(ValueId id, int depth = 0) const;

  /// Has no axes if the rank is unknown.
  SymbolicShape shapeOf(ValueId id) const {
    return graph_.values[id].shape.value_or(SymbolicShape());
  }

  const Graph& graph_;
  const UseIndex& uses_;
  const Node& product_;
  std::vector<ScoreLink> path_;
  std::vector<const Node*> absorbed_;
  AttentionMatch match_;
  SymbolicShape scores_;  ///< As the first product gives them.
  Integers frame_;
  bool mayWiden_ = false;  ///< Whether a step may have added matrices of scores.
  bool hasFrames_ = false;
  bool framesHaveHeads_ = false;
  bool hasSinkColumn_ = false;
  bool stepsAreOver_ = false;  ///< Only the Softmax may follow.
  bool isWeighed_ = false;
};

std::optional<AttentionMatch> AttentionMatcher::match() {
  path_ = findScorePath(graph_, uses_, product_.inputs[0]);
  if (path_.empty() || !takeOperands(*path_.back().node)) {
    return std::nullopt;
  }
  absorbed_.push_back(&product_);
  for (auto link = path_.rbegin() + 1; link != path_.rend(); ++link) {
    absorbed_.push_back(link->node);
    if (!takeLink(*link)) {
      return std::nullopt;
    }
  }
  const auto isPrivate = [&](const ScoreLink& link) {
    return endsInPattern(link.node->outputs[0]);
  };
  return !hasSinkColumn_ && keepsMatrices() && std::ranges::all_of(path_, isPrivate)
             ? std::optional(match_)
             : std::nullopt;
}

bool AttentionMatcher::takeOperands(const Node& first) {
  match_.query = first.inputs[0];
  match_.key = first.inputs[1];
  match_.keyIsTransposed = productFormOf(graph_, first) == ProductForm::kPlain;
  match_.value = product_.inputs[1];
  // A model in 16 bits may widen its values to meet weights that it has kept in 32.
  if (const Node* cast = uses_.producer(match_.value, "Cast");
      cast != nullptr && graph_.values[match_.value].type == kFloat32 &&
      graph_.values[match_.query].type != kFloat32) {
    match_.value = cast->inputs[0];
  }
  scores_ = shapeOf(first.outputs[0]);
  const SymbolicShape query = shapeOf(match_.query);
  const SymbolicShape key = shapeOf(match_.key);
  const SymbolicShape value = shapeOf(match_.value);
  const SymbolicShape result = shapeOf(product_.outputs[0]);
  const int rank = match_.rank = query.size();
  const DataType type = graph_.values[match_.query].type;
  if (rank < 2 || rank > 4 || key.size() != rank || scores_.size() != rank ||
      value.size() != rank || result.size() != rank || graph_.rank(product_.inputs[0]) != rank ||
      type == kFloat64 || graph_.values[match_.value].type != type ||
      provablyDiffer(scores_.back(), value[rank - 2])) {
    return false;
  }
  if (rank == 2) {
    return true;
  }
  // A mask may widen the batch and the queries, but not the heads or the keys.
  const int heads = rank - 3;
  if (key[heads] != query[heads] || value[heads] != query[heads]) {
    match_.attributes.set("broadcasts_heads", int64_t{1});
  }
  return !provablyDiffer(result[heads], broadcast({scores_[heads]}, {value[heads]})[0]);
}

bool AttentionMatcher::takeLink(const ScoreLink& link) {
  const Node& node = *link.node;
  const int rank = shapeOf(node.outputs[0]).size();
  if (rank < 2) {
    return false;
  }
  if (node.op == "Cast") {
    // The steps are taken in float32. A narrower type would turn large scores into infinities.
    const DataType type = graph_.values[node.outputs[0]].type;
    return type == kFloat32 || (isWeighed_ && type != kFloat64);
  }
  if (isReshape(node.op)) {
    return !hasSinkColumn_ && takeReshape(node);
  }
  if (node.op == "Concat" || node.op == "Slice") {
    return isWeighed_ ? dropsSinks(node) : takeSinks(node);
  }
  if (const Node* peak =
          node.op == "Sub" ? uses_.privateProducer(node.inputs[1], "ReduceMax") : nullptr;
      peak != nullptr && peak->inputs[0] == node.inputs[0]) {
    return takePeak(*peak);
  }
  if (stepsAreOver_ && !isWeighed_ && node.op != "Softmax") {
    return false;
  }
  const SymbolicShape before = shapeOf(node.inputs[link.side]);
  if (rank != before.size()) {
    return false;
  }
  mayWiden_ = mayWiden_ || before.slice(0, rank - 2) != shapeOf(node.outputs[0]).slice(0, rank - 2);
  if (node.op == "Clip") {
    return takeBound(node.input(1), ScoreStep::Kind::kMaximum) &&
           takeBound(node.input(2), ScoreStep::Kind::kMinimum);
  }
  if (node.op == "Softmax") {
    isWeighed_ = true;
    return normalizeAxis(node.attributes.integer("axis", -1), rank) == rank - 1;
  }
  return isWeighed_ ? match_.sinks == kNoValue && takeGuard(link)
                    : takeStep(link, *stepKindOf(node, link.side));
}

bool AttentionMatcher::takeReshape(const Node& node) {
  const SymbolicShape from = shapeOf(node.inputs[0]);
  const SymbolicShape to = shapeOf(node.outputs[0]);
  const int rank = to.size();
  // A mask with sizes of its own may hide from the first test that the matrices are whole. They are
  // also whole if the first product's rows are back, as the last one needs a key for each value.
  const auto rowsOf = [](const SymbolicShape& shape) {
    return SymbolicShape{elementCount(shape, 0, shape.size() - 2), shape[shape.size() - 2]};
  };
  if (from.slice(from.size() - 2, from.size()) != to.slice(rank - 2, rank) &&
      rowsOf(to) != rowsOf(scores_)) {
    return false;
  }
  frame_.clear();
  if (rank == match_.rank && (rank < 4 || to[1] == scores_[1])) {
    return true;
  }
  const std::optional<Dims> inner = toConcrete(to.slice(1, std::max(rank - 2, 1)));
  if (rank < 3 || !inner || elementCount(*inner) == 0) {
    return false;
  }
  frame_.push_back(-1);
  frame_.insert(frame_.end(), inner->begin(), inner->end());
  hasFrames_ = true;
  framesHaveHeads_ = framesHaveHeads_ || elementCount(*inner) > 1;
  return true;
}

bool AttentionMatcher::takeStep(const ScoreLink& link, ScoreStep::Kind kind) {
  const Node& node = *link.node;
  const ValueId scores = node.inputs[link.side];
  ScoreStep step{.kind = kind, .frame = frame_};
  if (const std::optional<Scaling> scaling = scalingBy(graph_, &node)) {
    if (match_.steps.empty() && isModerateScale(match_.scale * scaling->factor)) {
      match_.scale *= scaling->factor;
      return true;
    }
    step = {.kind = ScoreStep::Kind::kMultiply, .amount = scaling->factor};
  } else if (kind != ScoreStep::Kind::kTanh) {
    const ValueId other = node.inputs[(step.selects() ? 3 : 1) - link.side];
    const Constant* constant = graph_.constant(other);
    // Exporters add a mask of zeros where the model has none.
    if (kind == ScoreStep::Kind::kAdd && shapeOf(scores) == shapeOf(node.outputs[0]) &&
        holdsOnlyZeros(constant)) {
      return true;
    }
    const bool isAmount = constant != nullptr && constant->count() == 1;
    if (step.selects() && !isAmount) {
      return false;
    }
    step.amount = isAmount ? static_cast<float>(constant->real(0)) : 0;
    step.operand = step.selects() ? node.inputs[0] : isAmount ? kNoValue : other;
  }

  // An operand that is expanded to the shape of the scores would be broadcast anyway.
  const Node* expand = step.operand != kNoValue ? uses_.producer(step.operand, "Expand") : nullptr;
  if (expand != nullptr && graph_.values[expand->inputs[1]].elements == shapeOf(scores)) {
    if (uses_.onlyReader(step.operand) != nullptr) {
      absorbed_.push_back(expand);
    }
    step.operand = expand->inputs[0];
  }
  match_.steps.push_back(step);
  return true;
}

bool AttentionMatcher::takeBound(ValueId bound, ScoreStep::Kind kind) {
  const Constant* constant = graph_.constant(bound);
  if (constant == nullptr || constant->count() != 1 || std::isnan(constant->real(0))) {
    return bound == kNoValue;
  }
  match_.steps.push_back({.kind = kind, .amount = static_cast<float>(constant->real(0))});
  return true;
}

bool AttentionMatcher::takeSinks(const Node& concat) {
  const Node* expand =
      concat.inputs.size() == 2 ? uses_.producer(concat.inputs[1], "Expand") : nullptr;
  if (expand == nullptr || std::exchange(stepsAreOver_, true) || hasFrames_ || match_.rank != 4 ||
      graph_.rank(concat.outputs[0]) != 4 ||
      normalizeAxis(concat.attributes.integer("axis"), 4) != 3) {
    return false;
  }
  match_.sinks = expand->inputs[0];
  hasSinkColumn_ = true;
  return shapeOf(concat.inputs[1]).back() == 1 && !match_.attributes.has("broadcasts_heads") &&
         shapeOf(match_.sinks) == SymbolicShape{1, scores_[1], 1, 1};
}

/// A Softmax takes the peak out of each row itself.
bool AttentionMatcher::takePeak(const Node& peak) {
  absorbed_.push_back(&peak);
  stepsAreOver_ = true;
  return isLastAxis(peak.input(1), peak.inputs[0]) && peak.attributes.integer("keepdims", 1) == 1;
}

bool AttentionMatcher::dropsSinks(const Node& slice) {
  return std::exchange(hasSinkColumn_, false) && isLastAxis(slice.input(3), slice.inputs[0]) &&
         constantList(graph_, slice.inputs[1]) == Integers{0} &&
         constantList(graph_, slice.inputs[2]) == Integers{-1} &&
         constantList(graph_, slice.input(4), Integers{1}) == Integers{1};
}

bool AttentionMatcher::isLastAxis(ValueId axes, ValueId tensor) const {
  const std::optional<Integers> listed = constantList(graph_, axes);
  return listed == Integers{-1} || listed == Integers{shapeOf(tensor).size() - 1};
}

bool AttentionMatcher::takeGuard(const ScoreLink& link) {
  const Node& where = *link.node;
  const Constant* filler = graph_.constant(where.inputs[3 - link.side]);
  if (link.side != 2 || !holdsOnlyZeros(filler) || filler->count() != 1) {
    return false;
  }
  if (const Node* test = uses_.privateProducer(where.inputs[0], "IsNaN")) {
    absorbed_.push_back(test);
    match_.attributes.set("zero_nan_rows", int64_t{1});
    return test->inputs[0] == where.inputs[2];
  }
  // Keys that were masked with the lowest float have weights of 0 already, unless all of them were.
  ScoreStep* mask = match_.steps.empty() ? nullptr : &match_.steps.back();
  if (mask == nullptr || mask->kind != ScoreStep::Kind::kFillWhere || mask->frame != frame_ ||
      mask->operand != where.inputs[0] || !(mask->amount <= std::numeric_limits<float>::lowest())) {
    return false;
  }
  mask->amount = kHiddenScore;
  match_.attributes.set("zero_hidden_rows", int64_t{1});
  return true;
}

/// Frames number the matrices of scores, so with them no step may widen the batch. That is also
/// sure if there are several matrices on one axis, which the last product could not broadcast.
bool AttentionMatcher::keepsMatrices() const {
  const auto leading = [&](ValueId id) { return shapeOf(id).slice(0, match_.rank - 2); };
  const SymbolicShape first = scores_.slice(0, match_.rank - 2);
  return !hasFrames_ || (leading(match_.value) == first &&
                         ((!mayWiden_ && frame_.empty()) || leading(product_.inputs[0]) == first ||
                          (match_.rank == 3 && framesHaveHeads_)));
}

bool AttentionMatcher::endsInPattern(ValueId id, int depth) const {
  // From a Shape to a Reshape, exporters write about five nodes. The limits keep the search short.
  constexpr int kLongestDetour = 6;
  constexpr size_t kMostReaders = 6;
  const auto ends = [&](const Node* reader) {
    return std::ranges::count(absorbed_, reader) > 0 ||
           (depth < kLongestDetour && (depth > 0 || reader->op == "Shape") &&
            reader->outputs.size() == 1 && reader->outputs[0] != kNoValue &&
            graph_.values[reader->outputs[0]].elements &&
            endsInPattern(reader->outputs[0], depth + 1));
  };
  return !uses_.isGraphOutput(id) && uses_.readers(id).size() <= kMostReaders &&
         std::ranges::all_of(uses_.readers(id), ends);
}

/// Operands of two or three axes get leading axes of size 1.
ValueId addFusedAttention(GraphBuilder& builder, const AttentionMatch& match) {
  const auto reshapeBy = [&](std::string_view op, ValueId id) {
    const Integers axes = match.rank == 3 ? Integers{0} : Integers{0, 1};
    return match.rank == 4 ? id : builder.add(op, {id, builder.integers(axes)});
  };
  const ValueId query = reshapeBy("Unsqueeze", match.query);
  ValueId key = reshapeBy("Unsqueeze", match.key);
  key = match.keyIsTransposed ? builder.transpose(key, {0, 1, 3, 2}) : key;
  Node fused = attentionOf(query, key, reshapeBy("Unsqueeze", match.value));
  fused.attributes = match.attributes;
  fused.attributes.set("scale", match.scale);
  if (match.sinks != kNoValue) {
    fused.inputs[FusedAttentionInput::kSinks] =
        builder.cast(addReshape(builder, match.sinks, {-1}), kFloat32);
  }
  for (ScoreStep step : match.steps) {
    if (step.operand != kNoValue && !step.selects()) {
      step.operand = builder.cast(step.operand, kFloat32);
    }
    step.addTo(fused);
  }
  return reshapeBy("Squeeze", builder.add(kFusedAttention, fused.inputs, fused.attributes));
}

void recognizeAttention(Graph& graph, const PassContext& context) {
  std::map<ValueId, AttentionMatch> matches;
  const UseIndex uses(graph);
  for (const Node& node : graph.nodes) {
    if (productFormOf(graph, node) != ProductForm::kPlain) {
      continue;
    }
    if (std::optional<AttentionMatch> match = AttentionMatcher(graph, uses, node).match()) {
      matches.emplace(node.outputs[0], std::move(*match));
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
    builder.replace(found->first, builder.cast(addFusedAttention(builder, found->second),
                                               builder.type(found->first)));
  }
}

}  // namespace

void addAttentionMatching(CreatorRegistry& registry) {
  registry.addPass(PassStage::kPatterns, recognizeAttention);
}

}  // namespace linnet::cpu
