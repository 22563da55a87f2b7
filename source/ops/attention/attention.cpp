#include "ops/attention/attention.h"

#include <cmath>
#include <utility>
#include "ops/attention/head_view.h"
#include "ops/lowering_steps.h"
#include "ops/movement/transpose.h"
#include "ops/rule_checks.h"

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

/// In a pattern of plain operators, a mask may broadcast the scores of one key over many values.
HeadShapes headShapes(const ShapeContext& context, bool oneKeyServesAll = false) {
  const auto byHead = [&](int index) {
    const SymbolicShape& shape = context.shape(index);
    return HeadView::of(context.attributes(), index, shape).shapeIn(shape);
  };
  HeadShapes shapes{byHead(0), byHead(1), byHead(2)};
  unify(shapes.query[3], shapes.key[3], "the head sizes of Q and K");
  unify(shapes.key[1], shapes.value[1], "the numbers of heads of K and V");
  if (oneKeyServesAll && shapes.key[2] == 1) {
    shapes.key[2] = shapes.value[2];
  }
  unify(shapes.key[2], shapes.value[2], "the sequence lengths of K and V");
  // A pattern of three dimensions has its batch as the heads, and that may be empty.
  if (shapes.key[1] == 0) {
    unify(shapes.query[1], 0, "the numbers of heads of Q and K");
  } else {
    divideEvenly(shapes.query[1], shapes.key[1], "the number of heads of Q");
  }
  return shapes;
}

/// [batch, heads, queries, keys], with the first three broadcast against the masks.
SymbolicShape attentionScoreShape(const ShapeContext& context, const HeadShapes& shapes,
                                  std::initializer_list<int> masks, bool masksMayBeShort) {
  const Dim keys = shapes.key[2];
  SymbolicShape scores = shapes.query.slice(0, 3);
  scores = broadcast(scores, {shapes.key[0], 1, 1});
  scores = broadcast(scores, {shapes.value[0], 1, 1});
  for (const int index : masks) {
    if (!context.hasInput(index) || context.shape(index).empty()) {
      continue;
    }
    SymbolicShape mask = context.shape(index);
    if (mask.back().known() && keys.known()) {
      const int64_t width = mask.back().value();
      require(width == 1 || width == keys.value() || (masksMayBeShort && width < keys.value()),
              "a mask covers ", width, " keys; there are ", keys);
    }
    require(mask.size() <= 4, "a mask has ", mask.size(), " dimensions; expected at most 4");
    mask.popBack();
    scores = broadcast(scores, mask);
  }
  scores.pushBack(keys);
  return scores;
}

void checkAttentionOptions(const Attributes& attributes) {
  const int64_t stage = attributes.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= static_cast<int64_t>(AttentionStage::kWeights),
          "qk_matmul_output_mode is ", stage, "; expected 0 to 3");
  for (const char* name : {"left_window_size", "right_window_size"}) {
    const int64_t size = attributes.integer(name, -1);
    require(size >= -1, name, " is ", size, "; expected -1 or more");
  }
  const float softcap = attributes.real("softcap", 0);
  require(softcap >= 0 && std::isfinite(softcap), "softcap is ", softcap,
          "; expected a finite number, 0 or more");
  checkWorkingType(attributes, "softmax_precision");
}

void fusedAttentionTypes(ShapeContext& context) {
  using Input = FusedAttentionInput;
  requireFloatInputs(context, {Input::kKey, Input::kValue, Input::kBias, Input::kPast});
  if (context.hasInput(Input::kSelector)) {
    context.requireType(Input::kSelector, {kBool});
  }
  if (context.hasInput(Input::kKeyCounts)) {
    context.requireType(Input::kKeyCounts, {kInt64});
  }
}

void fusedAttentionShapes(ShapeContext& context) {
  using Input = FusedAttentionInput;
  const HeadShapes shapes = headShapes(context, /*oneKeyServesAll=*/true);
  const SymbolicShape scores = attentionScoreShape(
      context, shapes, {Input::kBias, Input::kSelector}, context.attributes().flag("short_masks"));
  requireShape(context, Input::kKeyCounts, {scores[0]}, "nonpad_kv_seqlen");
  const SymbolicShape output{scores[0], scores[1], scores[2], shapes.value[3]};
  context.setShape(0, permuted(output, attendedOrder(context.attributes())));
  context.setShape(1, scores);
}

void attentionTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, kPastKey});
  context.requireType(2, kFloatTypes);
  context.requireSameType(kPastValue, 2);
  require(context.hasInput(kPastKey) == context.hasInput(kPastValue),
          "past_key and past_value must be given together");
  if (context.hasInput(kUnpaddedLengths)) {
    context.requireType(kUnpaddedLengths, {kInt64});
    require(!context.hasInput(kPastKey), "nonpad_kv_seqlen cannot be given with past_key");
  }
  checkAttentionOptions(context.attributes());

  context.setType(2, context.type(2));
}

