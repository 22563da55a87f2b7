/// The rules of FusedAttention, and how ONNX's Attention becomes one.
#include <array>
#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "ops/attention/attention.h"
#include "ops/lowering_steps.h"
#include "ops/movement/transpose.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

constexpr std::array<std::string_view, 3> kHeadViewNames{"q_view", "k_view", "v_view"};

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
  const auto byHead = [&](int index) {
    const SymbolicShape& shape = context.shape(index);
    return HeadView::of(context.attributes(), index, shape).shapeIn(shape);
  };
  HeadShapes shapes{byHead(Input::kQuery), byHead(Input::kKey), byHead(Input::kValue)};
  // In a pattern of plain operators, a mask may broadcast the scores of one key over many values.
  if (shapes.key[2] == 1) {
    shapes.key[2] = shapes.value[2];
  }
  checkHeadShapes(shapes);
  const SymbolicShape scores = attentionScoreShape(
      context, shapes, {Input::kBias, Input::kSelector}, context.attributes().flag("short_masks"));
  requireShape(context, Input::kKeyCounts, {scores[0]}, "nonpad_kv_seqlen");
  const SymbolicShape output{scores[0], scores[1], scores[2], shapes.value[3]};
  context.setShape(0, permuted(output, attendedOrder(context.attributes())));
  context.setShape(1, scores);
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

HeadView HeadView::of(const Attributes& attributes, int index, const SymbolicShape& tensor) {
  if (isStored(attributes, index)) {
    const std::span<const int64_t> fields = attributes.integers(kHeadViewNames[index]);
    return {fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]};
  }
  if (tensor.size() == 4) {
    return {.batchAxis = 0, .tokenAxis = 2, .headAxis = 1, .size = tensor[3]};
  }
  const SymbolicShape byHead = shapeByHead(attributes, index, tensor);
  const Dim size = byHead[3];
  return {.batchAxis = 0,
          .tokenAxis = 1,
          .heads = byHead[1].value(),
          .headStride = size.known() ? size.value() : 0,
          .size = size};
}

bool HeadView::isStored(const Attributes& attributes, int index) {
  return attributes.has(kHeadViewNames[index]);
}

void HeadView::store(Attributes& attributes, int index) const {
  attributes.set(kHeadViewNames[index], Integers{batchAxis, tokenAxis, headAxis, heads, headStride,
                                                 firstColumn, size.value()});
}

SymbolicShape HeadView::shapeIn(const SymbolicShape& tensor) const {
  const auto along = [&](int64_t axis, int64_t fallback) {
    return axis == kNoAxis ? Dim(fallback) : tensor[axis];
  };
  return {along(batchAxis, 1), along(headAxis, heads), along(tokenAxis, 1), size};
}

Dims HeadView::stridesIn(const Dims& tensor) const {
  const Dims strides = denseStrides(tensor);
  const auto along = [&](int64_t axis, int64_t fallback) {
    if (axis == kNoAxis) {
      return fallback;
    }
    return tensor[axis] == 1 ? 0 : strides[axis];
  };
  return {along(batchAxis, 0), along(headAxis, heads == 1 ? 0 : headStride), along(tokenAxis, 0),
          1};
}

bool isModerateScale(float scale) {
  return std::abs(scale) > 0x1p-16F && std::abs(scale) < 0x1p16F;
}

Dims attendedOrder(const Attributes& attributes) {
  return attributes.has("perm") ? permutationOf(attributes, 4) : Dims{0, 1, 2, 3};
}

void defineFusedAttention(CreatorRegistry& registry) {
  registry.lower("Attention", lowerAttention);
  registry.define(kFusedAttention, {.inputs = {3, FusedAttentionInput::kCount},
                                    .outputs = {1, 2},
                                    .types = fusedAttentionTypes,
                                    .shapes = fusedAttentionShapes});
}

}  // namespace linnet::cpu
