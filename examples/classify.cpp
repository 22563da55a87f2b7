// Reads a digit with the bundled model: build/examples/classify examples/digits/digits.onnx

#include <linnet/linnet.h>

#include <algorithm>
#include <iostream>
#include <span>
#include <string_view>
#include <vector>

namespace {

constexpr std::string_view kPicture =
    "..####.."
    ".##..##."
    ".....##."
    "...###.."
    "....##.."
    ".....##."
    ".##..##."
    "..####..";

int fail(const linnet::Error& error) {
  std::cerr << error.message() << '\n';
  return 1;
}

}  // namespace

int main(int argumentCount, char** arguments) {
  if (argumentCount != 2) {
    std::cerr << "usage: classify MODEL\n";
    return 2;
  }
  const auto model = linnet::Interpreter::fromFile(arguments[1]);
  if (!model) {
    return fail(model.error());
  }
  auto session = model->createSession({.threads = 1});
  if (!session) {
    return fail(session.error());
  }

  std::vector<float> pixels;
  for (const char mark : kPicture) {
    pixels.push_back(mark == '#' ? 0.0F : 1.0F);  // Black ink on white paper.
  }
  if (const auto status = session->setInput("image", linnet::TensorView(pixels, {1, 1, 8, 8}));
      !status) {
    return fail(status.error());
  }
  if (const auto status = session->run(); !status) {
    return fail(status.error());
  }
  const auto output = session->output("probabilities");
  if (!output) {
    return fail(output.error());
  }

  const std::span<const float> probabilities = output->values<float>();
  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  std::cout << "digit " << best - probabilities.begin() << ", probability " << *best << '\n';
  return 0;
}
