/// CPU features, and the sets of them that kernels are chosen by.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace linnet {

/// Instructions that a CPU has all of or none of. The order matters only to names: a tier is named
/// after its last feature, and a name in LINNET_ISA allows its feature and the earlier ones.
enum class CpuFeature {
  kSse4,
  kAvx2,  ///< With FMA, F16C and BMI2.
  kAvx2Vnni,
  kAvx512,  ///< F, CD, DQ, BW and VL.
  kAvx512Vnni,
  kAvx512Bf16,
  kNeon,
  kNeonDot,
  kNeonFp16,
  kNeonI8mm,
  kNeonBf16,
};

/// A set of CPU features. The empty one is the portable tier, which every CPU can run.
class Tier {
 public:
  constexpr Tier() = default;

  constexpr Tier(std::initializer_list<CpuFeature> features) {
    for (const CpuFeature feature : features) {
      add(feature);
    }
  }

  constexpr void add(CpuFeature feature) { bits_ |= uint32_t{1} << static_cast<int>(feature); }

  constexpr bool has(CpuFeature feature) const { return includes({feature}); }
  constexpr bool includes(Tier other) const { return (bits_ & other.bits_) == other.bits_; }

  /// Tells apart the tiers that share a name.
  constexpr uint32_t bits() const { return bits_; }

  /// As LINNET_ISA takes it, such as "avx2_vnni".
  std::string_view name() const;

  /// What is left under a value of LINNET_ISA. Refuses a name of no tier of this architecture.
  Tier cappedAt(std::string_view cap) const;

  /// Each tier that a cap can leave of this one, from the portable tier to this one itself.
  std::vector<Tier> cappedTiers() const;

  /// Whether the integer kernels have an instruction for dot products of bytes.
  bool hasDotProduct() const;

  bool operator==(const Tier&) const = default;

 private:
  uint32_t bits_ = 0;
};

}  // namespace linnet
