/// Writes GGUF files, whole or faulty.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model_bytes.h"

namespace linnet::test {

/// The numbers that files give to the types of values, and of tensors.
enum class GgufType : uint32_t {
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUInt64,
  kInt64,
  kFloat64
};
enum class GgmlType : uint32_t { kF32 = 0, kF16 = 1, kQ8_0 = 8, kQ3_K = 11, kIq4Xs = 23 };

template <typename Number>
std::string ggufBytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

struct GgufValue {
  GgufType type;
  std::string bytes;
};

GgufValue ggufInteger(uint32_t number);
GgufValue ggufReal(float number);
GgufValue ggufText(const std::string& text);
GgufValue ggufArray(GgufType type, const std::vector<GgufValue>& items);

struct GgufTensor {
  std::vector<int64_t> sizes;  ///< Fastest first, as in a file.
  GgmlType type = GgmlType::kF32;
  std::string bytes{};
  std::optional<int64_t> offset{};  ///< By default, the next free one.
};

/// With seeded weights, in F32, F16 or Q8_0.
GgufTensor ggufMatrix(int64_t rows, int64_t depth, GgmlType type = GgmlType::kF32);

struct GgufFile {
  /// A model of one layer, two heads that share their keys, and four tokens.
  explicit GgufFile(const std::string& architecture = "llama", uint32_t width = 4,
                    GgmlType type = GgmlType::kF32);

  std::string bytes() const;

  /// Two tokens after a past of one.
  std::vector<Constant> inputs() const;

  uint32_t version = 3;
  int64_t alignment = 32;
  int64_t headSize;
  std::map<std::string, GgufValue> keys;
  std::map<std::string, GgufTensor> tensors;
};

}  // namespace linnet::test
