/// An input is a tokenizer.json, or GGUF's keys as lines of KEY=VALUE. It is also the text to
/// encode.

#include <linnet/text/text.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace {

linnet::ModelProperties keysIn(std::string_view text) {
  linnet::ModelProperties properties;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      properties.metadata[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return properties;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  namespace text = linnet::text;
  static const auto anyModel = linnet::Interpreter::fromFile(LINNET_DIGITS_MODEL);
  const std::string_view input(reinterpret_cast<const char*>(bytes), size);
  linnet::ModelProperties keys = keysIn(input);
  const auto tokenizer = input.starts_with('{') ? text::Tokenizer::fromJson(input)
                                                : text::Tokenizer::fromMetadata(keys);
  if (!tokenizer) {
    return 0;
  }
  if (const auto tokens = tokenizer->encode(input)) {
    static_cast<void>(tokenizer->decode(*tokens));
  }
  static_cast<void>(tokenizer->decode(std::vector<text::Token>(bytes, bytes + size)));

  const text::LanguageModel model = {.decoder = *anyModel,
                                     .tokenizer = *tokenizer,
                                     .chatTemplate = keys.metadata["tokenizer.chat_template"],
                                     .beginToken = 0};
  if (const auto format = text::ChatFormat::of(model)) {
    const text::Message message = {text::Role::kAssistant, std::string(input)};
    static_cast<void>(format->encode({&message, 1}));
  }
  return 0;
}
