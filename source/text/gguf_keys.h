#pragma once

#include <linnet/model_properties.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/failure.h"
#include "text/vocabulary.h"

namespace linnet::text {

/// A GGUF file's keys, from the texts that a model's metadata holds them as.
class GgufKeys {
 public:
  explicit GgufKeys(const ModelProperties& properties) : properties_(properties) {}

  std::optional<std::string_view> text(const std::string& key) const {
    const auto found = properties_.metadata.find(key);
    if (found == properties_.metadata.end()) {
      return std::nullopt;
    }
    return found->second;
  }

  std::string_view required(const std::string& key) const {
    require(text(key).has_value(), "the key ", key, " is missing");
    return *text(key);
  }

  bool flag(const std::string& key, bool absent) const {
    const std::string_view value = text(key).value_or(absent ? "true" : "false");
    require(value == "true" || value == "false", key, " is ", quote(value), ", not true or false");
    return value == "true";
  }

  std::optional<int64_t> integer(const std::string& key) const {
    const std::optional<std::string_view> digits = text(key);
    if (!digits) {
      return std::nullopt;
    }
    int64_t value = 0;
    const char* const end = digits->data() + digits->size();
    const auto [stop, error] = std::from_chars(digits->data(), end, value);
    require(stop == end && error == std::errc(), quote(key), " is ", quote(*digits),
            ", not an integer");
    return value;
  }

  /// The token of a role such as "bos", or kNoToken. Some files write -1 for none, in 32 bits.
  Token token(const std::string& role, Token vocabularySize) const {
    const std::string key = "tokenizer.ggml." + role + "_token_id";
    const int64_t id = integer(key).value_or(kNoToken);
    if (id == kNoToken || id == UINT32_MAX) {
      return kNoToken;
    }
    require(id >= 0 && id < vocabularySize, key, " is ", id, ", but there are ", vocabularySize,
            " tokens");
    return static_cast<Token>(id);
  }

 private:
  const ModelProperties& properties_;
};

}  // namespace linnet::text
