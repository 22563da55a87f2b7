/// Reads Hugging Face's tokenizer.json. Its `truncation` and `padding` are for batches, and as in
/// transformers they do not apply to a prompt.

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "text/json_reader.h"
#include "text/pipeline.h"

namespace linnet::text {
namespace {

std::string typeOf(const Json& step) {
  return step.at("type").get<std::string>();
}

[[noreturn]] void refuseStep(std::string_view stage, const Json& step) {
  fail(ErrorCode::kUnsupported, "the ", stage, " ", quote(typeOf(step)), " is not supported");
}

/// Lists the steps of a stage, which may be null, one step, or a Sequence under the key `list`.
void listSteps(const Json& stage, const char* list, std::vector<const Json*>& steps) {
  constexpr size_t kMaxSteps = 16;
  if (stage.is_null()) {
    return;
  }
  if (typeOf(stage) != "Sequence") {
    requireSupported(steps.size() < kMaxSteps, "there are more than ", kMaxSteps, " ", list);
    steps.push_back(&stage);
    return;
  }
  for (const Json& step : stage.at(list)) {
    listSteps(step, list, steps);
  }
}

std::vector<const Json*> stepsOf(const Json& file, const char* stage, const char* list) {
  std::vector<const Json*> steps;
  listSteps(memberOf(file, stage), list, steps);
  return steps;
}

Normalizer readNormalizer(const Json& step) {
  const std::string type = typeOf(step);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return unicodeNormalizer({.composed = type.back() == 'C', .compatible = type[2] == 'K'});
  }
  if (type == "Prepend") {
    return prependNormalizer(step.at("prepend").get<std::string>());
  }
  if (type == "Replace") {
    requireSupported(step.at("pattern").contains("String"),
                     "the normaliser 'Replace' is not supported with an expression");
    return replaceNormalizer(step.at("pattern").at("String").get<std::string>(),
                             step.at("content").get<std::string>());
  }
  refuseStep("normaliser", step);
}

SplitBehavior behaviorOf(const Json& step) {
  constexpr std::array<std::pair<std::string_view, SplitBehavior>, 5> kBehaviors = {{
      {"Isolated", SplitBehavior::kIsolated},
      {"Removed", SplitBehavior::kRemoved},
      {"MergedWithPrevious", SplitBehavior::kMergedWithPrevious},
      {"MergedWithNext", SplitBehavior::kMergedWithNext},
      {"Contiguous", SplitBehavior::kContiguous},
  }};
  const auto wanted = memberOr<std::string>(step, "behavior", "Isolated");
  for (const auto& [name, behavior] : kBehaviors) {
    if (name == wanted) {
      return behavior;
    }
  }
  fail(ErrorCode::kUnsupported, "the behaviour ", quote(wanted), " is not supported");
}

/// Of a Metaspace step: "always", "first" or "never".
std::string prependSchemeOf(const Json& step) {
  const auto mark = step.at("replacement").get<std::string>();
  requireSupported(mark == kSpaceMark, "Metaspace's replacement ", quote(mark),
                   " is not supported");
  auto scheme = memberOr<std::string>(
      step, "prepend_scheme", memberOr(step, "add_prefix_space", true) ? "always" : "never");
  requireSupported(scheme == "always" || scheme == "first" || scheme == "never",
                   "the prepend scheme ", quote(scheme), " is not supported");
  return scheme;
}

void addPreTokenizer(const Json& step, std::vector<PreTokenizer>& steps) {
  const std::string type = typeOf(step);
  if (type == "ByteLevel") {
    if (memberOr(step, "add_prefix_space", true)) {
      steps.push_back(prefixer(" "));
    }
    if (memberOr(step, "use_regex", true)) {
      steps.push_back(splitter(Pattern::expression(kGpt2Words)));
    }
    steps.push_back(byteSpeller());
  } else if (type == "Metaspace") {
    steps.push_back(spaceMarker());
    if (const std::string scheme = prependSchemeOf(step); scheme != "never") {
      steps.push_back(prefixer(std::string(kSpaceMark), scheme == "first"));
    }
    if (memberOr(step, "split", true)) {
      steps.push_back(splitter(Pattern::literal(kSpaceMark), SplitBehavior::kMergedWithNext));
    }
  } else if (type == "Split") {
    const Json& pattern = step.at("pattern");
    steps.push_back(splitter(pattern.contains("Regex")
                                 ? Pattern::expression(pattern.at("Regex").get<std::string>())
                                 : Pattern::literal(pattern.at("String").get<std::string>()),
                             behaviorOf(step), memberOr(step, "invert", false)));
  } else if (type == "Digits") {
    const bool single = memberOr(step, "individual_digits", false);
    steps.push_back(splitter(Pattern::expression(single ? R"(\p{N})" : R"(\p{N}+)")));
  } else if (type == "Punctuation") {
    steps.push_back(splitter(Pattern::expression(R"([\p{P}$+<=>^`|~])"), behaviorOf(step)));
  } else {
    refuseStep("pre-tokeniser", step);
  }
}

/// Puts the special tokens of a template for one text around those that are there already.
void addTemplate(const Json& step, Pipeline& pipeline) {
  std::vector<Token> before;
  int texts = 0;
  for (const Json& item : step.at("single")) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    constexpr size_t kMaxAround = 64;
    const auto name = item.at("SpecialToken").at("id").get<std::string>();
    std::vector<Token>& side = texts == 0 ? before : pipeline.suffix;
    for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
      require(
          id.is_number_unsigned() && std::cmp_less(id.get<uint64_t>(), pipeline.vocabulary.size()),
          "the post-processor's token ", quote(name), " is not in the vocabulary");
      requireSupported(side.size() < kMaxAround, "the post-processor adds more than ", kMaxAround,
                       " tokens");
      side.push_back(id.get<Token>());
    }
  }
  requireSupported(texts == 1, "the post-processor's template has the text ", texts, " times");
  pipeline.prefix.insert(pipeline.prefix.begin(), before.begin(), before.end());
}

