// Chats with a language model, a line at a time: build/examples/chat MODEL

#include <linnet/text/text.h>

#include <iostream>
#include <string>

int main(int argumentCount, char** arguments) {
  const auto fail = [](const std::string& message) {
    std::cerr << message << '\n';
    return 1;
  };
  if (argumentCount != 2) {
    return fail("usage: chat MODEL");
  }
  auto generator = linnet::text::Generator::open(arguments[1]);
  if (!generator) {
    return fail(generator.error().message());
  }
  auto chat = linnet::text::Chat::create(*generator);
  if (!chat) {
    return fail(chat.error().message());
  }
  const auto show = [](const linnet::text::Step& step) {
    return (std::cout << step.text << std::flush).good();
  };
  for (std::string line; std::cout << "> " && std::getline(std::cin, line); std::cout << '\n') {
    if (const auto answer = chat->reply(line, {.maxTokens = 500}, show); !answer) {
      return fail(answer.error().message());
    }
  }
  return 0;
}
