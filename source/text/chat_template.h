/// A chat template is a Jinja program, and Linnet runs none. The templates of ChatML and Llama 3
/// models differ only in a few ways for a plain conversation, and those are read off their text.
#pragma once

#include <linnet/text/language_model.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::text {

/// A message is written as: open, role, afterRole, gap, content, close, afterClose.
struct ChatMarkup {
  std::string_view name;
  std::string_view open;       ///< A special token.
  std::string_view afterRole;  ///< A special token, or nothing.
  std::string_view gap;
  std::string_view close;  ///< A special token.
  std::string_view afterClose;
};

struct ChatStyle {
  const ChatMarkup* markup = nullptr;
  std::vector<Token> prefix{};  ///< The BOS, if the conversation has one.
  bool trimsContent = false;

  /// For a conversation that has no system message.
  std::optional<std::string> defaultSystem{};

  /// Llama 3.1 and later begin the system message with these and the date.
  std::string knowledgeLine{};
  std::string fixedDate{};  ///< Empty if the date is today's.

  /// Reasoning models drop the reasoning of earlier answers. Some have an answer begin with
  /// `answerStart`, or with `answerStartWithoutThinking` to skip the reasoning.
  bool dropsReasoning = false;
  std::string answerStart{};
  std::string answerStartWithoutThinking{};
};

/// Fails if the format is neither ChatML nor Llama 3.
ChatStyle recognizeChatStyle(const LanguageModel& model);

}  // namespace linnet::text
