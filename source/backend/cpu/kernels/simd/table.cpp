#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BASE {

extern const BlockGemmKernels kBlockGemm;
extern const CopyKernels kCopy;
extern const DepthwiseKernels kDepthwise;
extern const ElementwiseKernels kElementwise;
extern const GemmKernels kGemm;
extern const ImageKernels kImage;
extern const IntegerDepthwiseKernels kIntegerDepthwise;
extern const NeuralKernels kNeural;
extern const PoolKernels kPool;
extern const QuantizedKernels kQuantized;
extern const ReduceKernels kReduce;
extern const WideningGemmKernels kWideningGemm;
extern const WinogradKernels kWinograd;

}  // namespace linnet::kernels::LINNET_BASE

namespace linnet::kernels::LINNET_TIER {

// NOLINTNEXTLINE(readability-redundant-declaration): only where the tier is its own base.
extern const IntegerDepthwiseKernels kIntegerDepthwise;
extern const IntegerBlockKernels kIntegerBlocks;
extern const IntegerGemmKernels kIntegerGemm;
extern const IntegerWinogradKernels kIntegerWinograd;

extern constinit const Kernels kKernels{
    .name = LINNET_BASE_NAME,
    .lanes = kLanes,
    .blockGemm = LINNET_BASE::kBlockGemm,
    .copy = LINNET_BASE::kCopy,
    .depthwise = LINNET_BASE::kDepthwise,
    .elementwise = LINNET_BASE::kElementwise,
    .gemm = LINNET_BASE::kGemm,
    .image = LINNET_BASE::kImage,
    .neural = LINNET_BASE::kNeural,
    .pool = LINNET_BASE::kPool,
    .quantized = LINNET_BASE::kQuantized,
    .reduce = LINNET_BASE::kReduce,
    .wideningGemm = LINNET_BASE::kWideningGemm,
    .winograd = LINNET_BASE::kWinograd,
    .integerName = LINNET_TIER_NAME,
    .integerBlocks = kIntegerBlocks,
    .integerGemm = kIntegerGemm,
    .integerDepthwise = kIntegerDepthwise,
    .integerWinograd = kIntegerWinograd,
    .wideDepthwise = LINNET_BASE::kIntegerDepthwise,
};

}  // namespace linnet::kernels::LINNET_TIER
