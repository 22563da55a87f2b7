#include "api/conversion.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "base/element_type.h"
#include "base/half.h"
#include "core/slot.h"

namespace linnet {
namespace {

/// Elements pass through a buffer of a wide type, so each type needs one loop in and one out rather
/// than one for each other type. The buffer stays in the first-level cache.
constexpr int64_t kConversionChunk = 256;

/// Elements `stride` apart, from number `first`.
struct ElementRange {
  int64_t first = 0;
  int64_t stride = 1;
};

template <typename Visitor>
void dispatchStorage(DataType type, const Visitor& visit) {
  dispatchType<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
               uint16_t, uint32_t, uint64_t>(type == kBool ? kUInt8 : type, visit);
}

template <typename Wide>
void loadRange(const TensorView& source, ElementRange range, std::span<Wide> values) {
  if (bitsOf(source.type()) == 4) {
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      values[index] = static_cast<Wide>(
          readInteger(source.type(), source.data(), range.first + index * range.stride));
    }
    return;
  }
  dispatchStorage(source.type(), [&]<typename T>(T element) {
    const auto* bytes = static_cast<const std::byte*>(source.data()) + range.first * sizeof(T);
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      std::memcpy(&element, bytes + index * range.stride * sizeof(T), sizeof(T));
      if constexpr (std::is_class_v<T>) {
        values[index] = static_cast<Wide>(toFloat(element));
      } else {
        values[index] = static_cast<Wide>(element);
      }
    }
  });
}

template <typename T, typename Wide>
T narrowTo(Wide value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return toFloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return toBFloat16(static_cast<float>(value));
  } else {
    return static_cast<T>(value);
  }
}

/// A 4-bit target must have been cleared.
template <typename Wide>
void storeRange(std::span<const Wide> values, DataType type, std::byte* target,
                ElementRange range) {
  if (bitsOf(type) == 4) {
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const int64_t position = range.first + index * range.stride;
      const int nibble = static_cast<int>(values[index]) & 0xF;
      target[position / 2] |= static_cast<std::byte>(nibble << (position % 2 * 4));
    }
    return;
  }
  dispatchStorage(type, [&]<typename T>(T element) {
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      element = narrowTo<T>(values[index]);
      std::memcpy(target + (range.first + index * range.stride) * sizeof(T), &element, sizeof(T));
    }
  });
}

/// Calls `visit` with a value of a type that holds every element of `type` exactly.
template <typename Visitor>
void dispatchWide(DataType type, const Visitor& visit) {
  if (type == kInt64) {
    visit(int64_t{});
  } else if (type == kUInt64) {
    visit(uint64_t{});
  } else {
    visit(double{});
  }
}

/// The values of an integer or bool type.
class IntegerRange {
 public:
  explicit IntegerRange(DataType type) {
    const bool isSigned = kSignedTypes.contains(type) || type == kInt4;
    const int bits = type == kBool ? 1 : bitsOf(type) - (isSigned ? 1 : 0);
    highest_ = ~uint64_t{0} >> (64 - bits);
    lowest_ = isSigned ? -static_cast<int64_t>(highest_) - 1 : 0;
    beyond_ = std::ldexp(1.0, bits);
  }

  template <typename Wide>
  bool holds(Wide value) const {
    if constexpr (std::is_floating_point_v<Wide>) {
      return value >= static_cast<double>(lowest_) && value < beyond_ && value == std::trunc(value);
    } else {
      return std::cmp_greater_equal(value, lowest_) && std::cmp_less_equal(value, highest_);
    }
  }

 private:
  int64_t lowest_ = 0;
  uint64_t highest_ = 0;
  double beyond_ = 0;
};

/// A tensor as images whose channels are either planes or interleaved.
struct ImageLayout {
  int64_t channels = 1;
  int64_t pixels = 0;

  ElementRange range(bool interleaved, int64_t image, int64_t channel, int64_t pixel) const {
    const int64_t start = image * channels * pixels;
    return interleaved ? ElementRange{start + pixel * channels + channel, channels}
                       : ElementRange{start + channel * pixels + pixel, 1};
  }
};

}  // namespace