/// Decoders are not run step by step, so only the chains that BPE models have are known:
/// ByteLevel; Metaspace; or Replace, ByteFallback, Fuse and Strip, of which the last three may go.
Decoding readDecoding(const std::vector<const Json*>& steps) {
  requireSupported(!steps.empty(), "it has no decoder");
  size_t next = 0;
  const auto take = [&](std::string_view type) {
    return next < steps.size() && typeOf(*steps[next]) == type ? steps[next++] : nullptr;
  };
  Decoding decoding;
  if (take("ByteLevel") != nullptr) {
    decoding.byteLevel = true;
  } else if (const Json* const metaspace = take("Metaspace")) {
    if (prependSchemeOf(*metaspace) != "never") {
      decoding.leading = Decoding::Leading::kMarksOfFirstToken;
    }
  } else if (const Json* const replace = take("Replace")) {
    requireSupported(memberOr<std::string>(replace->at("pattern"), "String", "") == kSpaceMark &&
                         replace->at("content") == " ",
                     "the decoder 'Replace' is supported only from U+2581 to a space");
    decoding.byteFallback = take("ByteFallback") != nullptr;
    if (const Json* const strip = take("Fuse") != nullptr ? take("Strip") : nullptr) {
      requireSupported(
          strip->at("content") == " " && strip->at("start") == 1 && strip->at("stop") == 0,
          "the decoder 'Strip' is supported only for one leading space");
      decoding.leading = Decoding::Leading::kOneSpace;
    }
  }
  if (next < steps.size()) {
    refuseStep("decoder", *steps[next]);
  }
  return decoding;
}

/// The normalisers must be there already.
void readAddedTokens(const Json& list, Pipeline& pipeline) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (const Json& entry : list) {
    const auto spelling = entry.at("content").get<std::string>();
    requireSupported(!memberOr(entry, "single_word", false), "the added token ", quote(spelling),
                     " has single_word, which is not supported");
    require(entry.at("id").is_number_integer(), "the id of ", quote(spelling), " is no integer");
    const auto id = entry.at("id").get<int64_t>();
    const bool special = memberOr(entry, "special", false);
    pipeline.vocabulary.set(id, spelling, special ? TokenKind::kSpecial : TokenKind::kAdded);
    const bool isNormalized = memberOr(entry, "normalized", !special);
    (isNormalized ? normalized : raw)
        .push_back({isNormalized ? pipeline.normalize(spelling) : spelling, static_cast<Token>(id),
                    memberOr(entry, "lstrip", false), memberOr(entry, "rstrip", false)});
  }
  pipeline.rawTokens = AddedTokens(std::move(raw));
  pipeline.normalizedTokens = AddedTokens(std::move(normalized));
}

void requirePlainBpe(const Json& model) {
  // The oldest files do not name their model.
  const auto type = memberOr<std::string>(model, "type", model.contains("merges") ? "BPE" : "");
  requireSupported(type == "BPE", "the tokenizer model ", quote(type),
                   " is not supported; only BPE is");
  requireSupported(memberOr(model, "dropout", 0.0) == 0, "BPE's dropout is not supported");
  for (const char* const affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    requireSupported(memberOr<std::string>(model, affix, "").empty(), "BPE's ", affix,
                     " is not supported");
  }
}

