#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/blob.h"
#include "base/dims.h"
#include "base/element_type.h"

namespace linnet {

/// A tensor that is part of the model. Copies share its bytes.
class Constant {
 public:
  /// Refuses bytes of the wrong length for the shape.
  Constant(DataType type, const Dims& dims, BlobPtr blob);

  template <typename T>
  static Constant of(const Dims& dims, const std::vector<T>& values) {
    return {dataTypeOf<T>(), dims, Blob::copyOf(std::as_bytes(std::span(values)))};
  }

  /// A list of int64, such as a shape or some axes.
  static Constant ofIntegers(std::span<const int64_t> values);
  static Constant scalar(DataType type, double value);

  DataType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int64_t count() const { return elementCount(dims_); }
  const BlobPtr& blob() const { return blob_; }

  /// Aligned elements, which stay in memory for as long as the blob. Code that reads large weights
  /// once should take them from `leased()`, or memcpy from blob()->lease().
  const std::byte* data() const { return blob_->alignedForRuns(sizeOf(type_)); }

  template <typename T>
  std::span<const T> values() const {
    require(type_ == dataTypeOf<T>(), "a constant is ", type_, ", not ", dataTypeOf<T>());
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(count())};
  }

  /// One element, whatever the type.
  double real(int64_t index) const;
  int64_t integer(int64_t index) const;

  Constant reshaped(const Dims& dims) const { return {type_, dims, blob_}; }

  /// The same tensor, over a lease of the blob: what is read through it stays only while it does.
  Constant leased() const { return {type_, dims_, blob_->lease()}; }

  /// The same type, shape and bytes.
  bool operator==(const Constant& other) const;

 private:
  Pager::Hold holdElement(int64_t index) const;

  DataType type_;
  Dims dims_;
  BlobPtr blob_;
};

}  // namespace linnet
