/// A GGUF file is a header of keys and tensor descriptions, padding, and the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/blob.h"
#include "base/dims.h"

namespace linnet::gguf {

struct TensorEntry {
  /// Slowest axis first, which is the reverse of the file's order. A vector is one row.
  Dims dims;

  uint32_t type = 0;   ///< As ggml numbers it.
  int64_t offset = 0;  ///< From the start of the tensors' bytes.
};

struct Header {
  /// Every key, with its value as text. An array is in JSON.
  std::map<std::string, std::string> metadata;

  /// The keys that hold a single number or bool, once more.
  std::map<std::string, double> numbers;

  std::map<std::string, TensorEntry> tensors;
  int64_t size = 0;  ///< Without the padding.
};

/// Reads no more of the file than the header.
Header readHeader(const Blob& file);

}  // namespace linnet::gguf
