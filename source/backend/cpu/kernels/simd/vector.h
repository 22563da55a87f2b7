/// The float vector of the build being compiled. The SIMD code is compiled once for each build that
/// cmake/KernelBuilds.cmake lists, inside the namespace LINNET_BUILD.
///
/// Code here must not use an inline function from outside that namespace and Highway's, unless it
/// is sure to be inlined: the linker could hand this build's copy to an older CPU. A test checks
/// the objects for that.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>
#include <utility>

/// For a lambda that works on vectors held in registers.
#define LINNET_INLINE __attribute__((always_inline))

/// Assembly on x86 vectors is kept to this header and dot_product.h. The tests compile the kernels
/// with emulated intrinsics too, and need a form without it.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && !defined(LINNET_EMULATED)
#define LINNET_X86_ASSEMBLY 1
#endif

namespace linnet::kernels::LINNET_BUILD {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Vector = hn::Vec<FloatTag>;

inline constexpr FloatTag kFloats;

/// 1 in the portable build.
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));

inline constexpr bool kIsAvx512 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

inline constexpr int kRegisters = kIsAvx512 || HWY_ARCH_ARM_A64 ? 32 : 16;

HWY_INLINE Vector zero() {
  return hn::Zero(kFloats);
}

HWY_INLINE Vector splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Vector load(const float* source) {
  return hn::LoadU(kFloats, source);
}

HWY_INLINE void store(Vector value, float* target) {
  hn::StoreU(value, kFloats, target);
}

#if HWY_TARGET != HWY_SCALAR

/// Loads fewer floats than the tag has lanes, and at least one, by halves.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> loadFewer(Tag tag, const float* source, int64_t count) {
  constexpr hn::Half<Tag> kHalf;
  constexpr int64_t kHalfLanes = hn::MaxLanes(kHalf);
  if constexpr (kHalfLanes == 1) {
    return hn::ZeroExtendVector(tag, hn::LoadU(kHalf, source));
  } else {
    const bool fillsHalf = (count & kHalfLanes) != 0;
    const auto rest = count == kHalfLanes
                          ? hn::Zero(kHalf)
                          : loadFewer(kHalf, source + (count & kHalfLanes), count % kHalfLanes);
    return fillsHalf ? hn::Combine(tag, rest, hn::LoadU(kHalf, source))
                     : hn::ZeroExtendVector(tag, rest);
  }
}

/// Stores fewer floats than the tag has lanes, a piece for each bit of the count.
template <typename Tag>
HWY_INLINE void storeFewer(Tag /*tag*/, hn::Vec<Tag> value, float* target, int64_t count) {
  constexpr hn::Half<Tag> kHalf;
  constexpr int64_t kHalfLanes = hn::MaxLanes(kHalf);
  auto rest = hn::LowerHalf(kHalf, value);
  if ((count & kHalfLanes) != 0) {
    hn::StoreU(rest, kHalf, target);
    rest = hn::UpperHalf(kHalf, value);
    target += kHalfLanes;
  }
  if constexpr (kHalfLanes > 1) {
    storeFewer(kHalf, rest, target, count);
  }
}

#endif

/// Loads `count` floats, from 1 to kLanes, and touches no more. The other lanes are zero.
HWY_INLINE Vector loadFirst(const float* source, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  return load(source);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, source);
#else
  return count >= kLanes ? load(source) : count > 0 ? loadFewer(kFloats, source, count) : zero();
#endif
}

/// Stores `count` floats, from 1 to kLanes, and touches no more.
HWY_INLINE void storeFirst(Vector value, float* target, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, target);
#else
  // AVX2 has a masked store, but it takes dozens of cycles on AMD's cores before Zen 4.
  if (count >= kLanes) {
    store(value, target);
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  storeFewer(kFloats, value, target, count);
#endif
#endif
}

/// The address need not be valid, so it is not a pointer.
HWY_INLINE void prefetchToLevel2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

HWY_INLINE void prefetchToLevel1(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-int-to-ptr)
}

/// Returns the value, but hides where it came from. GCC would otherwise load it again for each use.
HWY_INLINE Vector inRegister(Vector value) {
#if defined(LINNET_X86_ASSEMBLY)
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// Finishes a sum here. GCC would otherwise regroup integer additions, and spill their terms.
template <typename AnyVector>
HWY_INLINE void keepOrder([[maybe_unused]] AnyVector& sum) {
#if defined(LINNET_X86_ASSEMBLY)
  asm volatile("" : "+v"(sum.raw));
#endif
}

/// Walks evenly spaced elements, some of which may lie outside their array. The compiler cannot
/// turn it into a table of offsets, which would spill.
template <typename Element>
class Cursor {
 public:
  HWY_INLINE Cursor(Element* base, int64_t first, int64_t stride)
      : address_(reinterpret_cast<uintptr_t>(base) + first * sizeof(Element)),
        step_(stride * sizeof(Element)) {}

  HWY_INLINE Element* next() {
    asm("" : "+r"(address_));
    address_ += step_;
    return reinterpret_cast<Element*>(address_ - step_);  // NOLINT(*-int-to-ptr)
  }

 private:
  uintptr_t address_;
  uintptr_t step_;
};

/// Calls `body(i)` for each i below kCount, with i a compile-time constant, so that arrays of
/// vectors stay in registers.
template <int kCount, typename Body>
HWY_INLINE void unroll(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) LINNET_INLINE {
    (body(std::integral_constant<int, kIndex>()), ...);
  }
  (std::make_integer_sequence<int, kCount>());
}

/// Calls `body(T())` with the unsigned type of an element's size.
template <typename Body>
HWY_INLINE void withElementType(int64_t bytes, const Body& body) {
  if (bytes == 4) {
    body(uint32_t{});
  } else if (bytes == 1) {
    body(uint8_t{});
  } else if (bytes == 2) {
    body(uint16_t{});
  } else {
    body(uint64_t{});
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
