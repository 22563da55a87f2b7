#include "backend/cpu/kernels/kernels.h"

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

}  // namespace linnet::kernels
