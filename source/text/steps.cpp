#include "text/steps.h"

#include <utility>

#include "base/failure.h"

namespace linnet::text {
namespace {

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t found = 0; (found = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

/// Whether a part of a text stays in one word with the part before it.
bool joins(SplitBehavior behavior, bool previousMatches, bool matches) {
  switch (behavior) {
    case SplitBehavior::kMergedWithPrevious:
      return matches && !previousMatches;
    case SplitBehavior::kMergedWithNext:
      return previousMatches && !matches;
    case SplitBehavior::kContiguous:
      return matches == previousMatches;
    default:
      return false;
  }
}

/// A step's own text may be put in for each byte, so it must be short.
void requireShort(std::string_view text) {
  constexpr size_t kMaxBytes = 16;
  requireSupported(text.size() <= kMaxBytes, "a normaliser's text ", quote(text),
                   " is longer than ", kMaxBytes, " bytes");
}

}  // namespace

Normalizer unicodeNormalizer(NormalForm form) {
  return [form](std::string_view text) { return normalized(text, form); };
}

Normalizer prependNormalizer(std::string prefix) {
  requireShort(prefix);
  return [prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : std::string(prefix).append(text);
  };
}

Normalizer replaceNormalizer(std::string from, std::string to) {
  requireSupported(!from.empty(), "a normaliser replaces the empty text");
  requireShort(from);
  requireShort(to);
  return [from = std::move(from), to = std::move(to)](std::string_view text) {
    return replaced(text, from, to);
  };
}

PreTokenizer splitter(Pattern pattern, SplitBehavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](Word whole, const WordSink& sink) {
    std::string_view word;
    bool previousMatches = false;
    const auto flush = [&] {
      if (!word.empty() && !(behavior == SplitBehavior::kRemoved && previousMatches)) {
        sink({word, whole.first && word.data() == whole.text.data()});
      }
    };
    pattern.divide(whole.text, [&](std::string_view part, bool found) {
      const bool matches = found != invert;
      if (!word.empty() && joins(behavior, previousMatches, matches)) {
        word = {word.data(), word.size() + part.size()};
      } else {
        flush();
        word = part;
      }
      previousMatches = matches;
    });
    flush();
  };
}

PreTokenizer prefixer(std::string prefix, bool firstOnly) {
  return [prefix = std::move(prefix), firstOnly](Word word, const WordSink& sink) {
    if (word.text.starts_with(prefix) || (firstOnly && !word.first)) {
      sink(word);
    } else {
      sink({std::string(prefix).append(word.text), word.first});
    }
  };
}

PreTokenizer spaceMarker() {
  return [](Word word, const WordSink& sink) {
    sink({replaced(word.text, " ", kSpaceMark), word.first});
  };
}

PreTokenizer byteSpeller() {
  return [](Word word, const WordSink& sink) {
    std::string letters;
    for (const char byte : word.text) {
      appendCharacter(letterOfByte(byte), letters);
    }
    sink({letters, word.first});
  };
}

}  // namespace linnet::text
