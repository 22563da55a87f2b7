/// The kernels of one tier: a constant table for each family, which its own header describes.
#pragma once

#include <string_view>

#include "base/isa.h"

namespace linnet::kernels {

struct BlockGemmKernels;
struct CopyKernels;
struct DepthwiseKernels;
struct ElementwiseKernels;
struct GemmKernels;
struct HalfGemmKernels;
struct ImageKernels;
struct IntegerBlockKernels;
struct IntegerDepthwiseKernels;
struct IntegerGemmKernels;
struct IntegerWinogradKernels;
struct NeuralKernels;
struct PoolKernels;
struct QuantizedKernels;
struct ReduceKernels;
struct WideningGemmKernels;
struct WinogradKernels;

struct Kernels {
  /// The build that they come from. Tiers that differ only in integer instructions share one.
  std::string_view name;

  /// Floats in a vector.
  int lanes;

  const BlockGemmKernels& blockGemm;
  const CopyKernels& copy;
  const DepthwiseKernels& depthwise;
  const ElementwiseKernels& elementwise;
  const GemmKernels& gemm;
  const ImageKernels& image;
  const NeuralKernels& neural;
  const PoolKernels& pool;
  const QuantizedKernels& quantized;
  const ReduceKernels& reduce;
  const WideningGemmKernels& wideningGemm;
  const WinogradKernels& winograd;

  /// The build that the rest come from.
  std::string_view integerName;

  const IntegerBlockKernels& integerBlocks;
  const IntegerGemmKernels& integerGemm;
  const IntegerDepthwiseKernels& integerDepthwise;
  const IntegerWinogradKernels& integerWinograd;

  /// Always takes wide weights.
  const IntegerDepthwiseKernels& wideDepthwise;
};

/// The CPU must be able to run the tier.
const Kernels& kernelsFor(Isa isa);

/// In 16-bit arithmetic if the tier has it, and otherwise by widening the weights.
const HalfGemmKernels& fp16GemmFor(Isa isa);
const HalfGemmKernels& bf16GemmFor(Isa isa);

}  // namespace linnet::kernels
