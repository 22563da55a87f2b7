#include "base/isa.h"

#include <array>

namespace linnet {
namespace {

constexpr auto kIsaNames = std::to_array<std::string_view>(
    {"portable", "sse4", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16", "neon",
     "neon_dot", "neon_fp16", "neon_i8mm", "neon_bf16"});

}  // namespace

std::string_view nameOf(Isa isa) {
  return kIsaNames[static_cast<size_t>(isa)];
}

}  // namespace linnet
