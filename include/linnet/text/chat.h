/// Conversations, in the formats of ChatML and Llama 3.
#pragma once

#include <linnet/status.h>
#include <linnet/text/generator.h>
#include <linnet/text/language_model.h>
#include <linnet/text/tokenizer.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::text {

enum class Role { kSystem, kUser, kAssistant };

struct Message {
  Role role = Role::kUser;
  std::string content;
};

/// Later releases add fields at the end, so set them by name.
struct ChatOptions {
  /// For a conversation that does not begin with a system message. It takes the place of the one
  /// in the model's template.
  std::optional<std::string> system{};

  /// With false, a model that can answer without reasoning first, as Qwen3 can, is told to.
  bool thinking = true;

  /// For a template that states the date, such as "26 Jul 2024". By default it is the template's
  /// own, which may be today's in UTC.
  std::string date{};
};

/// How a model's conversations are written as tokens. It is immutable and thread-safe.
class ChatFormat {
 public:
  /// Recognises the format from the chat template or, if there is none, from the special tokens.
  /// Any other format is ErrorCode::kUnsupported.
  static Result<ChatFormat> of(const LanguageModel& model,
                               const ChatOptions& options = {}) noexcept;

  /// "ChatML" or "Llama 3".
  std::string_view name() const noexcept;

  /// The token that ends a message.
  Token endOfTurn() const noexcept;

  /// The prompt to which the model's next message is the answer. Nothing in a message turns into
  /// a special token.
  Result<std::vector<Token>> encode(std::span<const Message> messages) const noexcept;

 private:
  struct State;
  explicit ChatFormat(std::shared_ptr<const State> state) noexcept;
  std::shared_ptr<const State> state_;
};

/// One conversation with a generator, which must outlive it and stay where it is.
class Chat {
 public:
  static Result<Chat> create(Generator& generator, const ChatOptions& options = {}) noexcept;

  /// Adds the user's message and the model's answer, even one that is cut short. After an error the
  /// conversation is as it was.
  Result<Generation> reply(std::string_view message, const GenerateOptions& options = {},
                           const StepCallback& onStep = {}) noexcept;

  /// The conversation so far. It may be edited between replies, as when it outgrows the context.
  std::vector<Message>& messages() noexcept { return messages_; }

  const ChatFormat& format() const noexcept { return format_; }

 private:
  Chat(Generator& generator, ChatFormat format) noexcept;

  Generator* generator_;
  ChatFormat format_;
  std::vector<Message> messages_;
};

}  // namespace linnet::text
