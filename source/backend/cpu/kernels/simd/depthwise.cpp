#include "backend/cpu/kernels/depthwise.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const DepthwiseKernels kDepthwise{};

}  // namespace linnet::kernels::LINNET_TIER
