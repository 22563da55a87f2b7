#include "graph/constant.h"

#include <algorithm>

namespace linnet {

Constant::Constant(DataType type, const Dims& dims, BlobPtr blob)
    : type_(type), dims_(dims), blob_(std::move(blob)) {
  for (const int64_t size : dims) {
    require(size >= 0, "a constant has the negative shape ", dims);
  }
  const int64_t expected = byteSize(type, count());
  require(static_cast<int64_t>(blob_->size()) == expected, "a ", type, " ", dims,
          " constant needs ", expected, " bytes but has ", blob_->size());
}

Constant Constant::ofIntegers(std::span<const int64_t> values) {
  return {kInt64, {static_cast<int64_t>(values.size())}, Blob::copyOf(std::as_bytes(values))};
}

Constant Constant::scalar(DataType type, double value) {
  AlignedBytes bytes = allocateAligned(sizeOf(type));
  writeReal(type, bytes.get(), 0, value);
  return {type, {}, Blob::adopt(std::move(bytes), sizeOf(type))};
}

double Constant::real(int64_t index) const {
  const Pager::Hold hold = holdElement(index);
  return readReal(type_, blob_->address(), index);
}

int64_t Constant::integer(int64_t index) const {
  const Pager::Hold hold = holdElement(index);
  return readInteger(type_, blob_->address(), index);
}

bool Constant::operator==(const Constant& other) const {
  return type_ == other.type_ && dims_ == other.dims_ &&
         (blob_->address() == other.blob_->address() ||
          std::ranges::equal(blob_->lease()->bytes(), other.blob_->lease()->bytes()));
}

Pager::Hold Constant::holdElement(int64_t index) const {
  return blob_->backing() == Blob::Backing::kPagedFile
             ? blob_->hold(index * bitsOf(type_) / 8, byteSize(type_, 1))
             : nullptr;
}

}  // namespace linnet
