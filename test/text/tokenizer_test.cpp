/// What has no counterpart in against_transformers/: streaming, limits and refusals.
#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/allocation/heap_meter.h"
#include "sample_tokenizer.h"
#include "support/fuzz_seeds.h"
#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::ElementsAre;
using text::Token;
using text::Tokenizer;

// These two also leave their input for the fuzzer.

Result<Tokenizer> fromJson(const std::string& json) {
  if (const auto path = nextSeedPath()) {
    std::ofstream(*path) << json;
  }
  return Tokenizer::fromJson(json);
}

Result<Tokenizer> fromKeys(const ModelProperties& properties) {
  if (const auto path = nextSeedPath()) {
    std::ofstream seed(*path);
    seed << R"(tokenizer.chat_template={% set a = 'b' %}{# #}{{ '<|im_start|>\n' }}<|im_end|>)";
    for (const auto& [key, value] : properties.metadata) {
      seed << '\n' << key << '=' << value;
    }
  }
  return Tokenizer::fromMetadata(properties);
}

Tokenizer sampleTokenizer() {
  return check(fromKeys(sampleKeys()));
}

/// A byte-level tokenizer.json of a few tokens, with some of its parts replaced.
std::string jsonWith(std::map<std::string, std::string> parts, const std::string& modelExtra = "") {
  parts.insert({{"pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": false})"},
                {"decoder", R"({"type": "ByteLevel"})"},
                {"model", R"({"type": "BPE", "vocab": {"a": 0, "aa": 1, "\u0120": 2, "\u00cc": 3},
                              "merges": ["a a"])" +
                              modelExtra + "}"}});
  std::string json;
  for (const auto& [key, value] : parts) {
    json += (json.empty() ? "{\"" : ",\"") + key + "\":" + value;
  }
  return json + "}";
}

std::string splitJson(const std::string& expression) {
  return jsonWith({{"pre_tokenizer", R"({"type": "Sequence", "pretokenizers": [
      {"type": "Split", "pattern": {"Regex": ")" +
                                         expression + R"("}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]})"}});
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int index = 0; index < count; ++index) {
    result += text;
  }
  return result;
}

TEST(Tokenizer, SpellsAndFindsTokens) {
  const Tokenizer tokenizer = sampleTokenizer();
  EXPECT_EQ(tokenizer.size(), kSampleSize);
  EXPECT_EQ(tokenizer.find("aa"), kAa);
  EXPECT_EQ(tokenizer.find("b"), std::nullopt);
  EXPECT_EQ(tokenizer.spelling(kClose), "<|im_end|>");
  EXPECT_TRUE(tokenizer.isSpecial(kClose));
  for (const Token outside : {-1, Token{kSampleSize}}) {
    EXPECT_EQ(tokenizer.spelling(outside), "");
    EXPECT_FALSE(tokenizer.isSpecial(outside));
    EXPECT_EQ(check(tokenizer.decode(std::vector<Token>{kA, outside})), "a");
  }
}

TEST(Tokenizer, MergesByScoreAndThenFromTheLeft) {
  EXPECT_THAT(check(sampleTokenizer().encode("aaa a<|im_end|>b")),
              ElementsAre(kBegin, kSpace, kAa, kA, kSpaceA, kClose, kSpace, 'b'));
}

