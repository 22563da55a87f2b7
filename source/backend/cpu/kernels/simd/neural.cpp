#include "backend/cpu/kernels/neural.h"

namespace linnet::kernels::LINNET_TIER {

extern constinit const NeuralKernels kNeural{};

}  // namespace linnet::kernels::LINNET_TIER
