/// Text to tokens and back: byte-level BPE and SentencePiece-style BPE.
#pragma once

#include <linnet/model_properties.h>
#include <linnet/status.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::text {

using Token = std::int32_t;

struct Pipeline;

/// Later releases add fields at the end, so set them by name.
struct EncodeOptions {
  /// Adds the tokens that the model expects around a text, such as its BOS.
  bool addSpecial = true;

  /// Lets a text such as "<|im_end|>" stand for that special token. Clear it for text that comes
  /// from someone else.
  bool parseSpecial = true;
};

/// Later releases add fields at the end, so set them by name.
struct DecodeOptions {
  bool skipSpecial = true;

  /// The tokens follow others, so the first keeps the space that SentencePiece would take off it.
  bool continues = false;
};

/// It is immutable and thread-safe, and copies refer to the same tokenizer.
class Tokenizer {
 public:
  /// These two read Hugging Face's `tokenizer.json`.
  static Result<Tokenizer> fromFile(const std::string& path) noexcept;
  static Result<Tokenizer> fromJson(std::string_view json) noexcept;

  /// Reads the `tokenizer.ggml.*` keys of a GGUF file, or of a `.lnn` file made from one.
  static Result<Tokenizer> fromMetadata(const ModelProperties& properties) noexcept;

  /// Refuses text that is not UTF-8, and says where.
  Result<std::vector<Token>> encode(std::string_view text,
                                    const EncodeOptions& options = {}) const noexcept;

  /// Always gives UTF-8: bytes that form no character become U+FFFD. An id outside the vocabulary
  /// gives nothing, as models pad theirs.
  Result<std::string> decode(std::span<const Token> tokens,
                             const DecodeOptions& options = {}) const noexcept;

  /// One more than the highest id.
  Token size() const noexcept;

  /// These two spell a token as the vocabulary does, such as "Ġthe" or "<|im_end|>".
  std::optional<Token> find(std::string_view spelling) const noexcept;
  std::string_view spelling(Token token) const noexcept;

  bool isSpecial(Token token) const noexcept;

 private:
  friend struct Pipeline;
  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline) noexcept;
  std::shared_ptr<const Pipeline> pipeline_;
};

/// Decodes a token at a time, and never splits a character. The pieces, joined, are what
/// Tokenizer::decode gives. Each is valid until the next call, and no call allocates.
class StreamDecoder {
 public:
  static Result<StreamDecoder> create(const Tokenizer& tokenizer,
                                      const DecodeOptions& options = {}) noexcept;

  /// The characters that this token completes. After the `last` one nothing is held back, and the
  /// decoder starts afresh.
  std::string_view push(Token token, bool last = false) noexcept;

  /// Ends the text with no further token: U+FFFD if a character is unfinished, or else nothing.
  std::string_view finish() noexcept { return push(-1, true); }

 private:
  StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options);

  Tokenizer tokenizer_;
  DecodeOptions options_;
  bool atStart_;
  std::size_t heldBytes_ = 0;  ///< Of an unfinished character, at the start of `bytes_`.
  std::vector<char> bytes_;
  std::vector<char> piece_;
};

}  // namespace linnet::text