TEST(Tokenizer, SaysWhereATextIsNotUtf8) {
  for (const char* bytes : {"\xFF", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x96"}) {
    EXPECT_TRUE(isError(sampleTokenizer().encode(std::string("ab") + bytes), ErrorCode::kBadInput,
                        "' at byte 2"));
  }
  EXPECT_TRUE(isError(sampleTokenizer().encode(std::string((32 << 20) + 1, 'a')),
                      ErrorCode::kBadInput, "32 MB"));
}

// Any of these would take many minutes in quadratic time.
TEST(Tokenizer, EncodesVeryLongWordsAndRuns) {
  constexpr int kCount = 300'000;
  const Tokenizer words =
      check(fromJson(splitJson(R"([^\\r\\n\\p{L}]?\\p{L}+|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)")));
  EXPECT_EQ(check(words.encode(std::string(2 * kCount, 'a'))), std::vector<Token>(kCount, 1));
  EXPECT_EQ(check(words.encode(std::string(kCount, ' '))), std::vector<Token>(kCount, 2));

  const Tokenizer composing = check(fromJson(jsonWith({{"normalizer", R"({"type": "NFC"})"}})));
  const std::string marksOutOfOrder =
      repeated("\u0307", kCount / 2) + repeated("\u0323", kCount / 2);
  EXPECT_EQ(check(composing.encode(marksOutOfOrder)), std::vector<Token>(kCount, 3));
}

TEST(Tokenizer, GivesUpOnAnExpressionThatBacktracksWithoutEnd) {
  for (const char* expression : {"(a+)+[bc]", "a+[bc]"}) {
    const Tokenizer tokenizer = check(fromJson(splitJson(expression)));
    EXPECT_TRUE(
        isError(tokenizer.encode(std::string(5000, 'a')), ErrorCode::kUnsupported, "too long"));
  }
}

TEST(Tokenizer, RefusesWhatItLacksByName) {
  const std::string doubling =
      R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},)";
  for (const auto& [json, words] : std::vector<std::pair<std::string, std::string>>{
           {jsonWith({{"normalizer", R"({"type": "Lowercase"})"}}), "normaliser 'Lowercase'"},
           {jsonWith({{"pre_tokenizer", R"({"type": "Bert\u001b"})"}}), "'Bert\\x1b'"},
           {jsonWith({{"post_processor", R"({"type": "BertProcessing"})"}}), "'BertProcessing'"},
           {jsonWith({{"decoder", R"({"type": "CTC"})"}}), "decoder 'CTC'"},
           {jsonWith({{"decoder", "null"}}), "no decoder"},
           {jsonWith({}, R"(, "dropout": 0.1)"), "dropout"},
           {jsonWith({}, R"(, "end_of_word_suffix": "</w>")"), "end_of_word_suffix"},
           {jsonWith({{"added_tokens", R"([{"id": 4, "content": "b", "single_word": true}])"}}),
            "single_word"},
           {jsonWith({{"added_tokens", R"([{"id": 4000000000, "content": "b"}])"}}), "the limit"},
           {jsonWith({{"added_tokens", R"([{"id": 4, "content": "a"}])"},
                      {"normalizer", R"({"type": "Sequence", "normalizers": [)" +
                                         repeated(doubling, 9) + R"({"type": "NFC"}]})"}}),
            "times as long"},
           {splitJson(R"(\\w+)"), "'\\w'"},
           {splitJson("[a[b]]"), "'[b'"},
           {splitJson("a{1,3}+"), "'}+'"},
           {splitJson("a*"), "empty"},
           {splitJson("(a"), "does not compile"},
           {std::string(100, '['), "nests deeper"}}) {
    EXPECT_TRUE(isError(fromJson(json), ErrorCode::kUnsupported, words)) << json;
  }
}

TEST(Tokenizer, RefusesDamagedFiles) {
  for (const auto& [json, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "not valid JSON"},
           {"[]", "no model"},
           {R"({"model": {"merges": []}})", "no tokens"},
           {R"({"model": {"vocab": {"a": -1}}})", "id -1"},
           {R"({"model": {"vocab": {"a": 0}, "merges": [["a", "b"]]}})", "merge 0 needs 'b'"},
           {R"({"model": {"vocab": {"a": 0}, "merges": ["a"]}})", "not two tokens"},
           {jsonWith({}, R"(, "unk_token": "?")"), "unknown token '?'"},
           {jsonWith({{"normalizer", "{}"}}), "'type' not found"}}) {
    EXPECT_TRUE(isError(fromJson(json), ErrorCode::kInvalidModel, words)) << json;
  }
  const TemporaryFolder folder;
  EXPECT_TRUE(isError(Tokenizer::fromFile(folder.path() + "/none"), ErrorCode::kIo, "/none'"));
  EXPECT_TRUE(isError(Tokenizer::fromFile(folder.path()), ErrorCode::kIo, "cannot read"));
  EXPECT_TRUE(isError(Tokenizer::fromFile(folder.write("cut.json", "{")), ErrorCode::kInvalidModel,
                      "cut.json': it is not valid JSON"));
}

