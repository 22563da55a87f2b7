#include "support/sample_decoder.h"

#include <cmath>
#include <limits>

#include "ops/composite.h"
#include "ops/microsoft/attention_operators.h"

namespace linnet::test {
namespace {

constexpr int64_t kDecoderHeads = 4;
constexpr int64_t kDecoderWords = 50;

}  // namespace

SampleDecoder::SampleDecoder(Form form, int64_t headSize, const Masking& masking)
    : form_(form),
      size_(headSize),
      keyHeads_(form == Form::kMultiHead || form == Form::kMergedHeads ? kDecoderHeads : 2) {
  const int64_t width = kDecoderHeads * size_;
  const ValueId tokens = namedInput("input_ids", kInt64, {-1, -1});
  mask_ = namedInput("attention_mask", kInt64, {-1, -1});
  const Texts caches{"0.key", "0.value", "1.key", "1.value"};
  std::vector<ValueId> pasts;
  for (const std::string& name : caches) {
    pasts.push_back(namedInput("past_key_values." + name, kFloat32, {-1, keyHeads_, -1, size_}));
  }
  const ValueId past = sizeOf(pasts[0], 2);
  total_ = add("Add", {past, sizeOf(tokens, 1)});
  positions_ = add("Range", {past, total_, scalar(kInt64, 1)});
  seen_ = masking ? masking(*this, mask_)
                  : add("And", {add("LessOrEqual", {keyPositions(), queryPositions()}),
                                add("Unsqueeze", {cast(mask_, kBool), integers({1, 2})})});
  ValueId hidden =
      add("Add", {add("Gather", {constant(randomTensor({kDecoderWords, width}, 100)), tokens}),
                  add("Gather", {constant(randomTensor({700, width}, 101)), positions_})});
  std::vector<ValueId> presents;
  for (size_t layer = 0; layer < 2; ++layer) {
    const std::vector<ValueId> results = attend(hidden, pasts[2 * layer], pasts[2 * layer + 1]);
    hidden = add("Add", {hidden, project(results[0], width, width)});
    presents.insert(presents.end(), results.begin() + 1, results.end());
  }
  namedOutput("logits", project(hidden, width, kDecoderWords));
  for (size_t cache = 0; cache < caches.size(); ++cache) {
    namedOutput("present." + caches[cache], presents[cache]);
  }
}

ValueId SampleDecoder::queryPositions() {
  return add("Unsqueeze", {positions_, integers({0, 1, 3})});
}

ValueId SampleDecoder::keyPositions() {
  const ValueId all = add("Range", {scalar(kInt64, 0), total_, scalar(kInt64, 1)});
  return add("Unsqueeze", {all, integers({0, 1, 2})});
}

ValueId SampleDecoder::sizeOf(ValueId id, int64_t axis) {
  return add("Gather", {add("Shape", {id}), scalar(kInt64, static_cast<double>(axis))});
}

ValueId SampleDecoder::namedInput(std::string name, DataType type, const Dims& dims) {
  const ValueId id = input(type, dims);
  graph().values[id].name = std::move(name);
  return id;
}

void SampleDecoder::namedOutput(std::string name, ValueId id) {
  output(id);
  graph().outputNames.back() = std::move(name);
}

ValueId SampleDecoder::project(ValueId input, int64_t from, int64_t to) {
  const float bound = 2 / std::sqrt(static_cast<float>(from));
  return add("MatMul", {input, constant(randomTensor({from, to}, ++seed_, -bound, bound))});
}

ValueId SampleDecoder::splitHeads(ValueId rows, int64_t heads) {
  return transpose(addReshape(*this, rows, {0, 0, heads, size_}), {0, 2, 1, 3});
}

std::vector<ValueId> SampleDecoder::attend(ValueId hidden, ValueId pastKey, ValueId pastValue) {
  const int64_t width = kDecoderHeads * size_;
  const ValueId query = project(hidden, width, width);
  const ValueId key = project(hidden, width, keyHeads_ * size_);
  const ValueId value = project(hidden, width, keyHeads_ * size_);
  if (form_ == Form::kGroupQuery) {
    const ValueId counts = add("ReduceSum", {mask_, integers({1})}, {{"keepdims", int64_t{0}}});
    return addWithOutputs(
        3, kGroupQueryAttention,
        {query, key, value, pastKey, pastValue,
         cast(add("Sub", {counts, scalar(kInt64, 1)}), kInt32), cast(sizeOf(mask_, 1), kInt32)},
        {{"kv_num_heads", keyHeads_}, {"num_heads", kDecoderHeads}});
  }
  if (form_ == Form::kMultiHead) {
    return addWithOutputs(
        3, kMultiHeadAttention,
        {query, key, value, kNoValue, cast(mask_, kInt32), kNoValue, pastKey, pastValue},
        {{"num_heads", kDecoderHeads}, {"unidirectional", int64_t{1}}});
  }
  if (form_ == Form::kAttention) {
    return addWithOutputs(3, "Attention", {query, key, value, seen_, pastKey, pastValue},
                          {{"kv_num_heads", keyHeads_}, {"q_num_heads", kDecoderHeads}});
  }
  const ValueId keys = addAlongAxis(*this, "Concat", {pastKey, splitHeads(key, keyHeads_)}, 2);
  const ValueId values =
      addAlongAxis(*this, "Concat", {pastValue, splitHeads(value, keyHeads_)}, 2);
  const ValueId queries = splitHeads(query, kDecoderHeads);
  const ValueId heads = form_ == Form::kMergedHeads ? attendWithMergedHeads(queries, keys, values)
                                                    : attendPlainly(queries, keys, values);
  return {addReshape(*this, transpose(heads, {0, 2, 1, 3}), {0, 0, width}), keys, values};
}

ValueId SampleDecoder::attendPlainly(ValueId query, ValueId keys, ValueId values) {
  const auto repeated = [&](ValueId cache) {
    const ValueId batch = sizeAlong(*this, cache, 0);
    const ValueId tokens = sizeAlong(*this, cache, 2);
    const auto shapeWith = [&](const Integers& heads) {
      return addAlongAxis(*this, "Concat", {batch, integers(heads), tokens, integers({size_})}, 0);
    };
    const ValueId copies = add("Expand", {add("Unsqueeze", {cache, integers({2})}),
                                          shapeWith({keyHeads_, kDecoderHeads / keyHeads_})});
    return add("Reshape", {copies, shapeWith({kDecoderHeads})});
  };
  const ValueId products = add("MatMul", {query, transpose(repeated(keys), {0, 1, 3, 2})});
  return add("MatMul", {weigh(products), repeated(values)});
}

ValueId SampleDecoder::attendWithMergedHeads(ValueId query, ValueId keys, ValueId values) {
  const ValueId batch = sizeAlong(*this, query, 0);
  const ValueId tokens = sizeAlong(*this, query, 2);
  const ValueId heads = integers({kDecoderHeads});
  const ValueId matrices = add("Mul", {batch, heads});
  const ValueId rest = integers({-1});
  const ValueId size = integers({size_});
  const auto reshape = [&](ValueId id, std::initializer_list<ValueId> sizes) {
    return add("Reshape", {id, addAlongAxis(*this, "Concat", sizes, 0)});
  };
  const auto merged = [&](ValueId id) { return reshape(id, {matrices, rest, size}); };
  const ValueId products = add("MatMul", {merged(query), transpose(merged(keys), {0, 2, 1})});
  const ValueId weights = weigh(reshape(products, {batch, heads, tokens, rest}));
  return reshape(add("MatMul", {reshape(weights, {matrices, tokens, rest}), merged(values)}),
                 {batch, heads, tokens, size});
}

ValueId SampleDecoder::weigh(ValueId products) {
  const ValueId bias = add("Where", {seen_, scalar(kFloat32, 0),
                                     scalar(kFloat32, std::numeric_limits<float>::lowest())});
  const ValueId scores = add("Add", {add("Mul", {products, scalar(kFloat32, 0.25)}), bias});
  return add("Softmax", {scores});
}

}  // namespace linnet::test
