#include "text/json_reader.h"

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>
#include <vector>

#include "base/failure.h"

namespace linnet::text {
namespace {

class FilteringBuilder final : public nlohmann::json_sax<Json> {
 public:
  FilteringBuilder(Json& document, const JsonFilter& filter)
      : document_(document), filter_(filter) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_object(size_t) override { return open(Json::object()); }
  bool start_array(size_t) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    path_.back() = name;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail(ErrorCode::kInvalidModel, "it is not valid JSON in UTF-8, at byte ", position);
  }

 private:
  bool open(Json container) {
    // Whatever walks the document may then recurse.
    constexpr size_t kMaxDepth = 64;
    requireSupported(open_.size() < kMaxDepth, "its JSON nests deeper than ", kMaxDepth, " levels");
    open_.push_back(std::move(container));
    path_.emplace_back();
    return true;
  }

  bool close() {
    Json container = std::move(open_.back());
    open_.pop_back();
    path_.pop_back();
    return add(std::move(container));
  }

  bool add(Json value) {
    if (filter_ && filter_(path_, value)) {
      return true;
    }
    if (open_.empty()) {
      document_ = std::move(value);
    } else if (open_.back().is_array()) {
      open_.back().push_back(std::move(value));
    } else {
      open_.back()[path_.back()] = std::move(value);
    }
    return true;
  }

  Json& document_;
  const JsonFilter& filter_;
  std::vector<Json> open_;
  std::vector<std::string> path_;
};

template <typename Iterator>
Json parseRange(Iterator first, Iterator last, const JsonFilter& filter) {
  Json document;
  FilteringBuilder builder(document, filter);
  readingJson([&] { Json::sax_parse(first, last, &builder); });
  return document;
}

}  // namespace

Json parseJson(std::string_view text, const JsonFilter& filter) {
  return parseRange(text.begin(), text.end(), filter);
}

const Json& memberOf(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kNull : *found;
}

void readingJson(FunctionRef<void()> read) {
  try {
    read();
  } catch (const Json::exception& exception) {
    const std::string_view text = exception.what();  // The cause follows an id in brackets.
    fail(ErrorCode::kInvalidModel, "a value is missing or of the wrong type (",
         printable(text.substr(text.find(' ') + 1)), ")");
  }
}

TextFile::TextFile(const std::filesystem::path& path) {
  constexpr uintmax_t kMaxBytes = uintmax_t{256} << 20;
  const auto failToRead = [&](const std::string& cause) {
    fail(ErrorCode::kIo, "cannot read ", quote(path.string()), ": ", cause);
  };
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) {
    failToRead(error == std::errc::not_supported ? "it is not a regular file" : error.message());
  }
  requireSupported(size <= kMaxBytes, quote(path.string()), " is larger than 256 MB");
  if (buffer_.open(path, std::ios::in | std::ios::binary) == nullptr) {
    failToRead(std::generic_category().message(errno));
  }
  constexpr std::string_view kPointerStart = "version https://git-lfs";
  std::string start(kPointerStart.size(), '\0');
  buffer_.sgetn(start.data(), std::ssize(start));
  require(start != kPointerStart, quote(path.string()),
          " is a Git LFS pointer; run `git lfs pull`");
  buffer_.pubseekpos(0);
}

Json TextFile::parse(const JsonFilter& filter) {
  return parseRange(Bytes(&buffer_), Bytes(), filter);
}

std::string TextFile::text() {
  return {Bytes(&buffer_), Bytes()};
}

}  // namespace linnet::text
