#include "system/cpu_features.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/failure.h"

namespace linnet {
namespace {

struct TierSupport {
  Isa tier;
  bool supported;
};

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

std::vector<TierSupport> detectTiers() {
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
  const bool avx512Vnni = avx512 && hasAll(extended.ecx, bit_AVX512VNNI);
  constexpr uint32_t kAvxVnni = 1U << 4;
  constexpr uint32_t kAvx512Bf16 = 1U << 5;
  return {{Isa::kPortable, true},
          {Isa::kSse4, sse4},
          {Isa::kAvx2, avx2},
          {Isa::kAvx2Vnni, avx2 && hasAll(newest.eax, kAvxVnni)},
          {Isa::kAvx512, avx512},
          {Isa::kAvx512Vnni, avx512Vnni},
          {Isa::kAvx512Bf16, avx512Vnni && hasAll(newest.eax, kAvx512Bf16)}};
}

#elif defined(__aarch64__)

std::vector<TierSupport> detectTiers() {
  const uint64_t first = getauxval(AT_HWCAP);
  const uint64_t second = getauxval(AT_HWCAP2);
  const bool neon = hasAll(first, HWCAP_ASIMD);
  const bool dot = neon && hasAll(first, HWCAP_ASIMDDP);
  const bool fp16 = dot && hasAll(first, HWCAP_FPHP | HWCAP_ASIMDHP);
  const bool i8mm = fp16 && hasAll(second, HWCAP2_I8MM);
  return {{Isa::kPortable, true}, {Isa::kNeon, neon},
          {Isa::kNeonDot, dot},   {Isa::kNeonFp16, fp16},
          {Isa::kNeonI8mm, i8mm}, {Isa::kNeonBf16, i8mm && hasAll(second, HWCAP2_BF16)}};
}

#else

std::vector<TierSupport> detectTiers() {
  return {{Isa::kPortable, true}};
}

#endif

/// Every tier of this architecture, lowest first. Kept, as a hypervisor traps each CPUID.
const std::vector<TierSupport>& architectureTiers() {
  static const std::vector<TierSupport> tiers = detectTiers();
  return tiers;
}

Isa tierNamed(std::string_view name) {
  std::string names;
  for (const TierSupport& entry : architectureTiers()) {
    if (nameOf(entry.tier) == name) {
      return entry.tier;
    }
    names += concat(names.empty() ? "" : ", ", nameOf(entry.tier));
  }
  fail(ErrorCode::kBadOption, "LINNET_ISA is ", quote(name), "; expected one of ", names);
}

}  // namespace

std::vector<Isa> supportedTiers() {
  std::vector<Isa> tiers;
  for (const TierSupport& entry : architectureTiers()) {
    if (entry.supported) {
      tiers.push_back(entry.tier);
    }
  }
  return tiers;
}

Isa chosenTier() {
  const std::vector<Isa> tiers = supportedTiers();
  const char* cap = std::getenv("LINNET_ISA");
  if (cap == nullptr || *cap == '\0') {
    return tiers.back();
  }
  return *(std::upper_bound(tiers.begin(), tiers.end(), tierNamed(cap)) - 1);
}

TierAbilities abilitiesOf(Isa tier) {
  return {.dotProduct = tier == Isa::kAvx2Vnni || tier == Isa::kAvx512Vnni ||
                        tier == Isa::kAvx512Bf16 || tier >= Isa::kNeonDot,
          .int8Matrix = tier >= Isa::kNeonI8mm,
          .float16 = tier >= Isa::kNeonFp16,
          .bfloat16 = tier == Isa::kAvx512Bf16 || tier == Isa::kNeonBf16};
}

}  // namespace linnet
