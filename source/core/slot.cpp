#include "core/slot.h"

#include <array>

#include "threading/workers.h"

namespace linnet {
namespace {

/// Callers may give null for a tensor with no elements, but to a Task null means absent.
std::byte* orPlaceholder(const void* data) {
  alignas(kAlignment) static std::array<std::byte, kAlignment> placeholder;
  return data != nullptr ? static_cast<std::byte*>(const_cast<void*>(data)) : placeholder.data();
}

}  // namespace

Slot::Slot(DataType type, int scope, Environment& environment)
    : type_(type),
      scope_(scope),
      dataScope_(scope),
      buffer_(environment.host.makeBuffer()),
      budget_(environment.budget),
      workers_(environment.host.workers()) {}

TensorView Slot::view() const {
  return {type_, data_, toShape(dims_)};
}

std::byte* Slot::allocate(const Dims& dims) {
  const int64_t bytes = byteSize(type_, elementCount(dims));
  if (scope_ == kCallerScope) {
    // The other inputs may still be those of the last run.
    budget_.checkAlone({.separate = bytes});
  } else {
    budget_.checkGrowth(growthFor(bytes));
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
    announce(bytes);
    data_ = nullptr;  // The old memory is gone even if there is no new.
    data_ = buffer_.reserve(bytes);
  }
  dims_ = dims;
  dataScope_ = isBound_ ? kCallerScope : scope_;
  return data_;
}

void Slot::extend(const Dims& dims) {
  const int64_t bytes = byteSize(type_, elementCount(dims));
  budget_.checkGrowth(growthFor(bytes));
  announce(bytes);
  data_ = buffer_.extend(bytes);
  dims_ = dims;
}

void Slot::borrow(const Dims& dims, const void* data) {
  dims_ = dims;
  data_ = orPlaceholder(data);
  dataScope_ = scope_;
  if (isWatched_) {
    account(0, buffer_.bytes());
  }
}

void Slot::borrow(const Slot& source) {
  borrow(source.dims_, source.data_);
  dataScope_ = source.dataScope_;
}

void Slot::copyFrom(const Slot& source) {
  copyInParallel(source.data_, source.bytes(), allocate(source.dims_), workers_);
}

void Slot::forward(const Slot& source) {
  if (isBound_ || (scope_ == kModelScope && source.dataScope_ == kCallerScope)) {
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

void Slot::retire() {
  if (scope_ != kCallerScope) {
    data_ = usesBuffer() ? nullptr : data_;
    account(0, buffer_.bytes());
  }
}

void Slot::trim() {
  if (usesBuffer()) {
    buffer_.trim(neededBytes_);
  } else {
    buffer_.release();
  }
  account(neededBytes_, 0);
}

void Slot::release() {
  buffer_.release();
  data_ = nullptr;
  account(0, 0);
}

std::span<const std::byte> Slot::ownMemory() const {
  return {buffer_.data(), static_cast<size_t>(buffer_.bytes())};
}

void Slot::account(int64_t neededBytes, int64_t spareBytes) {
  budget_.account(neededBytes - neededBytes_, spareBytes - spareBytes_);
  neededBytes_ = neededBytes;
  spareBytes_ = spareBytes;
}

void Slot::announce(int64_t bytes) {
  // Most slots of a subgraph only ever borrow, and a run should not have to visit those.
  if (!isWatched_) {
    budget_.watch(*this);
    isWatched_ = true;
  }
  account(bytes, buffer_.spareBytes(bytes));
  budget_.makeRoom();
}

Shape toShape(const Dims& dims) {
  return Shape(std::span<const int64_t>(dims.begin(), dims.end()));
}

Dims toDims(const Shape& shape) {
  return Dims(std::span<const int64_t>(shape.begin(), shape.end()));
}

}  // namespace linnet
