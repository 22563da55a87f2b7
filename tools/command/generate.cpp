#include "command/command_line.h"
#include "command/failure.h"

#ifdef LINNET_HAS_TEXT

#include <linnet/text/text.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "command/element_types.h"
#include "command/formatting.h"
#include "command/given_inputs.h"
#include "command/json.h"
#include "command/npy.h"
#include "command/terminal.h"
#include "system/files.h"
#include "system/process.h"

namespace linnet::command {
namespace {

using text::Generation;
using text::StopReason;
using text::Token;

std::vector<Token> readTokens(const std::string& path) {
  const std::string file = readFile(path);
  return concerning(quote(path), [&] {
    requireOfInput(file.starts_with(kNpyMagic), "expected a .npy file");
    const Tensor ids = convertedTo(DataType::kInt32, readNpy(file));
    const Shape& shape = ids.shape();
    requireOfInput(shape.rank() == 1 || (shape.rank() == 2 && shape[0] == 1),
                   "expected one row of token ids, not ", shape.toString());
    return std::vector<Token>(ids.values<Token>().begin(), ids.values<Token>().end());
  });
}

/// Text that a model wrote keeps its lines and tabs on a terminal, and can do nothing else there.
std::string harmless(std::string_view text) {
  std::string result;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;) {
    result += printable(text.substr(0, end)) + text[end];
    text.remove_prefix(end + 1);
  }
  return result + printable(text);
}

std::string_view describeReason(StopReason reason) {
  switch (reason) {
    case StopReason::kEndToken:
      return "end_token";
    case StopReason::kMaxTokens:
      return "max_tokens";
    case StopReason::kContextFull:
      return "context_full";
    case StopReason::kCancelled:
      break;
  }
  return "cancelled";
}

std::string describeSpeed(const Generation& generation) {
  const auto rate = [](size_t tokens, double milliseconds) {
    return concat(" at ", fixedPoint(1000 * static_cast<double>(tokens) / milliseconds, 1),
                  " tokens/s");
  };
  const size_t count = generation.tokens.size();
  if (count == 0) {
    return "cancelled while reading the prompt";
  }
  const size_t read = generation.promptTokens - generation.reusedTokens;
  // The first token comes from the prompt's scores, and takes no step.
  return concat("prompt ", read, rate(read, generation.promptMs), "; answer ", count,
                count > 1 ? rate(count - 1, generation.decodeMs) : "",
                generation.reason == StopReason::kContextFull ? "; the context is full"
                : generation.reason == StopReason::kMaxTokens ? "; stopped by --max-tokens"
                : generation.reason == StopReason::kCancelled ? "; cancelled"
                                                              : "");
}

/// A loaded model that answers prompts, and shows each answer as the flags ask.
class Speaker {
 public:
  /// The caches start with room for the first prompt, if that is known, and its answer.
  Speaker(text::LanguageModel model, const Options& options, size_t promptLength)
      : options_(options), generator_(createGenerator(std::move(model), options, promptLength)) {
    reportPrecision(generator_.session(), options.session.precision);
    settings_ = options.generating.answer;
    settings_.sampling.seed = options.session.seed;
  }

  void stopAt(Token token) { settings_.stopTokens.push_back(token); }

  Generation answer(const std::vector<Token>& prompt, double loadMs) {
    const bool keepsScores = !options_.generating.scoresPath.empty();
    const bool onTerminal = standardOutputIsTerminal();
    std::vector<float> scores;
    std::optional<Failure> failure;
    const auto onStep = [&](const text::Step& step) {
      if (keepsScores) {
        scores.insert(scores.end(), step.scores.begin(), step.scores.end());
      }
      try {
        if (!options_.json) {
          print(onTerminal ? std::string_view(harmless(step.text)) : step.text);
        }
      } catch (const Failure& unwritten) {
        failure = unwritten;
      }
      return !failure;
    };
    const Generation generation = [&] {
      const InterruptHandler handler(cancel, &generator_);
      return unwrap(generator_.generate(prompt, settings_, onStep));
    }();
    if (failure) {
      throw Failure(*failure);
    }
    if (keepsScores) {
      saveScores(scores, std::ssize(generation.tokens));
    }
    print(options_.json ? textOfJson(report(prompt, generation, loadMs)) : "\n");
    printMessage(describeSpeed(generation));
    return generation;
  }

