#include <linnet/text/chat.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/boundary.h"
#include "text/chat_template.h"
#include "text/pipeline.h"
#include "text/unicode.h"

namespace linnet::text {
namespace {

/// Such as "26 Jul 2024", in any locale.
std::string today() {
  constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
  const std::chrono::year_month_day date(
      std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()));
  const auto day = static_cast<unsigned>(date.day());
  const size_t month = static_cast<unsigned>(date.month()) - 1;
  return (day < 10 ? "0" : "") + std::to_string(day) + " " +
         std::string(kMonths.substr(3 * month, 3)) + " " +
         std::to_string(static_cast<int>(date.year()));
}

std::string_view nameOf(Role role) {
  return role == Role::kSystem ? "system" : role == Role::kUser ? "user" : "assistant";
}

std::string_view withoutReasoning(std::string_view answer) {
  constexpr std::string_view kEnd = "</think>";
  const size_t end = answer.rfind(kEnd);
  if (end == std::string_view::npos) {
    return answer;
  }
  return answer.substr(std::min(answer.find_first_not_of('\n', end + kEnd.size()), answer.size()));
}

/// Writes markers as their tokens, and all that lies between two of them as one text. That gives
/// what encoding the whole conversation would, except that no message can spell a marker.
class PromptWriter {
 public:
  PromptWriter(const Tokenizer& tokenizer, const ChatStyle& style)
      : pipeline_(Pipeline::of(tokenizer)), markup_(*style.markup), tokens_(style.prefix) {}

  void header(Role role) {
    marker(markup_.open);
    text(nameOf(role));
    marker(markup_.afterRole);
    text(markup_.gap);
  }

  void text(std::string_view more) { pending_ += more; }

  void footer() {
    marker(markup_.close);
    text(markup_.afterClose);
  }

  std::vector<Token> finish() && {
    flush(false);
    return std::move(tokens_);
  }

 private:
  void marker(std::string_view spelling) {
    if (spelling.empty()) {
      return;
    }
    const Token token = pipeline_.vocabulary.find(spelling);
    const AddedToken* added = pipeline_.rawTokens.find(token);
    added = added != nullptr ? added : pipeline_.normalizedTokens.find(token);
    flush(added != nullptr && added->trimsBefore);
    tokens_.push_back(token);
    trimsStart_ = added != nullptr && added->trimsAfter;
  }

  void flush(bool trimsEnd) {
    requireEncodable(pending_);
    std::string_view text = trimsStart_ ? trimStart(pending_) : pending_;
    text = trimsEnd ? trimEnd(text) : text;
    // Some tokenizers add their markers without calling them special.
    const auto counts = [&](Token token) {
      const std::string_view spelling = pipeline_.vocabulary.spelling(token);
      return pipeline_.vocabulary.kind(token) != TokenKind::kSpecial && spelling != markup_.open &&
             spelling != markup_.afterRole && spelling != markup_.close;
    };
    pipeline_.encode(text, false, counts, tokens_);
    pending_.clear();
  }

  const Pipeline& pipeline_;
  const ChatMarkup& markup_;
  std::vector<Token> tokens_;
  std::string pending_;
  bool trimsStart_ = false;
};

}  // namespace

struct ChatFormat::State {
  Tokenizer tokenizer;
  ChatStyle style;
  std::optional<std::string> system;
  std::string systemStart;
  std::string answerStart;

  void write(Role role, std::string_view start, std::string_view content,
             PromptWriter& writer) const {
    requireEncodable(content);
    if (role == Role::kAssistant && style.dropsReasoning) {
      content = withoutReasoning(content);
    }
    writer.header(role);
    writer.text(start);
    writer.text(style.trimsContent ? trimEnd(trimStart(content)) : content);
    writer.footer();
  }
};

ChatFormat::ChatFormat(std::shared_ptr<const State> state) noexcept : state_(std::move(state)) {}

Result<ChatFormat> ChatFormat::of(const LanguageModel& model, const ChatOptions& options) noexcept {
  return guarded([&] {
    const ChatStyle style = recognizeChatStyle(model);
    // The date is fixed here, so that a conversation keeps its cache past midnight.
    std::string systemStart;
    if (!style.knowledgeLine.empty()) {
      const std::string& date = options.date.empty() ? style.fixedDate : options.date;
      systemStart = style.knowledgeLine + "Today Date: " + (date.empty() ? today() : date) + "\n\n";
    }
    const bool skipsReasoning = !options.thinking && !style.answerStartWithoutThinking.empty();
    return ChatFormat(std::make_shared<State>(State{
        .tokenizer = model.tokenizer,
        .style = style,
        .system = options.system ? options.system : style.defaultSystem,
        .systemStart = systemStart,
        .answerStart = skipsReasoning ? style.answerStartWithoutThinking : style.answerStart}));
  });
}

std::string_view ChatFormat::name() const noexcept {
  return state_->style.markup->name;
}

Token ChatFormat::endOfTurn() const noexcept {
  return Pipeline::of(state_->tokenizer).vocabulary.find(state_->style.markup->close);
}

Result<std::vector<Token>> ChatFormat::encode(std::span<const Message> messages) const noexcept {
  return guarded([&] {
    PromptWriter writer(state_->tokenizer, state_->style);
    if (!messages.empty() && messages.front().role == Role::kSystem) {
      state_->write(Role::kSystem, state_->systemStart, messages.front().content, writer);
      messages = messages.subspan(1);
    } else if (state_->system) {
      state_->write(Role::kSystem, state_->systemStart, *state_->system, writer);
    }
    for (const Message& message : messages) {
      state_->write(message.role, {}, message.content, writer);
    }
    writer.header(Role::kAssistant);
    writer.text(state_->answerStart);
    return std::move(writer).finish();
  });
}

Chat::Chat(Generator& generator, ChatFormat format) noexcept
    : generator_(&generator), format_(std::move(format)) {}

Result<Chat> Chat::create(Generator& generator, const ChatOptions& options) noexcept {
  return guarded(
      [&] { return Chat(generator, unwrap(ChatFormat::of(generator.model(), options))); });
}

Result<Generation> Chat::reply(std::string_view message, const GenerateOptions& options,
                               const StepCallback& onStep) noexcept {
  return guarded([&] {
    std::vector<Message> messages = messages_;
    messages.push_back({Role::kUser, std::string(message)});
    GenerateOptions turn = options;
    turn.stopTokens.push_back(format_.endOfTurn());
    Generation answer =
        unwrap(generator_->generate(unwrap(format_.encode(messages)), turn, onStep));
    messages.push_back({Role::kAssistant, answer.text});
    messages_ = std::move(messages);
    return answer;
  });
}

}  // namespace linnet::text
