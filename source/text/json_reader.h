/// Reads the JSON that comes with a model.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace linnet::text {

using Json = nlohmann::json;

/// The keys that lead to a value, with an empty one for each array on the way.
using JsonPath = std::span<const std::string>;

/// Is shown each value once it is whole, and returns true to keep it out of the document.
using JsonFilter = std::function<bool(JsonPath, const Json&)>;

/// A vocabulary as a document would take ten times the memory of the tokenizer that is made from
/// it, so the `filter` can take its entries one by one.
Json parseJson(std::string_view text, const JsonFilter& filter = {});

/// The value of a key, or null if `object` lacks it or is no object.
const Json& memberOf(const Json& object, std::string_view key);

/// The same as a T, with `absent` in the place of null.
template <typename T>
T memberOr(const Json& object, std::string_view key, T absent) {
  const Json& member = memberOf(object, key);
  return member.is_null() ? absent : member.get<T>();
}

/// Calls `read`, and refuses the model if that meets a value which is missing or of another type.
void readingJson(FunctionRef<void()> read);

/// A regular file of at most 256 MB, to be read once.
class TextFile {
 public:
  explicit TextFile(const std::filesystem::path& path);

  /// Reads as it parses. A tokenizer.json is larger than its tokenizer, and the heap would keep
  /// much of what a copy of it took.
  Json parse(const JsonFilter& filter = {});

  std::string text();

 private:
  using Bytes = std::istreambuf_iterator<char>;

  std::filebuf buffer_;
};

}  // namespace linnet::text
