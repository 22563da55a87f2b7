#include "backend/cpu/fusions/attention/fused_attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "ops/attention/attention.h"
#include "ops/movement/transpose.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

constexpr std::array<std::string_view, 3> kHeadViewNames{"q_view", "k_view", "v_view"};

void fusedAttentionTypes(ShapeContext& context) {
  context.requireType(FusedAttentionInput::kQuery, kFloatTypes);
  for (const int index : {FusedAttentionInput::kKey, FusedAttentionInput::kValue}) {
    context.requireType(index, {context.type(FusedAttentionInput::kQuery), kFloat16});
  }
}

/// The shape of the scores once a step's operand has been broadcast against them.
SymbolicShape scoresAfter(const ScoreStep& step, SymbolicShape scores, const SymbolicShape& operand,
                          bool mayBeShort) {
  if (step.kind == ScoreStep::Kind::kAddToPadding) {
    checkKeyBounds(operand, scores[0]);
    return scores;
  }
  const SymbolicShape before = step.framed(scores);
  const SymbolicShape after = maskedScoreShape(before, operand, mayBeShort);
  if (step.frame.empty()) {
    return after;
  }
  const int queryAxis = before.size() - 2;
  for (int axis = 0; axis < queryAxis; ++axis) {
    unify(before[axis], after[axis], "the sizes of the scores and of a mask");
  }
  scores[2] = after[queryAxis];
  return scores;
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
  if (context.attributes().flag("broadcasts_heads")) {
    const SymbolicShape heads = broadcast({shapes.query[1]}, {shapes.key[1]});
    shapes.query[1] = shapes.key[1] = shapes.value[1] = broadcast(heads, {shapes.value[1]})[0];
  }
  checkHeadShapes(shapes);
  SymbolicShape scores = scoreShapeOf(shapes);
  int input = Input::kFirstOperand;
  for (const ScoreStep& step : scoreStepsOf(context.node())) {
    if (context.hasInput(input++)) {
      scores = scoresAfter(step, scores, context.shape(input - 1),
                           context.attributes().flag("short_masks"));
    }
  }
  checkEntryForEachSequence(context, Input::kKeyCounts, scores[0]);
  checkEntryForEachSequence(context, Input::kPositions, scores[0]);
  requireShape(context, Input::kSinks, {scores[1]}, "the list of sinks");
  const SymbolicShape output{scores[0], scores[1], scores[2], shapes.value[3]};
  context.setShape(0, permuted(output, attendedOrder(context.attributes())));
  context.setShape(1, scores);
}

}  // namespace

SymbolicShape ScoreStep::framed(const SymbolicShape& scores) const {
  if (frame.empty()) {
    return scores;
  }
  SymbolicShape shape = toSymbolic(Dims(frame));
  shape[0] = divideEvenly(scores[0] * scores[1], elementCount(shape, 1, shape.size()),
                          "the number of matrices of scores");
  shape.pushBack(scores[2]);
  shape.pushBack(scores[3]);
  return shape;
}

void ScoreStep::addTo(Node& node) const {
  const int64_t index = std::ssize(node.inputs) - FusedAttentionInput::kFirstOperand;
  node.inputs.push_back(operand);
  node.attributes.set(concat("step_", index), static_cast<int64_t>(kind));
  node.attributes.set(concat("amount_", index), amount);
  node.attributes.set(concat("frame_", index), frame);
}

std::vector<ScoreStep> scoreStepsOf(const Node& node) {
  std::vector<ScoreStep> steps;
  for (int64_t index = 0; node.attributes.has(concat("step_", index)); ++index) {
    const std::span<const int64_t> frame = node.attributes.integers(concat("frame_", index));
    steps.push_back({static_cast<ScoreStep::Kind>(node.attributes.integer(concat("step_", index))),
                     node.input(FusedAttentionInput::kFirstOperand + index),
                     node.attributes.real(concat("amount_", index), 0),
                     {frame.begin(), frame.end()}});
  }
  return steps;
}

Node attentionOf(ValueId query, ValueId key, ValueId value) {
  Node node{.op = std::string(kFusedAttention), .inputs = {query, key, value}};
  node.inputs.resize(FusedAttentionInput::kFirstOperand, kNoValue);
  return node;
}

void checkEntryForEachSequence(const ShapeContext& context, int input, const Dim& batch) {
  if (context.hasInput(input) && provablyDiffer(context.shape(input, 1)[0], 1)) {
    requireShape(context, input, {batch}, "the list of lengths");
  }
}

int64_t strideAlongBatch(const ResizeContext& context, int input) {
  return context.hasInput(input) && context.input(input).count() > 1 ? 1 : 0;
}

float attentionScale(const Attributes& attributes, int64_t headSize) {
  return attributes.real("scale",
                         1 / std::sqrt(static_cast<float>(std::max<int64_t>(headSize, 1))));
}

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
  registry.define(kFusedAttention, {.inputs = {3, kVariadic},
                                    .outputs = {1, 2},
                                    .types = fusedAttentionTypes,
                                    .shapes = fusedAttentionShapes});
}

}  // namespace linnet::cpu
