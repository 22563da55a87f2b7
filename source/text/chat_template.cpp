#include "text/chat_template.h"

#include <algorithm>

#include "base/failure.h"
#include "text/pipeline.h"

namespace linnet::text {
namespace {

constexpr ChatMarkup kChatMl = {"ChatML", "<|im_start|>", "", "\n", "<|im_end|>", "\n"};
constexpr ChatMarkup kLlama3 = {"Llama 3", "<|start_header_id|>", "<|end_header_id|>",
                                "\n\n",    "<|eot_id|>",          ""};

/// A template, parted into the texts that it can write and the code around them.
class TemplateText {
 public:
  struct Literal {
    std::string text;
    size_t codeBefore;  ///< How much of the code comes before it.
  };

  explicit TemplateText(std::string_view source) {
    while (!source.empty()) {
      size_t tag = source.find('{');
      while (tag != std::string_view::npos && source.substr(tag + 1, 1).find_first_of("{%#") != 0) {
        tag = source.find('{', tag + 1);
      }
      literals_.push_back({std::string(source.substr(0, tag)), code_.size()});
      if (tag == std::string_view::npos) {
        break;
      }
      const char kind = source[tag + 1];
      source.remove_prefix(tag + 2);
      if (kind == '#') {
        source.remove_prefix(std::min(source.find("#}"), source.size()));
      }
      readTag(source, kind == '{' ? "}}" : kind == '%' ? "%}" : "#}");
    }
  }

  /// Whether the code has this, given without white space and with ' for each string.
  bool uses(std::string_view code) const { return code_.find(code) != std::string::npos; }

  bool writes(std::string_view text) const { return rest(text).has_value(); }

  /// What follows `start` in the first literal that has it and then `end`, up to that end.
  std::optional<std::string> rest(std::string_view start, std::string_view end = {},
                                  size_t afterCode = 0) const {
    for (const auto& [text, codeBefore] : literals_) {
      const size_t found = codeBefore < afterCode ? std::string::npos : text.find(start);
      if (found == std::string::npos) {
        continue;
      }
      const size_t first = found + start.size();
      if (const size_t last = end.empty() ? text.size() : text.find(end, first);
          last != std::string::npos) {
        return text.substr(first, last - first);
      }
    }
    return std::nullopt;
  }

  /// The first string, other than an empty one, that is the whole value given to this variable.
  std::optional<std::string> assigned(const std::string& variable) const {
    for (const auto& [text, codeBefore] : literals_) {
      const std::string_view code = code_;
      if (!text.empty() && code.substr(0, codeBefore).ends_with("set" + variable + "=") &&
          code.substr(codeBefore).starts_with("';")) {
        return text;
      }
    }
    return std::nullopt;
  }

  int64_t countAfter(std::string_view text, size_t afterCode) const {
    return std::ranges::count_if(literals_, [&](const Literal& literal) {
      return literal.codeBefore >= afterCode && literal.text.find(text) != std::string::npos;
    });
  }

  size_t lastUse(std::string_view code) const { return code_.rfind(code); }

 private:
  /// Takes the rest of a tag off `source`. In the code, a semicolon stands for its end.
  void readTag(std::string_view& source, std::string_view end) {
    while (!source.empty() && !source.starts_with(end)) {
      const char next = source.front();
      source.remove_prefix(1);
      if (next == '\'' || next == '"') {
        literals_.push_back({readString(source, next), code_.size()});
        code_ += '\'';
      } else if (std::string_view(" \t\r\n-").find(next) == std::string_view::npos) {
        code_ += next;
      }
    }
    source.remove_prefix(std::min(end.size(), source.size()));
    code_ += ';';
  }

  static std::string readString(std::string_view& source, char closing) {
    std::string text;
    size_t index = 0;
    for (; index < source.size() && source[index] != closing; ++index) {
      if (source[index] == '\\' && index + 1 < source.size()) {
        const char escaped = source[++index];
        text += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped == 'r' ? '\r' : escaped;
      } else {
        text += source[index];
      }
    }
    source.remove_prefix(std::min(index + 1, source.size()));
    return text;
  }

