#include "backend/cpu/kernels/kernels.h"

#include "backend/cpu/kernels/half_gemm.h"

namespace linnet::kernels {

// simd/table.cpp, once for each tier that is built for this architecture.
namespace portable {
extern const Kernels kKernels;
}
namespace sse4 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx2_vnni {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx512_vnni {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace neon_dot {
extern const Kernels kKernels;
}
namespace neon_i8mm {
extern const Kernels kKernels;
}

// simd/native_half_gemm.cpp
namespace avx512_bf16 {
extern const HalfGemmKernels kNativeHalfGemm;
}
namespace neon_fp16 {
extern const HalfGemmKernels kNativeHalfGemm;
}
namespace neon_bf16 {
extern const HalfGemmKernels kNativeHalfGemm;
}

const Kernels& kernelsFor([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::kAvx512Vnni) {
    return avx512_vnni::kKernels;
  }
  if (isa >= Isa::kAvx512) {
    return avx512::kKernels;
  }
  if (isa >= Isa::kAvx2Vnni) {
    return avx2_vnni::kKernels;
  }
  if (isa >= Isa::kAvx2) {
    return avx2::kKernels;
  }
  if (isa >= Isa::kSse4) {
    return sse4::kKernels;
  }
#elif defined(__aarch64__)
  if (isa >= Isa::kNeonI8mm) {
    return neon_i8mm::kKernels;
  }
  if (isa >= Isa::kNeonDot) {
    return neon_dot::kKernels;
  }
  if (isa >= Isa::kNeon) {
    return neon::kKernels;
  }
#endif
  return portable::kKernels;
}

const HalfGemmKernels& fp16GemmFor(Isa isa) {
#if defined(__aarch64__)
  if (isa >= Isa::kNeonFp16) {
    return neon_fp16::kNativeHalfGemm;
  }
#endif
  return kernelsFor(isa).wideningGemm.fp16;
}

const HalfGemmKernels& bf16GemmFor(Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::kAvx512Bf16) {
    return avx512_bf16::kNativeHalfGemm;
  }
#elif defined(__aarch64__)
  if (isa >= Isa::kNeonBf16) {
    return neon_bf16::kNativeHalfGemm;
  }
#endif
  return kernelsFor(isa).wideningGemm.bf16;
}

}  // namespace linnet::kernels
