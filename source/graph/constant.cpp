#include "graph/constant.h"

#include <algorithm>

namespace linnet {

Constant::Constant(DataType type, const Dims& dims, BlobPtr blob)
    : type_(type), dims_(dims), blob_(std::move(blob)) {
  for (const int64_t size : dims) {
    require(size >= 0, "a constant has the negative shape ", dims);
  }
  const int64_t expected = byteSize(type, count());
  require(static_cast<int64_t>(blob_->bytes().size()) == expected, "a ", type, " ", dims,
          " constant needs ", expected, " bytes but has ", blob_->bytes().size());
}

Constant Constant::ofIntegers(std::span<const int64_t> values) {
  return {kInt64, {static_cast<int64_t>(values.size())}, Blob::copyOf(std::as_bytes(values))};
}

Constant Constant::scalar(DataType type, double value) {
  AlignedBytes bytes = allocateAligned(sizeOf(type));
  writeReal(type, bytes.get(), 0, value);
  return {type, {}, Blob::adopt(std::move(bytes), sizeOf(type))};
}

bool Constant::operator==(const Constant& other) const {
  const std::span<const std::byte> mine = blob_->bytes();
  return type_ == other.type_ && dims_ == other.dims_ &&
         (blob_ == other.blob_ ||
          std::equal(mine.begin(), mine.end(), other.blob_->bytes().begin()));
}

}  // namespace linnet
