/// The rules of ONNX Runtime's MultiHeadAttention and GroupQueryAttention.
#include "ops/microsoft/attention_operators.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/attention.h"
#include "ops/composite.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void requireInt32(const ShapeContext& context, std::initializer_list<int> inputs) {
  for (const int input : inputs) {
    if (context.hasInput(input)) {
      context.requireType(input, {kInt32});
    }
  }
}

/// For two inputs that follow one another.
void requireBothOrNeither(const ShapeContext& context, int first, const char* names) {
  require(context.hasInput(first) == context.hasInput(first + 1), names, " must be given together");
}

/// [batch, heads, tokens, size], for a tensor that is [batch, tokens, heads * size].
SymbolicShape splitIntoHeads(const SymbolicShape& tensor, int64_t heads) {
  return {tensor[0], heads, tensor[1], divideEvenly(tensor[2], heads, "the hidden size")};
}

void checkSameBatch(const HeadShapes& shapes) {
  checkHeadShapes(shapes);
  unify(shapes.query[0], shapes.key[0], "the batch sizes of the query and the key");
  unify(shapes.query[0], shapes.value[0], "the batch sizes of the query and the value");
}

/// Checks the past keys, which are input `first`, and the past values, and returns their length.
Dim pastLengthOf(const ShapeContext& context, int first, const HeadShapes& shapes) {
  if (!context.hasInput(first)) {
    return 0;
  }
  const Dim length = context.shape(first, 4)[2];
  const auto requireLike = [&](int input, const SymbolicShape& fresh, const char* name) {
    requireShape(context, input, {fresh[0], fresh[1], length, fresh[3]}, name);
  };
  requireLike(first, shapes.key, "past_key");
  requireLike(first + 1, shapes.value, "past_value");
  return length;
}

/// Only its batch and its heads may be broadcast.
void checkAttentionBias(const ShapeContext& context, int input, SymbolicShape scores) {
  if (!context.hasInput(input)) {
    return;
  }
  const SymbolicShape& bias = context.shape(input, 4);
  for (int axis = 0; axis < 2; ++axis) {
    scores[axis] = bias[axis] == 1 ? 1 : scores[axis];
  }
  requireShape(context, input, scores, "attention_bias");
}

/// The outputs are the result, the keys and the values at their `capacity`, and the scores.
void setAttentionOutputs(ShapeContext& context, HeadShapes shapes, const Dim& capacity,
                         const SymbolicShape& scores) {
  shapes.key[2] = shapes.value[2] = capacity;
  context.setShape(0, {scores[0], scores[2], scores[1] * shapes.value[3]});
  context.setShape(1, shapes.key);
  context.setShape(2, shapes.value);
  context.setShape(3, scores);
}

void multiHeadTypes(ShapeContext& context) {
  using Input = MultiHeadInput;
  requireFloatInputs(context, {Input::kKey, Input::kValue, Input::kBias, Input::kAttentionBias,
                               Input::kPastKey, Input::kPastValue});
  requireInt32(context, {Input::kPaddingMask, Input::kPastLength});
  requireBothOrNeither(context, Input::kPastKey, "past_key and past_value");
  require(context.hasInput(Input::kKey) || !context.hasInput(Input::kValue),
          "value is given without key");
  positiveAttribute(context.attributes(), "num_heads");
  requireSupported(!context.hasInput(Input::kCacheIndirection),
                   "cache_indirection, for a search by beams, is not supported");
  requireSupported(!context.hasOutput(3) || !context.hasInput(Input::kPastKey) ||
                       !context.hasInput(Input::kPastLength),
                   "the output qk is not supported together with past_sequence_length");
}

