#include "ops/neural/attention.h"

#include "ops/movement/transpose.h"
#include "ops/neural/head_view.h"
#include "ops/neural/neural_operators.h"
#include "ops/neural/rule_checks.h"

namespace linnet {
namespace {

/// The inputs of ONNX's Attention, after Q, K and V.
constexpr int kAttentionMask = 3;
constexpr int kPastKey = 4;
constexpr int kPastValue = 5;
constexpr int kUnpaddedLengths = 6;

struct HeadShapes {
  SymbolicShape query;
  SymbolicShape key;
  SymbolicShape value;
};

HeadShapes headShapes(const ShapeContext& context) {
  const auto byHead = [&](int index) {
    const SymbolicShape& shape = context.shape(index);
    return HeadView::of(context.attributes(), index, shape).shapeIn(shape);
  };
  HeadShapes shapes{byHead(0), byHead(1), byHead(2)};
  unify(shapes.query[3], shapes.key[3], "the head sizes of Q and K");
  unify(shapes.key[1], shapes.value[1], "the numbers of heads of K and V");
  unify(shapes.key[2], shapes.value[2], "the sequence lengths of K and V");
  neural::divideEvenly(shapes.query[1], shapes.key[1], "the number of heads of Q");
  return shapes;
}

void requireStage(const Attributes& attributes) {
  const int64_t stage = attributes.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= static_cast<int64_t>(AttentionStage::kWeights),
          "qk_matmul_output_mode is ", stage, "; expected 0 to 3");
}

void fusedAttentionTypes(ShapeContext& context) {
  using Input = FusedAttentionInput;
  neural::requireFloatInputs(context, {Input::kKey, Input::kValue, Input::kBias, Input::kPast});
  if (context.hasInput(Input::kSelector)) {
    context.requireType(Input::kSelector, {kBool});
  }
  if (context.hasInput(Input::kKeyCounts)) {
    context.requireType(Input::kKeyCounts, {kInt64});
  }
  requireStage(context.attributes());
}

void fusedAttentionShapes(ShapeContext& context) {
  using Input = FusedAttentionInput;
  const HeadShapes shapes = headShapes(context);
  const Dim keys = shapes.key[2];
  SymbolicShape scores = shapes.query.slice(0, 3);
  scores = broadcast(scores, {shapes.key[0], 1, 1});
  scores = broadcast(scores, {shapes.value[0], 1, 1});
  for (const int index : {Input::kBias, Input::kSelector}) {
    if (!context.hasInput(index) || context.shape(index).empty()) {
      continue;
    }
    SymbolicShape mask = context.shape(index);
    if (mask.back().known() && keys.known()) {
      const int64_t width = mask.back().value();
      const bool fits =
          context.attributes().flag("short_masks") ? width < keys.value() : width == 1;
      require(fits || width == keys.value(), "a mask covers ", width, " keys; there are ", keys);
    }
    require(mask.size() <= 4, "a mask has ", mask.size(), " dimensions; expected at most 4");
    mask.popBack();
    scores = broadcast(scores, mask);
  }
  scores.pushBack(keys);
  neural::requireShape(context, Input::kKeyCounts, {scores[0]}, "nonpad_kv_seqlen");
  const SymbolicShape output{scores[0], scores[1], scores[2], shapes.value[3]};
  context.setShape(0, permuted(output, attendedOrder(context.attributes())));
  context.setShape(1, scores);
}

void attentionTypes(ShapeContext& context) {
  neural::requireFloatInputs(context, {1, kPastKey});
  context.requireType(2, kFloatTypes);
  context.requireSameType(kPastValue, 2);
  require(context.hasInput(kPastKey) == context.hasInput(kPastValue),
          "past_key and past_value must be given together");
  if (context.hasInput(kUnpaddedLengths)) {
    context.requireType(kUnpaddedLengths, {kInt64});
  }
  requireStage(context.attributes());

  context.setType(2, context.type(2));
}

void attentionShapes(ShapeContext& context) {
  HeadShapes shapes = headShapes(context);
  if (context.hasInput(kPastKey)) {
    const Dim past = context.shape(kPastKey, 4)[2];
    const auto prepend = [&](int index, SymbolicShape& shape, const char* name) {
      neural::requireShape(context, index, {shape[0], shape[1], past, shape[3]}, name);
      shape[2] = shape[2] + past;
    };
    prepend(kPastKey, shapes.key, "past_key");
    prepend(kPastValue, shapes.value, "past_value");
  }
  SymbolicShape scores = shapes.query;
  scores[3] = shapes.key[2];
  context.setShape(0, context.shape(0).size() == 3
                          ? SymbolicShape{scores[0], scores[2], scores[1] * shapes.value[3]}
                          : SymbolicShape{scores[0], scores[1], scores[2], shapes.value[3]});
  context.setShape(1, shapes.key);
  context.setShape(2, shapes.value);
  context.setShape(3, scores);
}

/// The new keys or values, after those of the past, as [batch, heads, tokens, size].
ValueId presentState(GraphBuilder& builder, const Node& node, ValueId fresh, ValueId past) {
  if (neural::knownRank(builder, {fresh}) == 3) {
    const int64_t heads = neural::positiveAttribute(node.attributes, "kv_num_heads");
    const Dim size = exactDivide(builder.value(fresh).shape.value()[2], heads);
    const ValueId shape = builder.integers({0, 0, heads, size.known() ? size.value() : -1});
    fresh = builder.transpose(builder.add("Reshape", {fresh, shape}), {0, 2, 1, 3});
  }
  return past == kNoValue ? fresh : builder.add("Concat", {past, fresh}, {{"axis", int64_t{2}}});
}

/// From [batch, tokens, heads, size] to [batch, tokens, heads * size].
ValueId mergeHeads(GraphBuilder& builder, ValueId attended) {
  const std::optional<SymbolicShape> shape = builder.value(attended).shape;
  const Dim width = shape ? elementCount(*shape, 2, 4) : Dim::unknown();
  return builder.add("Reshape",
                     {attended, builder.integers({0, 0, width.known() ? width.value() : -1})});
}

std::vector<ValueId> lowerAttention(const Node& node, GraphBuilder& builder) {
  using Input = FusedAttentionInput;
  const DataType type = builder.type(node.inputs[0]);
  std::vector<ValueId> results(4, kNoValue);
  std::vector<ValueId> inputs(Input::kCount, kNoValue);
  inputs[Input::kQuery] = node.inputs[0];
  for (const int index : {Input::kKey, Input::kValue}) {
    const ValueId past = node.input(index == Input::kKey ? kPastKey : kPastValue);
    if (past != kNoValue || node.output(index) != kNoValue) {
      results[index] = presentState(builder, node, node.inputs[index], past);
    }
    inputs[index] = builder.cast(past != kNoValue ? results[index] : node.inputs[index], type);
  }
  if (const ValueId mask = node.input(kAttentionMask); mask != kNoValue) {
    if (builder.type(mask) == kBool) {
      inputs[Input::kSelector] = mask;
    } else {
      inputs[Input::kBias] = builder.cast(mask, type);
    }
  }
  inputs[Input::kKeyCounts] = node.input(kUnpaddedLengths);
  inputs[Input::kPast] = node.attributes.flag("is_causal") ? node.input(kPastKey) : kNoValue;

  const bool mergesHeads = neural::knownRank(builder, {node.inputs[0]}) == 3;
  Attributes attributes = neural::chosenAttributes(
      node,
      {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap"});
  attributes.set("short_masks", int64_t{1});
  if (mergesHeads) {
    attributes.set("perm", Integers{0, 2, 1, 3});
  }
  const bool showsScores = node.output(3) != kNoValue;
  const auto outputs =
      builder.addWithOutputs(showsScores ? 2 : 1, kFusedAttention, inputs, attributes);
  results[0] = mergesHeads ? mergeHeads(builder, outputs[0]) : outputs[0];
  results[3] = showsScores ? outputs[1] : kNoValue;
  results.resize(node.outputs.size());
  return results;
}

}  // namespace

Dims attendedOrder(const Attributes& attributes) {
  return attributes.has("perm") ? permutationOf(attributes, 4) : Dims{0, 1, 2, 3};
}

void defineAttention(OperatorRegistry& registry) {
  registry.add("Attention",
               {.inputs = {3, 7},
                .outputs = {1, 4},
                .attributes = {attr::flag("is_causal"), attr::integer("kv_num_heads"),
                               attr::integer("q_num_heads"), attr::integer("qk_matmul_output_mode"),
                               attr::real("scale"), attr::real("softcap"),
                               attr::integer("softmax_precision")},
                .types = attentionTypes,
                .shapes = attentionShapes,
                .lower = lowerAttention});
  registry.add(kFusedAttention, {.inputs = {3, FusedAttentionInput::kCount},
                                 .outputs = {1, 2},
                                 .types = fusedAttentionTypes,
                                 .shapes = fusedAttentionShapes,
                                 .internal = true});
}

}  // namespace linnet
