#pragma once

#include <linnet/tensor.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/dims.h"
#include "core/memory_budget.h"
#include "memory/arena.h"

namespace linnet {

/// A dense tensor outside the arena: an input, an output, or a value that outlasts its segment. Its
/// elements are in a buffer of its own, in memory that the caller has bound, or borrowed.
class Slot {
 public:
  Slot(DataType type, HostBackend& host, MemoryBudget& budget)
      : type_(type), buffer_(host.makeBuffer()), budget_(&budget) {}

  DataType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int64_t bytes() const { return byteSize(type_, elementCount(dims_)); }

  /// Null while it holds nothing.
  std::byte* data() const { return data_; }
  TensorView view() const;

  /// Makes room for a tensor. What it held is lost, unless the budget refuses.
  std::byte* allocate(const Dims& dims);

  /// The same, for a size that the budget has already accepted.
  std::byte* resize(const Dims& dims, int64_t bytes);

  /// How much `allocate` would add to the session's need.
  int64_t growthFor(int64_t bytes) const { return (isBound_ ? 0 : bytes) - neededBytes_; }

  /// Refers to memory that is never written through it.
  void borrow(const Dims& dims, const void* data);
  void borrow(const Slot& source) { borrow(source.dims_, source.data_); }

  void copyFrom(const Slot& source);

  /// Takes the value of a slot that stays as it is for as long: copied only into bound memory.
  void forward(const Slot& source);

  /// Has `allocate` use the caller's memory. The name must outlive the binding.
  void bind(std::span<std::byte> memory, std::string_view name);
  void unbind() { isBound_ = false; }
  std::span<std::byte> boundMemory() const { return isBound_ ? bound_ : std::span<std::byte>(); }

  /// Frees its buffer and holds nothing. A binding stays.
  void release();

  /// Its buffer, whether or not the tensor is there.
  std::span<const std::byte> ownMemory() const;

 private:
  void account(int64_t neededBytes);

  DataType type_;
  Dims dims_;
  std::byte* data_ = nullptr;

  Buffer buffer_;
  MemoryBudget* budget_;
  int64_t neededBytes_ = 0;
  int64_t spareBytes_ = 0;

  bool isBound_ = false;
  std::span<std::byte> bound_;
  std::string_view boundName_;
};

Shape toShape(const Dims& dims);
Dims toDims(const Shape& shape);

}  // namespace linnet