HeadShapes multiHeadOperands(const ShapeContext& context) {
  using Input = MultiHeadInput;
  const int64_t heads = context.attributes().integer("num_heads");
  const auto unpacked = [&](int input, int64_t parts, const char* name) {
    const SymbolicShape& shape = context.shape(input, 5);
    requireShape(context, input, {shape[0], shape[1], heads, parts, shape[4]}, name);
    return SymbolicShape{shape[0], heads, shape[1], shape[4]};
  };
  if (!context.hasInput(Input::kKey)) {
    const SymbolicShape each = unpacked(Input::kQuery, 3, "the packed query");
    return {each, each, each};
  }
  const SymbolicShape query = splitIntoHeads(context.shape(Input::kQuery, 3), heads);
  if (!context.hasInput(Input::kValue)) {
    const SymbolicShape each = unpacked(Input::kKey, 2, "the packed key");
    return {query, each, each};
  }
  if (context.shape(Input::kKey).size() == 4) {
    require(!context.hasInput(Input::kPastKey), "a key of 4 dimensions cannot have a past_key");
    unify(context.shape(Input::kKey)[1], heads, "the heads of the key and num_heads");
    return {query, context.shape(Input::kKey), context.shape(Input::kValue, 4)};
  }
  return {query, splitIntoHeads(context.shape(Input::kKey, 3), heads),
          splitIntoHeads(context.shape(Input::kValue, 3), heads)};
}

void checkPaddingMask(const ShapeContext& context, const SymbolicShape& scores,
                      const Dim& capacity) {
  constexpr int kInput = MultiHeadInput::kPaddingMask;
  const SymbolicShape& mask = context.shape(kInput);
  if (mask.size() == 4) {
    requireShape(context, kInput, {scores[0], 1, mask[3], mask[3]}, "the padding mask");
    require(!mask[3].known() || !capacity.known() || mask[3].value() >= capacity.value(),
            "the padding mask covers ", mask[3], " tokens; expected at least ", capacity);
  } else if (mask.size() == 1) {
    checkKeyBounds(mask, scores[0]);
  } else if (mask.size() != 2) {
    requireShape(context, kInput, {scores[0], scores[2], scores[3]}, "the padding mask");
  } else if (mask[1] != 1 || mask[0] != 1) {
    requireShape(context, kInput, {scores[0], mask[1] == 1 ? 1 : scores[3]}, "the padding mask");
  }
}

void multiHeadShapes(ShapeContext& context) {
  using Input = MultiHeadInput;
  const HeadShapes shapes = multiHeadOperands(context);
  checkSameBatch(shapes);
  const Dim heads = shapes.query[1];
  const Dim queries = shapes.query[2];
  requireShape(context, Input::kBias, {heads * (shapes.query[3] * 2 + shapes.value[3])}, "bias");
  requireOneElement(context, Input::kPastLength, "past_sequence_length");
  // ONNX Runtime would place the last query at the last key, and the others from the first.
  requireSupported(!context.attributes().flag("unidirectional") || queries == 1 ||
                       !provablyDiffer(queries, shapes.key[2]),
                   "unidirectional is set, with ", queries, " queries and ", shapes.key[2],
                   " new keys; expected as many of each, or one query");

  // With its length given, the past is a buffer that has room for the new keys.
  const Dim past = pastLengthOf(context, Input::kPastKey, shapes);
  const bool isBuffer = context.hasInput(Input::kPastKey) && context.hasInput(Input::kPastLength);
  const Dim total = isBuffer ? Dim::unknown() : past + shapes.key[2];
  const Dim capacity = isBuffer ? past : total;
  const SymbolicShape scores{shapes.query[0], heads, queries, total};
  if (context.hasInput(Input::kPaddingMask)) {
    checkPaddingMask(context, scores, capacity);
    if (context.shape(Input::kPaddingMask).size() == 4) {
      unify(queries, shapes.key[2], "the sequence lengths of the query and the key");
    }
  }
  checkAttentionBias(context, Input::kAttentionBias, scores);
  setAttentionOutputs(context, shapes, capacity, scores);
}

