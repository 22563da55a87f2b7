#include "backend/cpu/kernels/pool.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const PoolKernels kPool{};

}  // namespace linnet::kernels::LINNET_TIER