/// The merges, held end to end until all the tokens are known.
class MergeList {
 public:
  void add(const Json& entry) {
    const bool isPair = entry.is_array() && entry.size() == 2;
    const auto& first = (isPair ? entry[0] : entry).get_ref<const std::string&>();
    if (!isPair && first.starts_with("#version")) {
      return;
    }
    spellings_ += first;
    const size_t middle = spellings_.size();
    if (isPair) {
      spellings_ += entry[1].get_ref<const std::string&>();
    }
    entries_.push_back({isPair ? middle : std::string::npos, spellings_.size()});
  }

  std::vector<Merge> resolve(const Vocabulary& vocabulary) const {
    const std::string_view all = spellings_;
    std::vector<Merge> merges;
    merges.reserve(entries_.size());
    size_t start = 0;
    for (const auto& [middle, end] : entries_) {
      merges.push_back(middle == std::string::npos
                           ? mergeOf(vocabulary, all.substr(start, end - start), merges.size())
                           : mergeOf(vocabulary, all.substr(start, middle - start),
                                     all.substr(middle, end - middle), merges.size()));
      start = end;
    }
    return merges;
  }

 private:
  struct Entry {
    size_t middle;  ///< npos if a space parts the two.
    size_t end;
  };

  std::string spellings_;
  std::vector<Entry> entries_;
};

BpeOptions readBpeOptions(const Json& model, const Vocabulary& vocabulary) {
  BpeOptions options = {.ignoreMerges = memberOr(model, "ignore_merges", false),
                        .byteFallback = memberOr(model, "byte_fallback", false),
                        .fuseUnknown = memberOr(model, "fuse_unk", false)};
  if (const auto unknown = memberOr<std::string>(model, "unk_token", ""); !unknown.empty()) {
    options.unknown = vocabulary.find(unknown);
    require(options.unknown != kNoToken, "the unknown token ", quote(unknown),
            " is not in the vocabulary");
  }
  return options;
}

void readPipeline(const std::function<Json(const JsonFilter&)>& parse, Pipeline& pipeline) {
  MergeList merges;
  const Json file = parse([&](JsonPath path, const Json& entry) {
    if (path.size() != 3 || path[0] != "model") {
      return false;
    }
    if (path[1] == "merges") {
      merges.add(entry);
    } else if (path[1] == "vocab" && !entry.is_array()) {  // Unigram's entries are arrays.
      require(entry.is_number_integer(), "a token's id is no integer");
      pipeline.vocabulary.set(entry.get<int64_t>(), path[2], TokenKind::kOrdinary);
    }
    return true;
  });
  const Json& model = memberOf(file, "model");
  require(model.is_object(), "it is not a tokenizer.json: it has no model");
  requirePlainBpe(model);

  for (const Json* const step : stepsOf(file, "normalizer", "normalizers")) {
    pipeline.normalizers.push_back(readNormalizer(*step));
  }
  readAddedTokens(memberOf(file, "added_tokens"), pipeline);
  pipeline.vocabulary.index();
  int respellings = 0;
  for (const Json* const step : stepsOf(file, "pre_tokenizer", "pretokenizers")) {
    respellings += typeOf(*step) == "ByteLevel" || typeOf(*step) == "Metaspace" ? 1 : 0;
    addPreTokenizer(*step, pipeline.preTokenizers);
  }
  requireSupported(respellings <= 1, "it has more than one ByteLevel or Metaspace pre-tokeniser");
  pipeline.bpe = Bpe(pipeline.vocabulary, merges.resolve(pipeline.vocabulary),
                     readBpeOptions(model, pipeline.vocabulary));
  for (const Json* const step : stepsOf(file, "post_processor", "processors")) {
    if (typeOf(*step) == "TemplateProcessing") {
      addTemplate(*step, pipeline);
    } else if (typeOf(*step) != "ByteLevel") {  // That one only adjusts offsets.
      refuseStep("post-processor", *step);
    }
  }
  pipeline.decoding = readDecoding(stepsOf(file, "decoder", "decoders"));
}

}  // namespace

Pipeline Pipeline::fromJson(const std::function<Json(const JsonFilter&)>& parse) {
  Pipeline pipeline;
  readingJson([&] { readPipeline(parse, pipeline); });
  return pipeline;
}

}  // namespace linnet::text
