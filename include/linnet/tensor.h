/// Dense, row-major arrays: two views that borrow memory, and a Tensor that owns it.
#pragma once

#include <linnet/data_type.h>
#include <linnet/export.h>
#include <linnet/shape.h>
#include <linnet/status.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>

namespace linnet {

/// A type and a shape over memory that belongs to someone else, aligned for its element type.
template <bool kMutable>
class BasicTensorView {
  template <typename T>
  using Element = std::conditional_t<kMutable, T, const T>;

 public:
  BasicTensorView() noexcept = default;

  BasicTensorView(DataType type, Element<void>* data, const Shape& shape) noexcept
      : type_(type), shape_(shape), data_(data) {}

  template <typename T>
  BasicTensorView(T* data, const Shape& shape) noexcept
      : BasicTensorView(dataTypeOf<T>(), data, shape) {}

  /// Views a vector, array or span. One that is shorter than the shape is refused when used.
  template <typename Range, typename = decltype(std::data(std::declval<Range&>())),
            typename = std::enable_if_t<!std::is_array_v<std::remove_reference_t<Range>>>>
  BasicTensorView(Range&& values, const Shape& shape) noexcept
      : BasicTensorView(std::data(values), shape) {
    capacity_ = static_cast<std::int64_t>(std::size(values));
  }

  operator BasicTensorView<false>() const noexcept requires kMutable {
    BasicTensorView<false> view(type_, data_, shape_);
    view.capacity_ = capacity_;
    return view;
  }

  DataType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  Element<void>* data() const noexcept { return data_; }

  /// How many elements the memory is known to hold; the largest int64 for a bare pointer.
  std::int64_t capacity() const noexcept { return capacity_; }

  std::size_t byteSize() const noexcept { return (count() * bitsOf(type_) + 7) / 8; }

  /// The elements, or an empty span if they are not of type T.
  template <typename T>
  std::span<Element<T>> values() const noexcept {
    return {static_cast<Element<T>*>(data_), type_ == dataTypeOf<T>() ? count() : 0};
  }

 private:
  friend class BasicTensorView<true>;

  std::size_t count() const noexcept {
    return shape_.valid() ? static_cast<std::size_t>(shape_.elementCount()) : 0;
  }

  DataType type_ = DataType::kUndefined;
  Shape shape_;
  Element<void>* data_ = nullptr;
  std::int64_t capacity_ = std::numeric_limits<std::int64_t>::max();
};

using TensorView = BasicTensorView<false>;
using MutableTensorView = BasicTensorView<true>;

/// Owns 64-byte-aligned elements. It can be moved but not copied; see copyOf.
class LINNET_API Tensor {
 public:
  Tensor() noexcept = default;

  static Result<Tensor> zeros(DataType type, const Shape& shape) noexcept;
  static Result<Tensor> copyOf(const TensorView& source) noexcept;

  /// Parses a serialised ONNX TensorProto, the `.pb` files of ONNX's test data.
  static Result<Tensor> fromOnnxProto(std::span<const std::byte> bytes) noexcept;

  DataType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  TensorView view() const noexcept { return {type_, data_.get(), shape_}; }
  MutableTensorView mutableView() noexcept { return {type_, data_.get(), shape_}; }
  operator TensorView() const noexcept { return view(); }

  /// The elements, or an empty span if they are not of type T.
  template <typename T>
  std::span<const T> values() const noexcept {
    return view().values<T>();
  }
  template <typename T>
  std::span<T> values() noexcept {
    return mutableView().values<T>();
  }

 private:
  struct Free {
    LINNET_API void operator()(void* data) const noexcept;
  };

  DataType type_ = DataType::kUndefined;
  Shape shape_;
  std::unique_ptr<void, Free> data_;
};

/// How a copy rearranges a tensor of three or more dimensions.
enum class LayoutChange {
  kNone,
  kNchwToNhwc,  ///< Moves axis 1 to the end.
  kNhwcToNchw,  ///< Moves the last axis to position 1.
};

/// Copies `source` into `target`, converting the type and layout. The target's shape must be the
/// rearranged source's. A value that an integer target cannot hold exactly is an error.
LINNET_API Status copyTensor(const TensorView& source, const MutableTensorView& target,
                             LayoutChange change = LayoutChange::kNone) noexcept;

}  // namespace linnet