void attentionShapes(ShapeContext& context) {
  HeadShapes shapes = headShapes(context);
  // Four dimensions need no head counts, but exporters have given them.
  for (const auto& [name, heads] :
       {std::pair{"q_num_heads", shapes.query[1]}, std::pair{"kv_num_heads", shapes.key[1]}}) {
    const int64_t stated = context.attributes().integer(name, 0);
    require(stated == 0 || !provablyDiffer(heads, stated), name, " is ", stated, ", but there are ",
            heads, " heads");
  }
  if (context.hasInput(kPastKey)) {
    const Dim past = context.shape(kPastKey, 4)[2];
    const auto prepend = [&](int index, SymbolicShape& shape, const char* name) {
      requireShape(context, index, {shape[0], shape[1], past, shape[3]}, name);
      shape[2] = shape[2] + past;
    };
    prepend(kPastKey, shapes.key, "past_key");
    prepend(kPastValue, shapes.value, "past_value");
  }
  const SymbolicShape scores = attentionScoreShape(context, shapes, {kAttentionMask}, true);
  context.setShape(0, context.shape(0).size() == 3
                          ? SymbolicShape{scores[0], scores[2], scores[1] * shapes.value[3]}
                          : SymbolicShape{scores[0], scores[1], scores[2], shapes.value[3]});
  context.setShape(1, shapes.key);
  context.setShape(2, shapes.value);
  context.setShape(3, scores);
}

/// Of [batch, tokens, ...]. Reshapes spell these out, as -1 has no meaning for an empty tensor.
ValueId sizesAfterTokens(GraphBuilder& builder, ValueId id) {
  return builder.add("Shape", {id}, {{"start", int64_t{2}}});
}

/// The new keys or values, after those of the past, as [batch, heads, tokens, size].
ValueId presentState(GraphBuilder& builder, const Node& node, ValueId fresh, ValueId past) {
  if (knownRank(builder, {fresh}) == 3) {
    const int64_t heads = positiveAttribute(node.attributes, "kv_num_heads");
    const ValueId size =
        builder.add("Div", {sizesAfterTokens(builder, fresh), builder.integers({heads})});
    const ValueId shape =
        builder.add("Concat", {builder.integers({0, 0, heads}), size}, {{"axis", int64_t{0}}});
    fresh = builder.transpose(builder.add("Reshape", {fresh, shape}), {0, 2, 1, 3});
  }
  return past == kNoValue ? fresh : builder.add("Concat", {past, fresh}, {{"axis", int64_t{2}}});
}

/// From [batch, tokens, heads, size] to [batch, tokens, heads * size].
ValueId mergeHeads(GraphBuilder& builder, ValueId attended) {
  const ValueId width = builder.add("ReduceProd", {sizesAfterTokens(builder, attended)});
  const ValueId shape =
      builder.add("Concat", {builder.integers({0, 0}), width}, {{"axis", int64_t{0}}});
  return builder.add("Reshape", {attended, shape});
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
  const bool readsPositions = node.attributes.flag("is_causal") ||
                              node.attributes.integer("left_window_size", -1) >= 0 ||
                              node.attributes.integer("right_window_size", -1) >= 0;
  inputs[Input::kPast] = readsPositions ? node.input(kPastKey) : kNoValue;

  const bool mergesHeads = knownRank(builder, {node.inputs[0]}) == 3;
  Attributes attributes = node.attributes;
  attributes.set("zero_hidden_rows", int64_t{1});
  attributes.set("short_masks", int64_t{1});
  if (mergesHeads) {
    attributes.set("perm", Integers{0, 2, 1, 3});
  }
  if (const float scale = attributes.real("scale", 1);
      type == kFloat32 && !isModerateScale(scale)) {
    const ValueId root = builder.scalar(type, std::sqrt(std::abs(scale)));
    for (const int index : {Input::kQuery, Input::kKey}) {
      inputs[index] = builder.add("Mul", {inputs[index], root});
    }
    attributes.set("scale", std::copysign(1.0F, scale));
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

bool isModerateScale(float scale) {
  return std::abs(scale) > 0x1p-16F && std::abs(scale) < 0x1p16F;
}

Dims attendedOrder(const Attributes& attributes) {
  return attributes.has("perm") ? permutationOf(attributes, 4) : Dims{0, 1, 2, 3};
}

void defineAttention(OperatorRegistry& registry) {
  registry.add("Attention",
               {.inputs = {3, 7},
                .outputs = {1, 4},
                .attributes = {attr::flag("is_causal"), attr::integer("kv_num_heads"),
                               attr::integer("left_window_size"),
                               attr::integer("right_window_size"), attr::integer("q_num_heads"),
                               attr::integer("qk_matmul_output_mode"), attr::real("scale"),
                               attr::real("softcap"), attr::integer("softmax_precision")},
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
