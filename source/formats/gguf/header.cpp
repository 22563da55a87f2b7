#include "formats/gguf/header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>

#include "base/element_type.h"
#include "formats/model_limits.h"

namespace linnet::gguf {
namespace {

/// The types of values, by their numbers in a file.
constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;
constexpr std::array kValueTypes{kUInt8,  kInt8,    kUInt16, kInt16,     kUInt32,
                                 kInt32,  kFloat32, kBool,   kUndefined, kUndefined,
                                 kUInt64, kInt64,   kFloat64};

constexpr uint32_t kMostAxes = 4;

/// Steps through a header, whose size is known only at its end. Taking the bytes of the whole file
/// would keep all its weights in memory, so only a window of them is held at a time.
class Cursor {
 public:
  explicit Cursor(const Blob& file) : file_(file) {}

  int64_t position() const { return position_; }

  void requireRoomFor(uint64_t bytes) const {
    require(bytes <= file_.size() - position_, "the file is cut short or damaged: its ",
            file_.size(), " bytes end within its header");
    kGgufHeaderLimit.check(position_ + static_cast<int64_t>(bytes));
  }

  /// The result is valid until the next call.
  std::string_view take(uint64_t bytes) {
    if (bytes > unread_.size()) {
      moveWindow(bytes);
    }
    const std::string_view taken = unread_.substr(0, bytes);
    unread_.remove_prefix(bytes);
    position_ += std::ssize(taken);
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  /// A count, a size or an offset.
  int64_t size() {
    const auto value = number<int64_t>();
    require(value >= 0, "the file is damaged: its header holds an impossible size");
    return value;
  }

  std::string_view text() { return take(size()); }

 private:
  void moveWindow(uint64_t leastBytes) {
    constexpr uint64_t kUsualBytes = uint64_t{64} << 10;
    requireRoomFor(leastBytes);
    const uint64_t left = std::min<uint64_t>(file_.size(), kGgufHeaderLimit.most) - position_;
    window_ = file_.slice(position_, std::min(std::max(leastBytes, kUsualBytes), left));
    unread_ = {reinterpret_cast<const char*>(window_->bytes().data()), window_->size()};
  }

  const Blob& file_;
  BlobPtr window_;
  std::string_view unread_;
  int64_t position_ = 0;
};

void checkVersion(uint32_t version) {
  // Nothing else marks the byte order.
  requireSupported(version == 0 || (version & 0xFFFF) != 0,
                   "a big-endian GGUF file is not supported");
  requireSupported(version == 2 || version == 3, "GGUF version ", version,
                   " is not supported; expected 2 or 3");
}

/// Appends a number or a bool in its shortest exact form, and returns it.
double appendNumber(Cursor& cursor, uint32_t typeNumber, std::string& text) {
  const DataType type = typeNumber < kValueTypes.size() ? kValueTypes[typeNumber] : kUndefined;
  require(type != kUndefined, "the file is damaged: a value has the unknown type ", typeNumber);
  const char* bytes = cursor.take(sizeOf(type)).data();
  if (type == kBool) {
    text += *bytes != 0 ? "true" : "false";
    return *bytes != 0 ? 1 : 0;
  }
  const double value = readReal(type, bytes, 0);
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* last = first + digits.size();
  if (type == kFloat32) {
    last = std::to_chars(first, last, static_cast<float>(value)).ptr;
  } else if (type == kFloat64) {
    last = std::to_chars(first, last, value).ptr;
  } else if (const int64_t integer = readInteger(type, bytes, 0); value < 0) {
    last = std::to_chars(first, last, integer).ptr;
  } else {
    last = std::to_chars(first, last, static_cast<uint64_t>(integer)).ptr;
  }
  text.append(first, last);
  return value;
}

void appendJsonString(std::string_view string, std::string& json) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  json += '"';
  for (const char character : string) {
    if (const auto byte = static_cast<unsigned char>(character); byte < ' ') {
      json += {'\\', 'u', '0', '0', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    } else if (character == '"' || character == '\\') {
      json += {'\\', character};
    } else {
      json += character;
    }
  }
  json += '"';
}

void appendJsonArray(Cursor& cursor, int depth, std::string& json) {
  kGgufArrayDepthLimit.check(depth);
  const auto type = cursor.number<uint32_t>();
  const int64_t count = cursor.size();
  cursor.requireRoomFor(count);
  json += '[';
  for (int64_t index = 0; index < count; ++index) {
    if (index > 0) {
      json += ',';
    }
    if (type == kString) {
      appendJsonString(cursor.text(), json);
    } else if (type == kArray) {
      appendJsonArray(cursor, depth + 1, json);
    } else if (const size_t start = json.size(); !std::isfinite(appendNumber(cursor, type, json))) {
      json.resize(start);
      json += "null";  // JSON has no other word for them.
    }
  }
  json += ']';
}

void readKey(Cursor& cursor, Header& header) {
  const std::string key(cursor.text());
  const auto [entry, isNew] = header.metadata.try_emplace(key);
  require(isNew, "the file is damaged: it has the key ", quote(key), " twice");
  std::string& text = entry->second;
  const auto type = cursor.number<uint32_t>();
  if (type == kString) {
    text = cursor.text();
  } else if (type == kArray) {
    appendJsonArray(cursor, 1, text);
  } else {
    header.numbers[key] = appendNumber(cursor, type, text);
  }
}

void readTensorEntry(Cursor& cursor, Header& header) {
  const std::string name(cursor.text());
  const auto [entry, isNew] = header.tensors.try_emplace(name);
  require(isNew, "the file is damaged: it has the tensor ", quote(name), " twice");
  const auto axes = cursor.number<uint32_t>();
  require(axes <= kMostAxes, "the file is damaged: tensor ", quote(name), " has ", axes,
          " dimensions");
  TensorEntry& tensor = entry->second;
  // Writers may give the slowest axes of size 1, or leave them out.
  tensor.dims = Dims(kMostAxes, 1);
  for (uint32_t axis = 1; axis <= axes; ++axis) {
    tensor.dims[kMostAxes - axis] = cursor.size();
  }
  while (tensor.dims.size() > 2 && tensor.dims[0] == 1) {
    tensor.dims.erase(0);
  }
  tensor.type = cursor.number<uint32_t>();
  tensor.offset = cursor.size();
}

}  // namespace

Header readHeader(const Blob& file) {
  Cursor cursor(file);
  cursor.take(std::string_view("GGUF").size());
  checkVersion(cursor.number<uint32_t>());
  const int64_t tensorCount = cursor.size();
  const int64_t keyCount = cursor.size();
  kGgufTensorLimit.check(tensorCount);
  kGgufKeyLimit.check(keyCount);

  Header header;
  for (int64_t index = 0; index < keyCount; ++index) {
    readKey(cursor, header);
  }
  for (int64_t index = 0; index < tensorCount; ++index) {
    readTensorEntry(cursor, header);
  }
  header.size = cursor.position();
  return header;
}

}  // namespace linnet::gguf