void checkGroupQueryOptions(const ShapeContext& context) {
  using Input = GroupQueryInput;
  const Attributes& attributes = context.attributes();
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    requireSupported(attributes.text(name, "NONE") == "NONE", name,
                     " is set: a quantised cache is not supported");
  }
  requireSupported(attributes.integer("kv_cache_bit_width", 0) == 0 &&
                       !context.hasInput(Input::kKeyScale) && !context.hasInput(Input::kValueScale),
                   "kv_cache_bit_width, k_scale and v_scale are not supported");

  const bool isCausal = attributes.flag("causal", true);
  const int64_t window = attributes.integer("local_window_size", -1);
  require(window == -1 || (window > 0 && isCausal), "local_window_size is ", window,
          "; expected -1, or a positive number if causal is set");
  if (attributes.flag("sliding_window_cache")) {
    require(window > 0 && context.hasInput(Input::kPastKey),
            "sliding_window_cache is set without local_window_size and past_key");
    requireSupported(!context.hasInput(Input::kAttentionBias) && !context.hasOutput(3),
                     "attention_bias and output_qk are not supported with sliding_window_cache");
  }
  require(isCausal || !context.hasInput(Input::kQueryCounts), "query_seqlens needs causal");
  const int64_t stage = attributes.integer("qk_output", 0);
  require(stage >= 0 && stage <= 2 && (stage != 0) == context.hasOutput(3), "qk_output is ", stage,
          "; expected 1 or 2 with the output output_qk, and 0 without it");
  const float softcap = attributes.real("softcap", 0);
  require(softcap >= 0 && std::isfinite(softcap), "softcap is ", softcap,
          "; expected a finite number, 0 or more");
  const int64_t smooth = attributes.integer("smooth_softmax", 0);
  require(smooth >= -1 && smooth <= 1, "smooth_softmax is ", smooth, "; expected -1, 0 or 1");
}

void groupQueryTypes(ShapeContext& context) {
  using Input = GroupQueryInput;
  checkGroupQueryOptions(context);
  requireFloatInputs(context, {Input::kKey, Input::kValue, Input::kPastKey, Input::kPastValue,
                               Input::kCosines, Input::kSines, Input::kAttentionBias, Input::kSinks,
                               Input::kQueryNorm, Input::kKeyNorm});
  require(context.hasInput(Input::kLastKeys) && context.hasInput(Input::kTotalLength),
          "seqlens_k and total_sequence_length must be given");
  requireInt32(context, {Input::kLastKeys, Input::kTotalLength, Input::kQueryCounts});
  if (context.hasInput(Input::kPositions)) {
    context.requireType(Input::kPositions, {kInt64});
  }
  requireBothOrNeither(context, Input::kKey, "key and value");
  requireBothOrNeither(context, Input::kPastKey, "past_key and past_value");
  requireBothOrNeither(context, Input::kCosines, "cos_cache and sin_cache");
  requireBothOrNeither(context, Input::kQueryNorm, "q_norm_weight and k_norm_weight");
  require(context.hasInput(Input::kCosines) || !context.attributes().flag("do_rotary"),
          "do_rotary is set without cos_cache and sin_cache");
  require(context.hasInput(Input::kPastKey) || !context.hasInput(Input::kQueryCounts),
          "query_seqlens is given without past_key");
}

HeadShapes groupQueryOperands(const ShapeContext& context) {
  using Input = GroupQueryInput;
  const int64_t heads = positiveAttribute(context.attributes(), "num_heads");
  const int64_t keyHeads = positiveAttribute(context.attributes(), "kv_num_heads");
  const SymbolicShape& query = context.shape(Input::kQuery, 3);
  if (context.hasInput(Input::kKey)) {
    return {splitIntoHeads(query, heads), splitIntoHeads(context.shape(Input::kKey, 3), keyHeads),
            splitIntoHeads(context.shape(Input::kValue, 3), keyHeads)};
  }
  const SymbolicShape all = splitIntoHeads(query, heads + 2 * keyHeads);
  HeadShapes shapes{all, all, all};
  shapes.query[1] = heads;
  shapes.key[1] = shapes.value[1] = keyHeads;
  return shapes;
}

