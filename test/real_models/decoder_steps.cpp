/// Usage: decoder_steps MODEL TOLERANCE
///
/// Fails unless a session that holds the decoder's caches agrees with one that is handed them, and
/// takes its steps without allocating, and so without planning.
#include <iostream>

#include "core/allocation/heap_meter.h"
#include "support/decoder_pair.h"

namespace linnet::test {
namespace {

void expect(const testing::AssertionResult& result) {
  require(result, result.message());
}

void takeSteps(const Interpreter& model, int64_t batch, int64_t padding, double tolerance) {
  DecoderPair decoder(model, {.threads = 2}, batch, padding);
  expect(decoder.step(5, tolerance));
  expect(decoder.step(1, tolerance));
  for (int step = 0; step < 20; ++step) {
    const auto inputs = decoder.inputs(1);
    const int64_t before = allocationCount();
    decoder.runHeld(inputs);
    require(allocationCount() == before, "a step allocates");
    expect(decoder.follow(inputs, tolerance));
  }
  decoder.truncate(11);
  for (const int64_t tokens : {1, 60, 1, 3}) {
    expect(decoder.step(tokens, tolerance));
  }
}

}  // namespace
}  // namespace linnet::test

int main(int /*count*/, char** arguments) try {
  using namespace linnet::test;
  const linnet::Interpreter model = check(linnet::Interpreter::fromFile(arguments[1]));
  takeSteps(model, 1, 0, std::stod(arguments[2]));
  takeSteps(model, 3, 2, std::stod(arguments[2]));
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
