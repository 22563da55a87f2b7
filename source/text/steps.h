/// What happens to a text before BPE: normalisers rewrite it, and then pre-tokenisers cut it into
/// words. They have the names and meanings of those in Hugging Face's `tokenizers`.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/pattern.h"
#include "text/unicode.h"

namespace linnet::text {

using Normalizer = std::function<std::string(std::string_view)>;

Normalizer unicodeNormalizer(NormalForm form);
Normalizer prependNormalizer(std::string prefix);
Normalizer replaceNormalizer(std::string from, std::string to);

struct Word {
  std::string_view text;  ///< Never empty.
  bool first = false;     ///< Whether it starts the whole text.
};

using WordSink = std::function<void(Word)>;
using PreTokenizer = std::function<void(Word, const WordSink&)>;

/// What becomes of a match.
enum class SplitBehavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

PreTokenizer splitter(Pattern pattern, SplitBehavior behavior = SplitBehavior::kIsolated,
                      bool invert = false);

/// GPT-2's words, which byte-level BPE uses unless it names others.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Puts `prefix` before each word that lacks it, or only before the first of the text.
PreTokenizer prefixer(std::string prefix, bool firstOnly = false);

/// Writes SentencePiece's mark for each space.
PreTokenizer spaceMarker();

/// Writes each byte as its letter.
PreTokenizer byteSpeller();

}  // namespace linnet::text