void groupQueryShapes(ShapeContext& context) {
  using Input = GroupQueryInput;
  const HeadShapes shapes = groupQueryOperands(context);
  checkSameBatch(shapes);
  const Dim batch = shapes.query[0];
  const Dim queries = shapes.query[2];
  // A layer that shares another's cache brings no keys of its own.
  if (shapes.key[2] != 0 || !context.hasInput(Input::kPastKey)) {
    unify(queries, shapes.key[2], "the sequence lengths of the query and the key");
  }
  unify(elementCount(context.shape(Input::kLastKeys)), batch, "seqlens_k's length and the batch");
  requireShape(context, Input::kQueryCounts, {batch}, "query_seqlens");
  requireShape(context, Input::kSinks, {shapes.query[1]}, "head_sink");
  requireShape(context, Input::kQueryNorm, {shapes.query[3]}, "q_norm_weight");
  requireShape(context, Input::kKeyNorm, {shapes.key[3]}, "k_norm_weight");
  requireShape(context, Input::kPositions, {batch, queries}, "position_ids");
  requireOneElement(context, Input::kTotalLength, "total_sequence_length");

  const Dim past = pastLengthOf(context, Input::kPastKey, shapes);
  const Dim total = context.elements(Input::kTotalLength).value_or(unknownShape(1))[0];
  const SymbolicShape scores{batch, shapes.query[1], queries, total};
  if (context.attributes().flag("sliding_window_cache")) {
    const int64_t window = context.attributes().integer("local_window_size");
    require(!past.known() || past.value() >= window, "the cache has room for ", past,
            " tokens; expected at least local_window_size, ", window);
    unify(queries, shapes.key[2], "the sequence lengths of the query and the key");
    setAttentionOutputs(context, shapes, past, scores);
    return;
  }
  const Dim most = context.hasInput(Input::kQueryCounts) ? total : past + shapes.key[2];
  if (total.known() && queries.known() && most.known()) {
    require(total.value() >= queries.value() && total.value() <= most.value(),
            "total_sequence_length is ", total, "; expected ", queries, " to ", most);
  }
  checkAttentionBias(context, Input::kAttentionBias, scores);
  setAttentionOutputs(context, shapes, cacheCapacity(past, total), scores);
}

}  // namespace

std::pair<ValueId, ValueId> newPositions(GraphBuilder& builder, std::vector<ValueId> inputs,
                                         ValueId query) {
  using Input = MultiHeadInput;
  inputs.resize(Input::kCount, kNoValue);
  ValueId first = builder.integers({0});
  if (inputs[Input::kPastKey] != kNoValue) {
    first = inputs[Input::kPastLength] != kNoValue
                ? asInt64List(builder, inputs[Input::kPastLength])
                : sizeAlong(builder, inputs[Input::kPastKey], 2);
  }
  return {first, builder.add("Add", {first, sizeAlong(builder, query, 1)})};
}

Dim cacheCapacity(const Dim& past, const Dim& total) {
  const Dim growth = total - past;
  return !growth.known() ? Dim::unknown() : growth.value() > 0 ? total : past;
}

float headNormEpsilon(const Attributes& attributes, bool ofQueries) {
  return attributes.real(ofQueries ? "q_norm_epsilon" : "k_norm_epsilon",
                         attributes.real("qk_norm_epsilon", 1e-6F));
}

void defineMicrosoftAttention(OperatorRegistry& registry) {
  registry.add(kMultiHeadAttention,
               {.inputs = {1, MultiHeadInput::kCount},
                .outputs = {1, 4},
                .attributes = {attr::real("mask_filter_value"), attr::integer("num_heads"),
                               attr::real("scale"), attr::flag("unidirectional")},
                .types = multiHeadTypes,
                .shapes = multiHeadShapes});
  registry.add(
      kGroupQueryAttention,
      {.inputs = {1, GroupQueryInput::kCount},
       .outputs = {1, 4},
       .attributes = {attr::flag("causal"), attr::flag("do_rotary"), attr::real("k_norm_epsilon"),
                      attr::text("k_quant_type"), attr::integer("kv_cache_bit_width"),
                      attr::integer("kv_num_heads"), attr::integer("local_window_size"),
                      attr::integer("num_heads"), attr::real("q_norm_epsilon"),
                      attr::real("qk_norm_epsilon"), attr::integer("qk_output"),
                      attr::flag("rotary_interleaved"), attr::real("scale"),
                      attr::flag("sliding_window_cache"), attr::integer("smooth_softmax"),
                      attr::real("softcap"), attr::text("v_quant_type")},
       .types = groupQueryTypes,
       .shapes = groupQueryShapes,
       .shapeInputs = {GroupQueryInput::kTotalLength}});
}

}  // namespace linnet
