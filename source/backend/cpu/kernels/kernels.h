/// The kernels that a tier allows: a constant table for each family, which its own header
/// describes.
///
/// The SIMD code is compiled several times, and cmake/KernelBuilds.cmake lists these *builds* with
/// the CPU features that each needs. A build for an extension holds only the families that gain
/// from it, and each family comes from the best build that holds it and that the tier allows. A
/// build that is scheduled for one kind of core needs no more machinery: the kind is one more
/// feature.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/tier.h"

namespace linnet::kernels {

/// The families in simd/, which are built for each width of vector.
struct GeneralKernels {
  /// The build that they come from.
  std::string_view name;

  /// Floats in a vector.
  int lanes;

  const struct AttentionKernels& attention;
  const struct BlockGemmKernels& blockGemm;
  const struct CopyKernels& copy;
  const struct ElementwiseKernels& elementwise;
  const struct GemmKernels& gemm;
  const struct ImageKernels& image;
  const struct QuantizedKernels& quantized;
  const struct ReduceKernels& reduce;
  const struct ResampleKernels& resample;
  const struct WideningGemmKernels& wideningGemm;
  const struct WindowKernels& window;
  const struct WinogradKernels& winograd;

  /// Built without dot products of bytes, so it takes weights beyond the range of int8.
  const struct IntegerDepthwiseKernels& wideDepthwise;
};

/// The families in simd/integer/, which are also built for each kind of integer dot product.
struct IntegerKernels {
  /// The build that they come from.
  std::string_view integerName;

  const struct IntegerBlockKernels& integerBlocks;
  const struct IntegerDepthwiseKernels& integerDepthwise;
  const struct IntegerGemmKernels& integerGemm;
  const struct IntegerWinogradKernels& integerWinograd;
};

struct Kernels : GeneralKernels, IntegerKernels {};

struct HalfGemmKernels;
struct ProductKernel;

/// What one build exports. A pointer is null if the build does not compile that folder.
struct Build {
  Tier needs;
  const GeneralKernels* general = nullptr;
  const IntegerKernels* integer = nullptr;
  const HalfGemmKernels* nativeHalfGemm = nullptr;

  /// Best first.
  std::initializer_list<const ProductKernel*> products;
};

/// The result lasts as long as the program. Its kernels run only on a CPU that has the tier.
const Kernels& kernelsFor(Tier tier);

/// The product kernels of all the builds that the tier allows, best first.
std::vector<const ProductKernel*> productKernelsFor(Tier tier);

/// In 16-bit arithmetic if the tier has it, and otherwise by widening the weights.
const HalfGemmKernels& fp16GemmFor(Tier tier);
const HalfGemmKernels& bf16GemmFor(Tier tier);

}  // namespace linnet::kernels
