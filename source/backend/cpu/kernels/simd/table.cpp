#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_TIER {

extern const CopyKernels kCopy;
extern const DepthwiseKernels kDepthwise;
extern const ElementwiseKernels kElementwise;
extern const GemmKernels kGemm;
extern const ImageKernels kImage;
extern const NeuralKernels kNeural;
extern const PoolKernels kPool;
extern const ReduceKernels kReduce;
extern const WinogradKernels kWinograd;

extern constinit const Kernels kKernels{
    .name = LINNET_TIER_NAME,
    .lanes = kLanes,
    .copy = kCopy,
    .depthwise = kDepthwise,
    .elementwise = kElementwise,
    .gemm = kGemm,
    .image = kImage,
    .neural = kNeural,
    .pool = kPool,
    .reduce = kReduce,
    .winograd = kWinograd,
};

}  // namespace linnet::kernels::LINNET_TIER
