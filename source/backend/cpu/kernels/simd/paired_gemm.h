#pragma once

#include "backend/cpu/kernels/paired_gemm.h"
#include "backend/cpu/kernels/simd/vector.h"

/// The tiles need 32 registers, and the only cores known to gain from them have AVX-512.
#define LINNET_PAIRS_PRODUCTS (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

namespace linnet::kernels::LINNET_TIER {

#if LINNET_PAIRS_PRODUCTS

void measurePanel(const PairedPanel& panel, float* depthSums);
void chooseDepthScales(float* depthSums, int64_t depth, int64_t columns);
void balancePanel(const PairedPanel& panel, const float* depthScales);
void balanceRows(const RowsToPrepare& rows);

extern const PairedGemmKernels kPairedInThrees;
extern const PairedGemmKernels kPairedInFours;
inline constexpr const PairedGemmKernels* kPairedInThreesIfAny = &kPairedInThrees;
inline constexpr const PairedGemmKernels* kPairedInFoursIfAny = &kPairedInFours;

#else

inline constexpr const PairedGemmKernels* kPairedInThreesIfAny = nullptr;
inline constexpr const PairedGemmKernels* kPairedInFoursIfAny = nullptr;

#endif

}  // namespace linnet::kernels::LINNET_TIER