 private:
  static text::Generator createGenerator(text::LanguageModel model, const Options& options,
                                         size_t promptLength) {
    text::GeneratorOptions settings = {.session = options.session,
                                       .chunkSize = options.generating.chunkSize};
    settings.session.runtime = unwrap(Runtime::create(options.runtime));
    const int64_t most = options.generating.answer.maxTokens;
    if (promptLength > 0) {
      settings.initialCapacity =
          static_cast<int64_t>(promptLength) +
          (most > 0 ? std::min(most, settings.reservedAnswer) : settings.reservedAnswer);
    }
    return unwrap(text::Generator::create(std::move(model), settings));
  }

  static void cancel(void* generator) { static_cast<text::Generator*>(generator)->cancel(); }

  void saveScores(const std::vector<float>& scores, int64_t rows) const {
    AtomicFile file(options_.generating.scoresPath, ReadAccess());
    writeNpy(TensorView(scores, {rows, rows == 0 ? 0 : std::ssize(scores) / rows}), file);
    file.commit(AtomicFile::Flush::kNo);
  }

  Json report(const std::vector<Token>& prompt, const Generation& generation, double loadMs) const {
    return {{"prompt_tokens", prompt},
            {"tokens", generation.tokens},
            {"text", unwrap(generator_.model().tokenizer.decode(generation.tokens))},
            {"stop_reason", describeReason(generation.reason)},
            {"reused_tokens", generation.reusedTokens},
            {"load_ms", loadMs},
            {"prompt_ms", generation.promptMs},
            {"decode_ms", generation.decodeMs},
            {"peak_rss_mb", toMegabytes(peakResidentBytes())}};
  }

  const Options& options_;
  text::Generator generator_;
  text::GenerateOptions settings_;
};

/// The next line of standard input that is not empty, or nothing at its end.
std::optional<std::string> readMessage() {
  const bool asks = standardInputIsTerminal();
  std::string line;
  do {
    std::fputs(asks ? "> " : "", stderr);
    if (!std::getline(std::cin, line)) {
      std::fputs(asks ? "\n" : "", stderr);
      return std::nullopt;
    }
    if (line.ends_with('\r')) {
      line.pop_back();
    }
  } while (line.empty());
  return line;
}

void converse(Speaker& speaker, const text::ChatFormat& format, double loadMs) {
  std::vector<text::Message> messages;
  while (const std::optional<std::string> message = readMessage()) {
    messages.push_back({text::Role::kUser, *message});
    const Generation answer = speaker.answer(unwrap(format.encode(messages)), loadMs);
    messages.push_back({text::Role::kAssistant, answer.text});
  }
}

}  // namespace

ExitStatus generateText(const Options& options) {
  const GenerateFlags& flags = options.generating;
  const bool hasPrompt = flags.prompt || !flags.tokensPath.empty();
  if (!hasPrompt && !flags.chat) {
    fail(ErrorCode::kBadOption, "give --prompt, --tokens or --chat; see --help");
  }
  if (!hasPrompt && !flags.scoresPath.empty()) {
    fail(ErrorCode::kBadOption, "--logits needs --prompt or --tokens");
  }
  unwrap(text::Sampler::create(flags.answer.sampling));  // Wrong usage should not wait for a model.
  std::vector<Token> prompt;
  if (!flags.tokensPath.empty()) {
    prompt = readTokens(flags.tokensPath);
  }

  const auto start = std::chrono::steady_clock::now();
  text::LanguageModel model =
      unwrap(text::LanguageModel::open(options.models.front(), options.loading));
  std::optional<text::ChatFormat> format;
  if (flags.chat) {
    format = concerning("cannot chat",
                        [&] { return unwrap(text::ChatFormat::of(model, flags.conversation)); });
  }
  if (flags.prompt) {
    const text::Message message = {text::Role::kUser, *flags.prompt};
    prompt = unwrap(format ? format->encode({&message, 1}) : model.tokenizer.encode(*flags.prompt));
  }
  // A prompt past the context is about to be refused, and needs no room.
  const bool fits = model.contextLength == 0 || std::ssize(prompt) <= model.contextLength;
  Speaker speaker(std::move(model), options, fits ? prompt.size() : 0);
  const std::chrono::duration<double, std::milli> load = std::chrono::steady_clock::now() - start;

  if (format) {
    speaker.stopAt(format->endOfTurn());
  }
  if (hasPrompt) {
    speaker.answer(prompt, load.count());
  } else {
    converse(speaker, *format, load.count());
  }
  return kExitSuccess;
}

}  // namespace linnet::command

#else

linnet::command::ExitStatus linnet::command::generateText(const Options&) {
  fail(ErrorCode::kUnsupported, "this build cannot generate text: it lacks PCRE2 or utf8proc");
}

#endif
