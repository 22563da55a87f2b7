#include "core/slot.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"

namespace linnet {
namespace {

/// Callers may give null for a tensor with no elements, but to a Task null means absent.
std::byte* orPlaceholder(const void* data) {
  alignas(kAlignment) static std::array<std::byte, kAlignment> placeholder;
  return data != nullptr ? static_cast<std::byte*>(const_cast<void*>(data)) : placeholder.data();
}

}  // namespace

TensorView Slot::view() const {
  return {type_, data_, toShape(dims_)};
}

std::byte* Slot::allocate(const Dims& dims) {
  const int64_t bytes = byteSize(type_, elementCount(dims));
  if (budget_->limited() && growthFor(bytes) > 0) {
    MemoryNeed wanted = budget_->need;
    wanted.separate = checkedAdd(wanted.separate, growthFor(bytes));
    budget_->check(wanted);
  }
  return resize(dims, bytes);
}

std::byte* Slot::resize(const Dims& dims, int64_t bytes) {
  if (isBound_) {
    if (bytes > std::ssize(bound_)) {
      fail(ErrorCode::kBadInput, "output ", quote(boundName_), " is ", type_, " ", dims,
           " and needs ", bytes, " bytes, but the buffer bound to it has ", bound_.size());
    }
    release();
    data_ = orPlaceholder(bound_.data());
  } else {
    if (budget_->shouldShrink(neededBytes_ + spareBytes_, bytes)) {
      release();
    }
    data_ = nullptr;  // The old memory is gone even if there is no new.
    data_ = buffer_.reserve(bytes);
    account(bytes);
  }
  dims_ = dims;
  return data_;
}

void Slot::borrow(const Dims& dims, const void* data) {
  dims_ = dims;
  data_ = orPlaceholder(data);
}

void Slot::copyFrom(const Slot& source) {
  std::copy_n(source.data_, source.bytes(), allocate(source.dims_));
}

void Slot::forward(const Slot& source) {
  if (isBound_) {
    copyFrom(source);
  } else {
    borrow(source);
  }
}

void Slot::bind(std::span<std::byte> memory, std::string_view name) {
  isBound_ = true;
  bound_ = memory;
  boundName_ = name;
}

void Slot::release() {
  if (buffer_.data() != nullptr) {
    buffer_.release();
  }
  data_ = nullptr;
  account(0);
}

std::span<const std::byte> Slot::ownMemory() const {
  return {buffer_.data(), static_cast<size_t>(buffer_.bytes())};
}

void Slot::account(int64_t neededBytes) {
  const int64_t spareBytes = buffer_.bytes() - neededBytes;
  budget_->need.separate += neededBytes - neededBytes_;
  budget_->spareBytes += spareBytes - spareBytes_;
  neededBytes_ = neededBytes;
  spareBytes_ = spareBytes;
}

Shape toShape(const Dims& dims) {
  return Shape(std::span<const int64_t>(dims.begin(), dims.end()));
}

Dims toDims(const Shape& shape) {
  return Dims(std::span<const int64_t>(shape.begin(), shape.end()));
}

}  // namespace linnet
