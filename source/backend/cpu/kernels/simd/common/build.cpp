/// Gathers the tables of the build being compiled. LINNET_BUILDS_INTEGER and its like say which
/// folders that build compiles.

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_TIER {

#if defined(LINNET_BUILDS_INTEGER)
extern const IntegerBlockKernels kIntegerBlocks;
extern const IntegerDepthwiseKernels kIntegerDepthwise;
extern const IntegerGemmKernels kIntegerGemm;
extern const IntegerWinogradKernels kIntegerWinograd;

constexpr IntegerKernels kIntegerKernels{
    .integerName = LINNET_BUILD_NAME,
    .integerBlocks = kIntegerBlocks,
    .integerDepthwise = kIntegerDepthwise,
    .integerGemm = kIntegerGemm,
    .integerWinograd = kIntegerWinograd,
};
#endif

#if defined(LINNET_BUILDS_GENERAL)
extern const AttentionKernels kAttention;
extern const BlockGemmKernels kBlockGemm;
extern const CopyKernels kCopy;
extern const ElementwiseKernels kElementwise;
extern const GemmKernels kGemm;
extern const ImageKernels kImage;
extern const QuantizedKernels kQuantized;
extern const ReduceKernels kReduce;
extern const ResampleKernels kResample;
extern const WideningGemmKernels kWideningGemm;
extern const WindowKernels kWindow;
extern const WinogradKernels kWinograd;

constexpr GeneralKernels kGeneralKernels{
    .name = LINNET_BUILD_NAME,
    .lanes = kLanes,
    .attention = kAttention,
    .blockGemm = kBlockGemm,
    .copy = kCopy,
    .elementwise = kElementwise,
    .gemm = kGemm,
    .image = kImage,
    .quantized = kQuantized,
    .reduce = kReduce,
    .resample = kResample,
    .wideningGemm = kWideningGemm,
    .window = kWindow,
    .winograd = kWinograd,
    .wideDepthwise = kIntegerDepthwise,
};
#endif

#if defined(LINNET_BUILDS_HALF)
extern const HalfGemmKernels kNativeHalfGemm;
#endif

extern constinit const Build kBuild {
  .needs = {LINNET_BUILD_NEEDS},
#if defined(LINNET_BUILDS_GENERAL)
  .general = &kGeneralKernels,
#endif
#if defined(LINNET_BUILDS_INTEGER)
  .integer = &kIntegerKernels,
#endif
#if defined(LINNET_BUILDS_HALF)
  .nativeHalfGemm = &kNativeHalfGemm,
#endif
  .products = {},
};

}  // namespace linnet::kernels::LINNET_TIER
