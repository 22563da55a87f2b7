/// All that a Tokenizer is made of, whichever kind of file it came from.
#pragma once

#include <linnet/model_properties.h>
#include <linnet/text/tokenizer.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/json_reader.h"
#include "text/steps.h"
#include "text/vocabulary.h"

namespace linnet::text {

/// How the spelling of a token becomes bytes.
struct Decoding {
  /// SentencePiece puts a space before a text, which decoding takes off again.
  enum class Leading { kKept, kOneSpace, kMarksOfFirstToken };

  bool byteLevel = false;  ///< Otherwise it is text, with a mark for each space.
  bool byteFallback = false;
  Leading leading = Leading::kKept;
};

/// The members are in the order in which a text meets them.
struct Pipeline {
  static const Pipeline& of(const Tokenizer& tokenizer) { return *tokenizer.pipeline_; }

  /// `parse` reads a tokenizer.json through the filter that it is given.
  static Pipeline fromJson(const std::function<Json(const JsonFilter&)>& parse);
  static Pipeline fromGguf(const ModelProperties& properties);

  /// Appends the tokens of a text, without `prefix` and `suffix`. Only the added tokens that
  /// `counts` accepts are found in it. `first` says whether it starts the whole text.
  void encode(std::string_view text, bool first, const std::function<bool(Token)>& counts,
              std::vector<Token>& tokens) const;

  std::string normalize(std::string_view text) const;

  Vocabulary vocabulary;
  AddedTokens rawTokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalizedTokens;
  std::vector<PreTokenizer> preTokenizers;
  Bpe bpe;
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  Decoding decoding;
};

/// Refuses a text that is not UTF-8, or is too long to encode.
void requireEncodable(std::string_view text);

}  // namespace linnet::text
