#pragma once

#include <gmock/gmock.h>
#include <linnet/text/text.h>

#include <string>

namespace linnet::test {

/// The tokens of `sampleKeys`. The byte B is the token B.
enum SampleToken : text::Token {
  kBegin = 256,
  kOpen,
  kClose,
  kSpace,
  kA,
  kAa,
  kSpaceA,
  kSampleSize
};

/// The GGUF metadata of a SentencePiece tokenizer with ChatML's markers.
ModelProperties sampleKeys();

template <typename Outcome>
testing::AssertionResult isError(const Outcome& outcome, ErrorCode code, const std::string& words) {
  if (outcome) {
    return testing::AssertionFailure() << "it succeeded";
  }
  const Error& error = outcome.error();
  return testing::AssertionResult(error.code() == code &&
                                  error.message().find(words) != std::string::npos)
         << "code " << static_cast<int>(error.code()) << ": " << error.message();
}

}  // namespace linnet::test