  std::string code_;
  std::vector<Literal> literals_;
};

bool hasTokensOf(const ChatMarkup& markup, const Tokenizer& tokenizer) {
  return tokenizer.find(markup.open) && tokenizer.find(markup.close) &&
         (markup.afterRole.empty() || tokenizer.find(markup.afterRole));
}

/// Llama 3 comes first, as ChatML's tokens are also found in vocabularies that never use them.
ChatStyle styleFromTokens(const LanguageModel& model) {
  const std::vector<Token>& prefix = Pipeline::of(model.tokenizer).prefix;
  if (hasTokensOf(kLlama3, model.tokenizer)) {
    const bool lacksBegin = prefix.empty() && model.beginToken;
    return {.markup = &kLlama3,
            .prefix = lacksBegin ? std::vector{*model.beginToken} : prefix,
            .trimsContent = true};
  }
  requireSupported(hasTokensOf(kChatMl, model.tokenizer),
                   "the model has no chat template, nor the special tokens of ChatML or Llama 3");
  return {.markup = &kChatMl, .prefix = prefix};
}

const ChatMarkup& markupOf(const TemplateText& text) {
  if (text.writes(kLlama3.open) && text.writes(kLlama3.close)) {
    return kLlama3;
  }
  // Phi-4 has ChatML's tokens, and a third in the place of its line breaks.
  requireSupported(
      text.writes(kChatMl.open) && text.writes(kChatMl.close) && !text.writes("<|im_sep|>"),
      "the model's chat format is neither ChatML nor Llama 3");
  return kChatMl;
}

}  // namespace

ChatStyle recognizeChatStyle(const LanguageModel& model) {
  constexpr size_t kMaxTemplateBytes = size_t{1} << 20;
  if (model.chatTemplate.empty()) {
    return styleFromTokens(model);
  }
  requireSupported(model.chatTemplate.size() <= kMaxTemplateBytes,
                   "the chat template is larger than 1 MB");
  require(!findInvalidUtf8(model.chatTemplate), "the chat template is not UTF-8");
  const TemplateText text(model.chatTemplate);
  const ChatMarkup& markup = markupOf(text);
  require(hasTokensOf(markup, model.tokenizer), "the chat template is in ", markup.name,
          ", but the tokenizer lacks its tokens");
  const auto headerOf = [&](std::string_view role) {
    return std::string(markup.open).append(role).append(markup.afterRole).append(markup.gap);
  };

  ChatStyle style = {.markup = &markup};
  if (const std::optional<Token> begin = model.beginToken) {
    const std::string_view spelling = model.tokenizer.spelling(*begin);
    if (text.uses("bos_token") ||
        (spelling != markup.open && text.writes(std::string(spelling).append(markup.open)))) {
      style.prefix = {*begin};
    }
  }
  // ChatML templates that know of tools trim only the messages that call one.
  style.trimsContent = (text.uses("[']|trim") || text.uses("content|trim")) &&
                       !(&markup == &kChatMl && text.uses("tool_calls"));
  style.defaultSystem = text.rest(headerOf("system"), markup.close);
  if (!style.defaultSystem) {
    style.defaultSystem = text.assigned("system_message");
  }

  constexpr std::string_view kKnowledge = "Cutting Knowledge Date: ";
  if (const std::optional<std::string> month = text.rest(kKnowledge, "\n")) {
    style.knowledgeLine = std::string(kKnowledge) + *month + "\n";
    style.defaultSystem = style.defaultSystem.value_or("");
    if (!text.uses("strftime_now")) {
      style.fixedDate = text.assigned("date_string").value_or("");
    }
  } else {
    requireSupported(!text.uses("strftime_now"), "the model's chat format adds to ", markup.name,
                     " a dated header, which is not supported");
  }

  style.dropsReasoning = text.uses(".split(')") && text.writes("</think>");
  const size_t answerCode = text.lastUse("add_generation_prompt");
  style.answerStart = text.rest(headerOf("assistant"), {}, answerCode).value_or("");
  if (const auto skipped = text.rest("<think>", {}, answerCode);
      skipped && text.uses("enable_thinking")) {
    style.answerStartWithoutThinking = "<think>" + *skipped;
  }
  // Qwen3.5 also opens the reasoning itself, and keeps earlier reasoning by rules of its own.
  requireSupported(text.countAfter("<think>", answerCode) <= 1, "the model's chat format adds to ",
                   markup.name, " several ways to begin an answer, which is not supported");
  return style;
}

}  // namespace linnet::text
