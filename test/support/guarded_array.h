#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace linnet::test {

/// `size` zeroed bytes that end where an inaccessible page begins.
std::shared_ptr<void> allocateGuarded(size_t size);

/// An array that crashes whatever reads or writes past its end.
template <typename T>
class GuardedArray {
 public:
  explicit GuardedArray(int64_t count)
      : count_(count), memory_(allocateGuarded(count * sizeof(T))) {}

  explicit GuardedArray(const std::vector<T>& values) : GuardedArray(std::ssize(values)) {
    std::copy(values.begin(), values.end(), data());
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  T& operator[](int64_t index) const { return data()[index]; }
  int64_t size() const { return count_; }
  std::vector<T> values() const { return {data(), data() + count_}; }

 private:
  int64_t count_;
  std::shared_ptr<void> memory_;
};

}  // namespace linnet::test
