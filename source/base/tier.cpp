#include "base/tier.h"

#include <string>

#include "base/failure.h"

namespace linnet {
namespace {

struct TierName {
  std::string_view name;
  Tier adds;  ///< What the name allows beyond the names before it.
};

/// Those of this architecture, in the order of CpuFeature.
constexpr TierName kTierNames[] = {
    {"portable", {}},
#if defined(__x86_64__)
    {"sse4", {CpuFeature::kSse4}},
    {"avx2", {CpuFeature::kAvx2}},
    {"avx2_vnni", {CpuFeature::kAvx2Vnni}},
    {"avx512", {CpuFeature::kAvx512}},
    {"avx512_vnni", {CpuFeature::kAvx512Vnni}},
    {"avx512_bf16", {CpuFeature::kAvx512Bf16}},
#elif defined(__aarch64__)
    {"neon", {CpuFeature::kNeon}},
    {"neon_dot", {CpuFeature::kNeonDot}},
    {"neon_fp16", {CpuFeature::kNeonFp16}},
    {"neon_i8mm", {CpuFeature::kNeonI8mm}},
    {"neon_bf16", {CpuFeature::kNeonBf16}},
#endif
};

}  // namespace

std::string_view Tier::name() const {
  std::string_view last;
  for (const TierName& entry : kTierNames) {
    if (includes(entry.adds)) {
      last = entry.name;
    }
  }
  return last;
}

Tier Tier::cappedAt(std::string_view cap) const {
  Tier capped;
  std::string names;
  for (const TierName& entry : kTierNames) {
    capped.bits_ |= bits_ & entry.adds.bits_;
    if (entry.name == cap) {
      return capped;
    }
    names += concat(names.empty() ? "" : ", ", entry.name);
  }
  fail(ErrorCode::kBadOption, "LINNET_ISA is ", quote(cap), "; expected one of ", names);
}

std::vector<Tier> Tier::cappedTiers() const {
  std::vector<Tier> tiers;
  for (const TierName& entry : kTierNames) {
    if (includes(entry.adds)) {
      tiers.push_back(cappedAt(entry.name));
    }
  }
  return tiers;
}

bool Tier::hasDotProduct() const {
  // AVX-VNNI works on 256 bits at most, so kernels with wider vectors cannot use it.
  if (has(CpuFeature::kAvx512)) {
    return has(CpuFeature::kAvx512Vnni);
  }
  return has(CpuFeature::kAvx2Vnni) || has(CpuFeature::kNeonDot);
}

}  // namespace linnet
