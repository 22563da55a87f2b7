#include "text/bpe.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <tuple>

#include "base/failure.h"
#include "text/unicode.h"

namespace linnet::text {

Merge mergeOf(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
              size_t rank) {
  const auto tokenOf = [&](std::string_view spelling) {
    const Token token = vocabulary.find(spelling);
    if (token == kNoToken) {
      fail(ErrorCode::kInvalidModel, "merge ", rank, " needs ", quote(spelling),
           ", which is no token");
    }
    return token;
  };
  return {tokenOf(left), tokenOf(right), tokenOf(std::string(left).append(right)),
          static_cast<uint32_t>(rank)};
}

Merge mergeOf(const Vocabulary& vocabulary, std::string_view pair, size_t rank) {
  const size_t space = pair.find(' ', 1);
  require(space != std::string_view::npos, "merge ", rank, " is not two tokens");
  return mergeOf(vocabulary, pair.substr(0, space), pair.substr(space + 1), rank);
}

std::vector<Merge> mergesByScore(const Vocabulary& vocabulary, std::span<const float> scores) {
  require(std::ssize(scores) == vocabulary.size(), "there are ", scores.size(), " scores for ",
          vocabulary.size(), " tokens");
  std::vector<float> ranking(scores.begin(), scores.end());
  std::sort(ranking.begin(), ranking.end(), std::greater<>());

  std::vector<Merge> merges;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    if (vocabulary.kind(token) != TokenKind::kOrdinary || byteOfSpelling(spelling) >= 0) {
      continue;
    }
    requireSupported(spelling.size() <= kMaxSearchedTokenBytes, "token ", token, " is longer than ",
                     kMaxSearchedTokenBytes, " bytes");
    // Equal scores get equal ranks, so that the leftmost pair wins.
    const auto rank = static_cast<uint32_t>(
        std::lower_bound(ranking.begin(), ranking.end(), scores[token], std::greater<>()) -
        ranking.begin());
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const Token left = vocabulary.find(spelling.substr(0, cut));
      const Token right = left == kNoToken ? kNoToken : vocabulary.find(spelling.substr(cut));
      if (right != kNoToken) {
        merges.push_back({left, right, token, rank});
      }
    }
  }
  return merges;
}

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, const BpeOptions& options)
    : options_(options), firstRule_(vocabulary.size() + 1) {
  for (size_t byte = 0; byte < byteTokens_.size(); ++byte) {
    byteTokens_[byte] = options.byteFallback
                            ? vocabulary.find(spellingOfByte(static_cast<uint8_t>(byte)))
                            : kNoToken;
  }
  std::erase_if(merges, [&](const Merge& merge) {
    return vocabulary.kind(merge.merged) == TokenKind::kSpecial;
  });
  // Of a pair that is listed twice the later rank counts, so it is put where a search finds it.
  std::sort(merges.begin(), merges.end(), [](const Merge& one, const Merge& other) {
    return std::tie(one.left, one.right, other.rank) < std::tie(other.left, other.right, one.rank);
  });
  rules_.reserve(merges.size());
  for (const Merge& merge : merges) {
    rules_.push_back({merge.right, merge.merged, merge.rank});
    ++firstRule_[merge.left + 1];
  }
  std::partial_sum(firstRule_.begin(), firstRule_.end(), firstRule_.begin());
}

void Bpe::encode(const Vocabulary& vocabulary, std::string_view word, Scratch& scratch,
                 std::vector<Token>& tokens) const {
  if (options_.ignoreMerges) {
    if (const Token whole = vocabulary.findUnlessSpecial(word); whole != kNoToken) {
      tokens.push_back(whole);
      return;
    }
  }
  split(vocabulary, word, scratch);
  merge(scratch);
  for (const Scratch::Symbol& symbol : scratch.symbols) {
    if (symbol.token != kNoToken) {
      tokens.push_back(symbol.token);
    }
  }
}

const Bpe::Rule* Bpe::ruleFor(Token left, Token right) const {
  const Rule* const end = rules_.data() + firstRule_[left + 1];
  const Rule* const rule = std::partition_point(
      rules_.data() + firstRule_[left], end, [&](const Rule& each) { return each.right < right; });
  return rule != end && rule->right == right ? rule : nullptr;
}

void Bpe::split(const Vocabulary& vocabulary, std::string_view word, Scratch& scratch) const {
  std::vector<Scratch::Symbol>& symbols = scratch.symbols;
  symbols.clear();
  const auto add = [&](Token token) {
    const auto position = static_cast<int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1});
  };
  const auto hasToken = [&](uint8_t byte) { return byteTokens_[byte] != kNoToken; };
  while (!word.empty()) {
    const std::string_view character = word.substr(0, firstCharacter(word).length);
    word.remove_prefix(character.size());
    if (const Token token = vocabulary.findUnlessSpecial(character); token != kNoToken) {
      add(token);
    } else if (std::all_of(character.begin(), character.end(), hasToken)) {
      for (const uint8_t byte : character) {
        add(byteTokens_[byte]);
      }
    } else if (options_.unknown != kNoToken) {
      if (!options_.fuseUnknown || symbols.empty() || symbols.back().token != options_.unknown) {
        add(options_.unknown);
      }
    }
  }
}

/// The symbols are a linked list, and a heap holds every pair that could merge. A merge spoils the
/// pairs on either side of it; they stay in the heap, and are told apart when their turn comes.
void Bpe::merge(Scratch& scratch) const {
  using Candidate = Scratch::Candidate;
  std::vector<Scratch::Symbol>& symbols = scratch.symbols;
  std::vector<Candidate>& queue = scratch.queue;
  const auto count = static_cast<int32_t>(symbols.size());
  const auto comesLater = [](const Candidate& one, const Candidate& other) {
    return std::tie(one.rank, one.position) > std::tie(other.rank, other.position);
  };
  const auto ruleAt = [&](int32_t position) -> const Rule* {
    if (position < 0 || symbols[position].token == kNoToken || symbols[position].next == count) {
      return nullptr;
    }
    return ruleFor(symbols[position].token, symbols[symbols[position].next].token);
  };
  const auto consider = [&](int32_t position) {
    if (const Rule* const rule = ruleAt(position)) {
      queue.push_back({rule->rank, position, rule->merged});
      std::push_heap(queue.begin(), queue.end(), comesLater);
    }
  };

  for (int32_t position = 0; position < count; ++position) {
    consider(position);
  }
  while (!queue.empty()) {
    std::pop_heap(queue.begin(), queue.end(), comesLater);
    const Candidate best = queue.back();
    queue.pop_back();
    const Rule* const rule = ruleAt(best.position);
    if (rule == nullptr || rule->merged != best.merged) {
      continue;
    }
    Scratch::Symbol& left = symbols[best.position];
    Scratch::Symbol& right = symbols[left.next];
    left.token = best.merged;
    left.next = right.next;
    right.token = kNoToken;
    if (left.next != count) {
      symbols[left.next].previous = best.position;
    }
    consider(left.previous);
    consider(best.position);
  }
}

}  // namespace linnet::text
