#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/block_format.h"
#include "formats/gguf/header.h"
#include "graph/constant.h"

namespace linnet::gguf {

/// Where a matrix lies in a file, and in what form. A vector is a matrix of one row.
struct StoredMatrix {
  DataType type = kUndefined;  ///< kUInt8 for blocks.
  const BlockTraits* blocks = nullptr;
  int64_t rows = 0;
  int64_t rowBytes = 0;
  int64_t offset = 0;  ///< From the start of the file.

  StoredMatrix someRows(int64_t first, int64_t count) const {
    return {type, blocks, count, rowBytes, offset + first * rowBytes};
  }

  /// Of a vector.
  StoredMatrix someElements(int64_t first, int64_t count) const {
    return {type, blocks, 1, count * sizeOf(type), offset + first * sizeOf(type)};
  }

  /// The rows exactly as they are stored, over the file's own bytes.
  Constant view(const Blob& file) const;
};

/// The tensors of a file that nobody has taken yet. It reads none of their bytes.
class TensorTable {
 public:
  /// Refuses the types that are not supported, together, and tensors that overlap or pass the end.
  TensorTable(const Header& header, int64_t fileSize);

  bool has(const std::string& name) const { return matrices_.contains(name); }
  int64_t rowsOf(const std::string& name) const;

  /// These refuse a tensor that is missing or has another shape.
  StoredMatrix takeMatrix(const std::string& name, int64_t rows, int64_t depth);
  StoredMatrix takeVector(const std::string& name, int64_t size);

  std::optional<StoredMatrix> takeVectorIfAny(const std::string& name, int64_t size);

  /// A tensor that nothing reads would have changed the result.
  void refuseTheRest() const;

 private:
  const Header& header_;
  std::map<std::string, StoredMatrix> matrices_;
};

}  // namespace linnet::gguf
