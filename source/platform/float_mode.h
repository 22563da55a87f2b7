#pragma once

#include <cstdint>

namespace linnet {

/// While it lives, this thread flushes denormals to zero, rounds to nearest and traps nothing, so
/// that every thread computes the same bits at full speed. It restores modes and exception flags.
class FloatModeScope {
 public:
  FloatModeScope();
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope();

 private:
  struct Registers {
    uint64_t control = 0;
    uint64_t status = 0;
  };

  static Registers read();
  static void write(Registers registers);

  Registers saved_;
};

}  // namespace linnet
