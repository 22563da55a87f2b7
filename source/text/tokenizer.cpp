#include <linnet/text/tokenizer.h>

#include <span>
#include <utility>

#include "base/boundary.h"
#include "text/json_reader.h"
#include "text/pipeline.h"
#include "text/unicode.h"

namespace linnet::text {
namespace {

/// BPE counts the symbols of a word in 32 bits, and normalisers may make a text 16 times as long.
constexpr size_t kMaxTextBytes = size_t{32} << 20;
constexpr size_t kMaxGrowth = 16;

/// Passes a word through the steps, each of which hands its words to the rest.
void preTokenize(std::span<const PreTokenizer> steps, Word word, const WordSink& sink) {
  if (steps.empty()) {
    sink(word);
    return;
  }
  steps.front()(word, [&](Word part) { preTokenize(steps.subspan(1), part, sink); });
}

}  // namespace

void requireEncodable(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    fail(ErrorCode::kBadInput, "the text has ", text.size(), " bytes, and the limit is 32 MB");
  }
  if (const std::optional<size_t> position = findInvalidUtf8(text)) {
    fail(ErrorCode::kBadInput, "the text is not UTF-8: it has ", quote(text.substr(*position, 1)),
         " at byte ", *position);
  }
}

std::string Pipeline::normalize(std::string_view text) const {
  std::string result(text);
  for (const Normalizer& normalizer : normalizers) {
    result = normalizer(result);
    requireSupported(result.size() <= kMaxGrowth * (text.size() + 1),
                     "the normalisers make a text more than ", kMaxGrowth, " times as long");
  }
  return result;
}

void Pipeline::encode(std::string_view text, bool first, const std::function<bool(Token)>& counts,
                      std::vector<Token>& tokens) const {
  Bpe::Scratch scratch;
  const WordSink onWord = [&](Word word) { bpe.encode(vocabulary, word.text, scratch, tokens); };
  const std::function<void(Token)> onToken = [&](Token token) {
    tokens.push_back(token);
    first = false;
  };
  const std::function<void(std::string_view)> onNormalized = [&](std::string_view stretch) {
    preTokenize(preTokenizers, {stretch, std::exchange(first, false)}, onWord);
  };
  const auto onRaw = [&](std::string_view stretch) {
    normalizedTokens.divide(normalize(stretch), counts, onNormalized, onToken);
  };
  rawTokens.divide(text, counts, onRaw, onToken);
}

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) noexcept
    : pipeline_(std::move(pipeline)) {}

Result<Tokenizer> Tokenizer::fromFile(const std::string& path) noexcept {
  return guarded([&] {
    TextFile file(path);
    const auto parse = [&](const JsonFilter& filter) { return file.parse(filter); };
    return concerning(quote(path), [&] {
      return Tokenizer(std::make_shared<Pipeline>(Pipeline::fromJson(parse)));
    });
  });
}

Result<Tokenizer> Tokenizer::fromJson(std::string_view json) noexcept {
  const auto parse = [&](const JsonFilter& filter) { return parseJson(json, filter); };
  return guarded([&] { return Tokenizer(std::make_shared<Pipeline>(Pipeline::fromJson(parse))); });
}

Result<Tokenizer> Tokenizer::fromMetadata(const ModelProperties& properties) noexcept {
  return guarded([&] {
    return concerning("the model's tokenizer", [&] {
      return Tokenizer(std::make_shared<Pipeline>(Pipeline::fromGguf(properties)));
    });
  });
}

Result<std::vector<Token>> Tokenizer::encode(std::string_view text,
                                             const EncodeOptions& options) const noexcept {
  return guarded([&] {
    requireEncodable(text);
    std::vector<Token> tokens = options.addSpecial ? pipeline_->prefix : std::vector<Token>();
    const auto counts = [&](Token token) { return options.parseSpecial || !isSpecial(token); };
    pipeline_->encode(text, true, counts, tokens);
    if (options.addSpecial) {
      tokens.insert(tokens.end(), pipeline_->suffix.begin(), pipeline_->suffix.end());
    }
    return tokens;
  });
}

Result<std::string> Tokenizer::decode(std::span<const Token> tokens,
                                      const DecodeOptions& options) const noexcept {
  return guarded([&] {
    StreamDecoder decoder = unwrap(StreamDecoder::create(*this, options));
    std::string text;
    for (const Token token : tokens) {
      text += decoder.push(token);
    }
    text += decoder.finish();
    return text;
  });
}

Token Tokenizer::size() const noexcept {
  return pipeline_->vocabulary.size();
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const noexcept {
  const Token token = pipeline_->vocabulary.find(spelling);
  return token == kNoToken ? std::nullopt : std::optional(token);
}

std::string_view Tokenizer::spelling(Token token) const noexcept {
  return pipeline_->vocabulary.spelling(token);
}

bool Tokenizer::isSpecial(Token token) const noexcept {
  return pipeline_->vocabulary.kind(token) == TokenKind::kSpecial;
}

}  // namespace linnet::text
