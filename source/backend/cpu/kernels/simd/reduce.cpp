#include "backend/cpu/kernels/reduce.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const ReduceKernels kReduce{};

}  // namespace linnet::kernels::LINNET_TIER
