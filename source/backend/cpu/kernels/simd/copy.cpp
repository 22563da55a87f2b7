#include "backend/cpu/kernels/copy.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const CopyKernels kCopy{};

}  // namespace linnet::kernels::LINNET_TIER