TEST(Tokenizer, RefusesFaultyMetadata) {
  const auto with = [](const std::map<std::string, std::string>& changes) {
    ModelProperties properties = sampleKeys();
    for (const auto& [key, value] : changes) {
      properties.metadata["tokenizer.ggml." + key] = value;
    }
    return fromKeys(properties);
  };
  using enum ErrorCode;
  EXPECT_TRUE(isError(Tokenizer::fromMetadata({}), kInvalidModel, "tokenizer.ggml.model"));
  EXPECT_TRUE(isError(with({{"model", "bert"}}), kUnsupported, "'bert'"));
  EXPECT_TRUE(isError(with({{"model", "gpt2"}}), kInvalidModel, "tokenizer.ggml.pre is missing"));
  EXPECT_TRUE(isError(with({{"model", "gpt2"}, {"pre", "bloom"}}), kUnsupported, "'bloom'"));
  EXPECT_TRUE(isError(with({{"scores", "[1]"}}), kInvalidModel, "1 scores for 263 tokens"));
  EXPECT_TRUE(isError(with({{"token_type", "[1]"}}), kInvalidModel, "1 types for 263 tokens"));
  EXPECT_TRUE(isError(with({{"token_type", "[7]"}}), kInvalidModel, "from 1 to 6"));
  EXPECT_TRUE(isError(with({{"tokens", "3"}}), kInvalidModel, "not an array"));
  EXPECT_TRUE(isError(with({{"bos_token_id", "263"}}), kInvalidModel, "bos_token_id is 263"));
  EXPECT_TRUE(isError(with({{"add_bos_token", "1"}}), kInvalidModel, "not true or false"));
}

TEST(StreamDecoder, HoldsBackAnUnfinishedCharacter) {
  text::StreamDecoder decoder = check(text::StreamDecoder::create(sampleTokenizer()));
  std::vector<std::string> pieces;
  for (const Token token : std::vector<Token>{kSpaceA, 0xE6, 0x9D, kClose, 0xB1, 0xE6, kA, 0xE6}) {
    pieces.emplace_back(decoder.push(token));
  }
  EXPECT_THAT(pieces, ElementsAre("a", "", "", "", "\u6771", "", "\uFFFDa", ""));
  EXPECT_EQ(decoder.finish(), "\uFFFD");
  EXPECT_EQ(decoder.push(kSpaceA), "a");
}

TEST(StreamDecoder, KeepsTheFirstSpaceOfAContinuation) {
  EXPECT_EQ(check(sampleTokenizer().decode(std::vector<Token>{kSpaceA}, {.continues = true})),
            " a");
}

TEST(StreamDecoder, GivesWholeCharactersForAnyTokensWithoutAllocating) {
  const Tokenizer tokenizer = sampleTokenizer();
  text::StreamDecoder decoder = check(text::StreamDecoder::create(tokenizer));
  std::mt19937 random(1);
  for (int step = 0; step < 2000; ++step) {
    const int64_t before = allocationCount();
    const std::string_view piece = decoder.push(static_cast<Token>(random() % kSampleSize));
    ASSERT_EQ(allocationCount(), before);
    ASSERT_TRUE(tokenizer.encode(piece).ok());
  }
}

}  // namespace
}  // namespace linnet::test
