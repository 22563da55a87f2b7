/// Reads the tokenizer in a GGUF file's metadata. The file lists the tokens and merges, but has
/// only a name for all the steps before BPE.

#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "text/gguf_keys.h"
#include "text/json_reader.h"
#include "text/pipeline.h"

namespace linnet::text {
namespace {

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// What the tokenizer.json of the models with one of these `tokenizer.ggml.pre` has.
struct ByteLevelFamily {
  std::array<std::string_view, 4> names;
  std::array<std::string_view, 2> expressions;
  bool composes = false;  ///< The NFC normaliser.
  bool ignoreMerges = false;
  bool addsBegin = false;  ///< Unless the file says.
};

constexpr std::array<ByteLevelFamily, 7> kByteLevelFamilies = {{
    {.names = {"gpt-2", "phi-2"}, .expressions = {kGpt2Words}},
    {.names = {"olmo", "mpt"}, .expressions = {kGpt2Words}, .composes = true},
    {.names = {"smollm", "starcoder", "refact", "codeshell"},
     .expressions = {R"(\p{N})", kGpt2Words}},
    {.names = {"llama-bpe", "llama3", "llama-v3"},
     .expressions = {kLlama3Words},
     .ignoreMerges = true,
     .addsBegin = true},
    {.names = {"dbrx", "smaug-bpe"}, .expressions = {kLlama3Words}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .expressions = {kQwen2Words}, .composes = true},
    {.names = {"tekken"}, .expressions = {kTekkenWords}, .ignoreMerges = true, .addsBegin = true},
}};

const ByteLevelFamily& familyNamed(std::string_view wanted) {
  for (const ByteLevelFamily& family : kByteLevelFamilies) {
    for (const std::string_view name : family.names) {
      if (!name.empty() && name == wanted) {
        return family;
      }
    }
  }
  fail(ErrorCode::kUnsupported, "the pre-tokeniser ", quote(wanted), " is not supported");
}

/// Calls `visit` with each element of a key's array, and its index.
void forEachElement(const GgufKeys& keys, const std::string& key,
                    const std::function<void(const Json&, size_t)>& visit) {
  const std::string_view array = keys.required(key);
  concerning(key, [&] {
    size_t index = 0;
    const Json rest = parseJson(array, [&](JsonPath path, const Json& element) {
      if (path.size() == 1) {
        visit(element, index++);
      }
      return path.size() == 1;
    });
    require(rest.is_array(), "it is not an array");
  });
}

TokenKind kindOfType(const Json& type) {
  // GGUF's numbers for normal, unknown, control, user-defined, unused and byte tokens, from 1.
  using enum TokenKind;
  constexpr std::array kKinds = {kOrdinary, kSpecial, kSpecial, kAdded, kUnused, kOrdinary};
  require(type.is_number_unsigned() && type >= 1 && type <= kKinds.size(),
          "a token's type is not from 1 to 6");
  return kKinds[type.get<size_t>() - 1];
}

void readTokens(const GgufKeys& keys, Pipeline& pipeline) {
  const std::string typesKey = "tokenizer.ggml.token_type";
  const bool hasTypes = keys.text(typesKey).has_value();
  std::vector<TokenKind> kinds;
  if (hasTypes) {
    forEachElement(keys, typesKey,
                   [&](const Json& type, size_t) { kinds.push_back(kindOfType(type)); });
  }
  std::vector<AddedToken> added;
  forEachElement(keys, "tokenizer.ggml.tokens", [&](const Json& element, size_t id) {
    const auto& spelling = element.get_ref<const std::string&>();
    const TokenKind kind = id < kinds.size() ? kinds[id] : TokenKind::kOrdinary;
    pipeline.vocabulary.set(static_cast<int64_t>(id), spelling, kind);
    if (kind == TokenKind::kAdded || kind == TokenKind::kSpecial) {
      added.push_back({spelling, static_cast<Token>(id)});
    }
  });
  require(!hasTypes || std::ssize(kinds) == pipeline.vocabulary.size(), "there are ", kinds.size(),
          " types for ", pipeline.vocabulary.size(), " tokens");
  pipeline.vocabulary.index();
  pipeline.rawTokens = AddedTokens(std::move(added));
}

void addEnds(const GgufKeys& keys, bool beginsByDefault, Pipeline& pipeline) {
  const auto add = [&](const std::string& role, bool byDefault, std::vector<Token>& side) {
    if (keys.flag("tokenizer.ggml.add_" + role + "_token", byDefault)) {
      side.push_back(keys.token(role, pipeline.vocabulary.size()));
      require(side.back() != kNoToken, "the key tokenizer.ggml.", role, "_token_id is missing");
    }
  };
  add("bos", beginsByDefault, pipeline.prefix);
  add("eos", false, pipeline.suffix);
}

void readByteLevel(const GgufKeys& keys, Pipeline& pipeline) {
  const ByteLevelFamily& family = familyNamed(keys.required("tokenizer.ggml.pre"));
  if (family.composes) {
    pipeline.normalizers.push_back(unicodeNormalizer({}));
  }
  for (const std::string_view expression : family.expressions) {
    if (!expression.empty()) {
      pipeline.preTokenizers.push_back(splitter(Pattern::expression(expression)));
    }
  }
  pipeline.preTokenizers.push_back(byteSpeller());

  std::vector<Merge> merges;
  forEachElement(keys, "tokenizer.ggml.merges", [&](const Json& pair, size_t rank) {
    merges.push_back(mergeOf(pipeline.vocabulary, pair.get_ref<const std::string&>(), rank));
  });
  pipeline.bpe = Bpe(pipeline.vocabulary, std::move(merges), {.ignoreMerges = family.ignoreMerges});
  addEnds(keys, family.addsBegin, pipeline);
  pipeline.decoding = {.byteLevel = true};
}

void readSentencePiece(const GgufKeys& keys, Pipeline& pipeline) {
  requireSupported(!keys.flag("tokenizer.ggml.remove_extra_whitespaces", false),
                   "remove_extra_whitespaces is not supported");
  pipeline.decoding = {.byteFallback = true};
  if (keys.flag("tokenizer.ggml.add_space_prefix", true)) {
    pipeline.normalizers.push_back(prependNormalizer(" "));
    pipeline.decoding.leading = Decoding::Leading::kOneSpace;
  }
  pipeline.preTokenizers.push_back(spaceMarker());

  std::vector<float> scores;
  forEachElement(keys, "tokenizer.ggml.scores", [&](const Json& score, size_t) {
    // A score of minus infinity is null in JSON.
    scores.push_back(score.is_null() ? std::numeric_limits<float>::lowest() : score.get<float>());
  });
  const Vocabulary& vocabulary = pipeline.vocabulary;
  pipeline.bpe = Bpe(vocabulary, mergesByScore(vocabulary, scores),
                     {.byteFallback = true,
                      .unknown = keys.token("unknown", vocabulary.size()),
                      .fuseUnknown = true});
  addEnds(keys, true, pipeline);
}

}  // namespace

Pipeline Pipeline::fromGguf(const ModelProperties& properties) {
  const GgufKeys keys(properties);
  const std::string_view model = keys.required("tokenizer.ggml.model");
  requireSupported(model == "gpt2" || model == "llama", "the kind ", quote(model),
                   " is not supported; only 'gpt2' and 'llama' are");
  Pipeline pipeline;
  readTokens(keys, pipeline);
  (model == "gpt2" ? readByteLevel : readSentencePiece)(keys, pipeline);
  return pipeline;
}

}  // namespace linnet::text
