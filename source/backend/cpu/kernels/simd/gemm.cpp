#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const GemmKernels kGemm{};

}  // namespace linnet::kernels::LINNET_TIER
