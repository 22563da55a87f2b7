#include "system/float_mode.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

namespace linnet {

#if defined(__x86_64__)

/// MXCSR: every exception masked; and flush to zero, with denormals read as zero.
constexpr uint64_t kRunFloatControl = 0x1F80;
constexpr uint64_t kFlushControl = 0x8000 | 0x0040;

FloatModeScope::Registers FloatModeScope::read() {
  return {.control = __builtin_ia32_stmxcsr()};
}

void FloatModeScope::write(Registers registers) {
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(registers.control));
}

#elif defined(__aarch64__)

/// FPCR.
constexpr uint64_t kRunFloatControl = 0;
constexpr uint64_t kFlushControl = uint64_t{1} << 24;

FloatModeScope::Registers FloatModeScope::read() {
  Registers registers;
  asm volatile("mrs %0, fpcr" : "=r"(registers.control));
  asm volatile("mrs %0, fpsr" : "=r"(registers.status));
  return registers;
}

void FloatModeScope::write(Registers registers) {
  asm volatile("msr fpcr, %0" : : "r"(registers.control) : "memory");
  asm volatile("msr fpsr, %0" : : "r"(registers.status) : "memory");
}

#else

/// Standard C++ has no way to flush denormals.
constexpr uint64_t kRunFloatControl = FE_TONEAREST;
constexpr uint64_t kFlushControl = 0;

FloatModeScope::Registers FloatModeScope::read() {
  return {.control = static_cast<uint64_t>(std::fegetround()),
          .status = static_cast<uint64_t>(std::fetestexcept(FE_ALL_EXCEPT))};
}

void FloatModeScope::write(Registers registers) {
  std::fesetround(static_cast<int>(registers.control));
  std::feclearexcept(FE_ALL_EXCEPT & ~static_cast<int>(registers.status));
}

#endif

FloatModeScope::FloatModeScope(Denormals denormals) : saved_(read()) {
  write({.control = kRunFloatControl | (denormals == Denormals::kFlush ? kFlushControl : 0),
         .status = saved_.status});
}

FloatModeScope::~FloatModeScope() {
  write(saved_);
}

}  // namespace linnet
