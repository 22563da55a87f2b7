#include "system/cpu_features.h"

#include <cstdint>
#include <initializer_list>
#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace linnet {
namespace {

[[maybe_unused]] Tier tierOf(std::initializer_list<std::pair<CpuFeature, bool>> findings) {
  Tier tier;
  for (const auto& [feature, isPresent] : findings) {
    if (isPresent) {
      tier.add(feature);
    }
  }
  return tier;
}

[[maybe_unused]] constexpr bool hasAll(uint64_t bits, uint64_t wanted) {
  return (bits & wanted) == wanted;
}

#if defined(__x86_64__)

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

/// All zeros for a leaf that the CPU lacks.
CpuidLeaf cpuidLeaf(unsigned leaf, unsigned subleaf) {
  CpuidLeaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

/// XCR0: the registers that the operating system saves when it switches threads.
uint32_t savedRegisters() {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

Tier detectFeatures() {
  constexpr uint32_t kYmmState = 0x06;
  constexpr uint32_t kZmmState = 0xE6;
  const CpuidLeaf basic = cpuidLeaf(1, 0);
  const CpuidLeaf extended = cpuidLeaf(7, 0);
  const CpuidLeaf newest = extended.eax >= 1 ? cpuidLeaf(7, 1) : CpuidLeaf{};
  const uint32_t saved = hasAll(basic.ecx, bit_OSXSAVE) ? savedRegisters() : 0;

  const bool sse4 = hasAll(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
  const bool avx2 = sse4 && hasAll(saved, kYmmState) &&
                    hasAll(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                    hasAll(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  const bool avx512 = avx2 && hasAll(saved, kZmmState) &&
                      hasAll(extended.ebx, bit_AVX512F | bit_AVX512CD | bit_AVX512DQ |
                                               bit_AVX512BW | unsigned(bit_AVX512VL));
  constexpr uint32_t kAvxVnniBit = 1U << 4;
  constexpr uint32_t kAvx512Bf16Bit = 1U << 5;
  return tierOf({{CpuFeature::kSse4, sse4},
                 {CpuFeature::kAvx2, avx2},
                 {CpuFeature::kAvx2Vnni, avx2 && hasAll(newest.eax, kAvxVnniBit)},
                 {CpuFeature::kAvx512, avx512},
                 {CpuFeature::kAvx512Vnni, avx512 && hasAll(extended.ecx, bit_AVX512VNNI)},
                 {CpuFeature::kAvx512Bf16, avx512 && hasAll(newest.eax, kAvx512Bf16Bit)}});
}

#elif defined(__aarch64__)

Tier detectFeatures() {
  return armFeaturesOfSystem();
}

#else

Tier detectFeatures() {
  return {};
}

#endif

}  // namespace

Tier detectedTier() {
  // Kept, as a hypervisor traps each CPUID.
  static const Tier tier = detectFeatures();
  return tier;
}

}  // namespace linnet
