/// The one list of product kernels. A product takes the first of its format that suits it, from the
/// best build that has one. Tests and benchmarks cover whatever is listed here.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/product.h"

namespace linnet::kernels::LINNET_BUILD {

extern const ProductKernel kNativeHalfGemm, kInt8AsInt16Gemm, kInt8Gemm, kInt16Gemm,
    kInt4SlicedGemm, kSparseGemm, kFloatGemm, kFp16WeightGemm, kBf16WeightGemm, kInt4RowGemm,
    kInt8RowGemm, kInt4WidenedGemm, kInt8WidenedGemm, kFloat64Gemv, kInt32Gemv, kInt64Gemv,
    kFloat64Gemm, kInt32Gemm, kInt64Gemm, kFloatDots, kFloat64Dots, kInt32Dots, kInt64Dots,
    kFloatGemv, kInt8Gemv, kCodedGemv, kCodedGemm;

// clang-format off
extern constinit const ProductList kProducts{
#if defined(LINNET_BUILDS_HALF)
    &kNativeHalfGemm,
#endif
#if defined(LINNET_BUILDS_INTEGER)
    &kInt8Gemv, &kInt8AsInt16Gemm, &kInt8Gemm, &kInt16Gemm,
    &kInt4SlicedGemm, &kCodedGemv, &kCodedGemm,
#endif
#if defined(LINNET_BUILDS_GENERAL)
    &kFloatDots, &kFloat64Dots, &kInt32Dots, &kInt64Dots,
    &kFloatGemv, &kFloat64Gemv, &kInt32Gemv, &kInt64Gemv,
    &kSparseGemm, &kFloatGemm,
    &kFp16WeightGemm, &kBf16WeightGemm,
    &kInt4RowGemm, &kInt4WidenedGemm,
    &kInt8RowGemm, &kInt8WidenedGemm,
    &kFloat64Gemm, &kInt32Gemm, &kInt64Gemm,
#endif
};
// clang-format on

}  // namespace linnet::kernels::LINNET_BUILD
