#pragma once

#include <linnet/export.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace linnet {

/// The most dimensions that a tensor can have.
inline constexpr std::size_t kMaxRank = 12;

/// The sizes of a tensor, outermost first. No sizes means a scalar. It never allocates.
class LINNET_API Shape {
 public:
  Shape() noexcept = default;
  Shape(std::initializer_list<std::int64_t> sizes) noexcept;
  explicit Shape(std::span<const std::int64_t> sizes) noexcept;

  /// False if it was given a negative size, more than kMaxRank of them, or an element count that
  /// overflows. Every function that takes a shape refuses such a one.
  bool valid() const noexcept { return elementCount_ >= 0; }

  std::size_t rank() const noexcept { return rank_; }
  std::int64_t elementCount() const noexcept { return elementCount_; }
  std::int64_t operator[](std::size_t axis) const noexcept { return sizes_[axis]; }
  const std::int64_t* begin() const noexcept { return sizes_.data(); }
  const std::int64_t* end() const noexcept { return sizes_.data() + rank_; }

  /// Such as "[1, 3, 224, 224]".
  std::string toString() const;

  bool operator==(const Shape&) const noexcept = default;

 private:
  std::array<std::int64_t, kMaxRank> sizes_{};
  std::size_t rank_ = 0;
  std::int64_t elementCount_ = 1;
};

}  // namespace linnet
