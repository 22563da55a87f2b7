/// The tiers of instruction sets that kernels are chosen by.
#pragma once

#include <string_view>

namespace linnet {

/// Within an architecture, later is better.
enum class Isa {
  kPortable,
  kSse4,
  kAvx2,
  kAvx2Vnni,
  kAvx512,
  kAvx512Vnni,
  kAvx512Bf16,
  kNeon,
  kNeonDot,
  kNeonFp16,
  kNeonI8mm,
  kNeonBf16,
};

/// The name that LINNET_ISA takes, such as "avx2_vnni".
std::string_view nameOf(Isa isa);

}  // namespace linnet
