/// Lets tests in Python call the text library: text_probe MODEL < REQUESTS.json > ANSWERS.json

#include <linnet/text/text.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using nlohmann::json;
namespace text = linnet::text;

template <typename Value>
Value valueOf(linnet::Result<Value> result) {
  if (!result) {
    throw std::runtime_error(result.error().message());
  }
  return *std::move(result);
}

json encodeChat(const text::LanguageModel& model, const json& request) {
  std::vector<text::Message> messages;
  for (const json& message : request["chat"]) {
    const text::Role role = message["role"] == "system" ? text::Role::kSystem
                            : message["role"] == "user" ? text::Role::kUser
                                                        : text::Role::kAssistant;
    messages.push_back({role, message["content"]});
  }
  const text::ChatOptions options = {.thinking = request.value("enable_thinking", true),
                                     .date = request.value("date_string", "")};
  return valueOf(valueOf(text::ChatFormat::of(model, options)).encode(messages));
}

json answer(const text::LanguageModel& model, const json& request) {
  const bool special = request.value("special", true);
  if (request.contains("encode")) {
    return valueOf(model.tokenizer.encode(request["encode"].get<std::string>(),
                                          {.addSpecial = special, .parseSpecial = special}));
  }
  if (request.contains("decode")) {
    return valueOf(model.tokenizer.decode(request["decode"].get<std::vector<text::Token>>(),
                                          {.skipSpecial = !special}));
  }
  return encodeChat(model, request);
}

}  // namespace

int main(int argumentCount, char** arguments) {
  try {
    const auto model = valueOf(text::LanguageModel::open(argumentCount > 1 ? arguments[1] : ""));
    json answers = json::array();
    for (const json& request : json::parse(std::cin)) {
      answers.push_back(answer(model, request));
    }
    std::cout << answers;
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
