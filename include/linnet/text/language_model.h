#pragma once

#include <linnet/interpreter.h>
#include <linnet/status.h>
#include <linnet/text/tokenizer.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace linnet::text {

/// A decoder, with all else that generation needs. `open` finds the parts in a model's files; they
/// can also be changed afterwards, or put together by hand.
struct LanguageModel {
  /// Opens a `.gguf`, `.lnn` or `.onnx` file, or a folder with one. The tokenizer is the one in the
  /// model's metadata, or else the `tokenizer.json` beside it.
  static Result<LanguageModel> open(const std::string& path,
                                    const LoadOptions& options = {}) noexcept;

  Interpreter decoder;
  Tokenizer tokenizer;

  /// The most tokens that the decoder can read; 0 if its files do not say.
  std::int64_t contextLength = 0;

  /// Any of these ends a text.
  std::vector<Token> endTokens{};

  /// In Jinja, and what its `bos_token` stands for. ChatFormat is recognised from them.
  std::string chatTemplate{};
  std::optional<Token> beginToken{};
};

}  // namespace linnet::text
