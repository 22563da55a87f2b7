#include "backend/cpu/kernels/elementwise.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const ElementwiseKernels kElementwise{};

}  // namespace linnet::kernels::LINNET_TIER
