#include "backend/cpu/kernels/winograd.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const WinogradKernels kWinograd{};

}  // namespace linnet::kernels::LINNET_TIER
