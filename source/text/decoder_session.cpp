#include "text/decoder_session.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <string_view>

#include "base/failure.h"

namespace linnet::text {
namespace {

/// The output called "logits", or else the first.
size_t scoresIndexOf(const Interpreter& decoder) {
  const std::vector<TensorInfo>& outputs = decoder.outputs();
  require(!outputs.empty(), "the model has no outputs");
  const auto named = std::find_if(outputs.begin(), outputs.end(),
                                  [](const TensorInfo& output) { return output.name == "logits"; });
  return named == outputs.end() ? 0 : named - outputs.begin();
}

SessionOptions withCaches(const Interpreter& decoder, SessionOptions options) {
  for (const StatePair& pair : unwrap(decoder.cachePairs())) {
    if (std::find(options.state.begin(), options.state.end(), pair) == options.state.end()) {
      options.state.push_back(pair);
    }
  }
  requireSupported(!options.state.empty(),
                   "the model is not a decoder with a KV cache: it has no inputs such as "
                   "'past_key_values.0.key'");
  // Plans are worth keeping for a step and a whole chunk. The end of each prompt makes another,
  // of about 30 KB a layer, which is seldom needed again.
  constexpr size_t kMostPlans = 4;
  options.planCacheSize = std::min(options.planCacheSize, kMostPlans);
  // An exporter may have left only the last token's scores already, as [batch, vocabulary].
  const TensorInfo& scores = decoder.outputs()[scoresIndexOf(decoder)];
  if (!scores.shape || scores.shape->size() > 2) {
    options.lastTokenOutputs = {scores.name};
  }
  return options;
}

/// The shape of `count` values in one row, at this rank.
Shape rowShape(size_t rank, int64_t count) {
  return rank == 0 ? Shape() : rank == 1 ? Shape{count} : Shape{1, count};
}

}  // namespace

std::vector<DecoderSession::Input> DecoderSession::inputsOf(const Interpreter& decoder,
                                                            const SessionOptions& options) {
  struct Known {
    std::string_view name;
    Feed feed;
    size_t usualRank;
  };
  constexpr std::array<Known, 7> kKnown = {{
      {"input_ids", Feed::kTokens, 2},
      {"attention_mask", Feed::kMask, 2},
      {"position_ids", Feed::kPositions, 2},
      {"cache_position", Feed::kPositions, 1},
      {"use_cache_branch", Feed::kHasPast, 1},
      {"logits_to_keep", Feed::kScoredTokens, 0},
      {"num_logits_to_keep", Feed::kScoredTokens, 0},
  }};
  std::set<std::string_view> held;
  for (const StatePair& pair : options.state) {
    held.insert(pair.input);
  }

  std::vector<Input> inputs;
  for (size_t index = 0; index < decoder.inputs().size(); ++index) {
    const TensorInfo& input = decoder.inputs()[index];
    if (held.contains(input.name)) {
      continue;
    }
    const auto known = std::find_if(kKnown.begin(), kKnown.end(),
                                    [&](const Known& each) { return each.name == input.name; });
    requireSupported(known != kKnown.end(), "the decoder has an input ", quote(input.name),
                     ", which a generator cannot fill");
    const size_t rank = input.shape ? input.shape->size() : known->usualRank;
    requireSupported(rank <= 2, "the decoder's input ", quote(input.name), " has ", rank,
                     " dimensions, and a generator fills at most 2");
    inputs.push_back({index, known->feed, rank, input.type});
  }
  requireSupported(std::any_of(inputs.begin(), inputs.end(),
                               [](const Input& input) { return input.feed == Feed::kTokens; }),
                   "the decoder has no input called 'input_ids'");
  return inputs;
}

DecoderSession::DecoderSession(const Interpreter& decoder, const SessionOptions& completeOptions)
    : scoresIndex_(scoresIndexOf(decoder)),
      inputs_(inputsOf(decoder, completeOptions)),
      session_(unwrap(decoder.createSession(completeOptions))) {}

DecoderSession::DecoderSession(const Interpreter& decoder, const SessionOptions& options,
                               int64_t capacity)
    : DecoderSession(decoder, withCaches(decoder, options)) {
  const Token any = 0;
  setInputs({&any, 1});
  reserve(capacity);
  unwrap(session_.resize());
  if (const Result<Shape> shape = session_.outputShape(scoresIndex_); shape && shape->rank() > 0) {
    scoreCount_ = (*shape)[shape->rank() - 1];
  }
}

void DecoderSession::reserve(int64_t length) {
  unwrap(session_.reserveCache(length));
  tokens_.reserve(length);
  for (const Input& input : inputs_) {
    if (input.feed == Feed::kMask && length > ones_.shape().elementCount()) {
      growMask(input, length);
    }
  }
}

void DecoderSession::truncate(size_t length) {
  // A model that trims its caches, or holds a recurrent state, cannot go back to an earlier token.
  const bool isCut = length > 0 && session_.cacheLength() == std::ssize(tokens_) &&
                     session_.truncateCache(static_cast<int64_t>(length));
  if (!isCut) {
    unwrap(session_.resetState());
  }
  tokens_.resize(isCut ? length : 0);
}

bool DecoderSession::append(std::span<const Token> more) {
  // Nothing may fail between the run and the note of what it has read.
  if (const size_t length = tokens_.size() + more.size(); length > tokens_.capacity()) {
    tokens_.reserve(2 * length);
  }
  setInputs(more);
  // A run would double the caches.
  unwrap(session_.reserveCache(std::ssize(tokens_) + std::ssize(more)));
  const Status status = session_.run();
  if (!status && status.error().code() == ErrorCode::kCancelled) {
    return false;
  }
  unwrap(status);
  tokens_.insert(tokens_.end(), more.begin(), more.end());
  return true;
}

std::span<const float> DecoderSession::scores() {
  const TensorView output = unwrap(session_.output(scoresIndex_));
  const Shape& shape = output.shape();
  require(shape.rank() > 0 && shape.elementCount() > 0, "the decoder gives no scores");
  scoreCount_ = shape[shape.rank() - 1];
  if (output.type() == DataType::kFloat32) {
    return output.values<float>().last(scoreCount_);
  }
  widenedScores_.resize(shape.elementCount());
  unwrap(copyTensor(output, MutableTensorView(widenedScores_, shape)));
  return std::span(widenedScores_).last(scoreCount_);
}

void DecoderSession::setInputs(std::span<const Token> more) {
  const int64_t past = std::ssize(tokens_);
  const int64_t count = std::ssize(more);
  for (const Input& input : inputs_) {
    const auto set = [&](const auto* values, int64_t size) {
      unwrap(session_.setInput(input.index, TensorView(values, rowShape(input.rank, size))));
    };
    const bool hasPast = past > 0;
    const int64_t scoredTokens = 1;
    switch (input.feed) {
      case Feed::kTokens:
        set(more.data(), count);
        break;
      case Feed::kMask:
        if (ones_.type() != input.type || past + count > ones_.shape().elementCount()) {
          growMask(input, 2 * (past + count));
        }
        bindMask(input, past + count);
        break;
      case Feed::kPositions:
        positions_.resize(count);
        std::iota(positions_.begin(), positions_.end(), past);
        set(positions_.data(), count);
        break;
      case Feed::kHasPast:
        set(&hasPast, 1);
        break;
      case Feed::kScoredTokens:
        set(&scoredTokens, 1);
        break;
    }
  }
}

void DecoderSession::growMask(const Input& mask, int64_t length) {
  const std::vector<uint8_t> ones(length, 1);
  Tensor grown = unwrap(Tensor::zeros(mask.type, {length}));
  unwrap(copyTensor(TensorView(ones, {length}), grown.mutableView()));
  std::swap(ones_, grown);
  bindMask(mask, std::ssize(tokens_) + 1);  // The session must not be left with the old memory.
}

void DecoderSession::bindMask(const Input& mask, int64_t length) {
  unwrap(session_.bindInput(
      mask.index, TensorView(mask.type, ones_.view().data(), rowShape(mask.rank, length))));
}

}  // namespace linnet::text