void checkTypeAndShape(DataType type, const Shape& shape) {
  if (bitsOf(type) == 0) {
    fail(ErrorCode::kBadInput, "the tensor has no element type");
  }
  if (!shape.valid() || shape.elementCount() > std::numeric_limits<int64_t>::max() / 64) {
    fail(ErrorCode::kBadInput, "the shape ", toDims(shape),
         " has a negative size, too many elements, or more than ", kMaxRank, " dimensions");
  }
}

void checkView(const TensorView& view) {
  const Shape& shape = view.shape();
  checkTypeAndShape(view.type(), shape);
  const int64_t capacity = view.data() != nullptr ? view.capacity() : 0;
  if (shape.elementCount() > capacity) {
    fail(ErrorCode::kBadInput, "the shape ", toDims(shape), " has ", shape.elementCount(),
         " elements, but the memory holds ", capacity);
  }
}

bool overlap(std::span<const std::byte> first, std::span<const std::byte> second) {
  const std::less<> before;
  return !first.empty() && !second.empty() && before(first.data(), second.data() + second.size()) &&
         before(second.data(), first.data() + first.size());
}

Dims rearranged(const Shape& shape, LayoutChange change) {
  Dims dims = toDims(shape);
  if (change == LayoutChange::kNone) {
    return dims;
  }
  if (dims.size() < 3) {
    fail(ErrorCode::kBadInput, "a change of layout needs at least 3 dimensions, not ", dims);
  }
  std::rotate(dims.begin() + 1,
              change == LayoutChange::kNchwToNhwc ? dims.begin() + 2 : dims.end() - 1, dims.end());
  return dims;
}

void checkRepresentable(const TensorView& source, DataType type) {
  if (type == source.type() || kFloatTypes.contains(type)) {
    return;
  }
  const IntegerRange allowed(type);
  const int64_t count = source.shape().elementCount();
  dispatchWide(source.type(), [&]<typename Wide>(Wide) {
    std::array<Wide, kConversionChunk> buffer{};
    for (int64_t first = 0; first < count; first += kConversionChunk) {
      const std::span<Wide> values(buffer.data(), std::min(kConversionChunk, count - first));
      loadRange(source, {first}, values);
      for (int64_t index = 0; index < std::ssize(values); ++index) {
        if (!allowed.holds(values[index])) {
          fail(ErrorCode::kBadInput, "element ", first + index, " is ", values[index],
               ", which does not fit ", type);
        }
      }
    }
  });
}

void convert(const TensorView& source, DataType type, void* target, LayoutChange change) {
  const Shape& shape = source.shape();
  auto* targetBytes = static_cast<std::byte*>(target);
  if (shape.elementCount() == 0) {
    return;
  }
  if (type == source.type() && change == LayoutChange::kNone) {
    std::memcpy(target, source.data(), source.byteSize());
    return;
  }
  if (bitsOf(type) == 4) {
    std::memset(target, 0, byteSize(type, shape.elementCount()));
  }
  int64_t images = 1;
  ImageLayout layout;
  if (change != LayoutChange::kNone) {
    images = shape[0];
    layout.channels = shape[change == LayoutChange::kNchwToNhwc ? 1 : shape.rank() - 1];
  }
  layout.pixels = shape.elementCount() / images / layout.channels;
  const bool fromInterleaved = change == LayoutChange::kNhwcToNchw;
  dispatchWide(source.type(), [&]<typename Wide>(Wide) {
    std::array<Wide, kConversionChunk> buffer{};
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t pixel = 0; pixel < layout.pixels; pixel += kConversionChunk) {
        const std::span<Wide> values(buffer.data(),
                                     std::min(kConversionChunk, layout.pixels - pixel));
        for (int64_t channel = 0; channel < layout.channels; ++channel) {
          loadRange(source, layout.range(fromInterleaved, image, channel, pixel), values);
          storeRange<Wide>(values, type, targetBytes,
                           layout.range(!fromInterleaved, image, channel, pixel));
        }
      }
    }
  });
}

}  // namespace linnet
