#pragma once

#include "backend/cpu/kernels/simd/vector.h"
#include "backend/cpu/kernels/sparse_gemm.h"

/// The gain has been measured only with AVX2. With wider vectors, too few steps of depth would fit
/// in the first-level cache.
#define LINNET_SKIPS_ZEROS (HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2)

namespace linnet::kernels::LINNET_TIER {

#if LINNET_SKIPS_ZEROS
extern const SparseGemmKernels kSparseGemm;
inline constexpr const SparseGemmKernels* kSparseGemmIfAny = &kSparseGemm;
#else
inline constexpr const SparseGemmKernels* kSparseGemmIfAny = nullptr;
#endif

}  // namespace linnet::kernels::LINNET_TIER
