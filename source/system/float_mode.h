#pragma once

#include <cstdint>

namespace linnet {

enum class Denormals : uint8_t { kKeep, kFlush };

/// While it lives, this thread rounds to nearest, traps nothing and treats denormals as it is told,
/// so that every thread computes the same bits. It restores modes and exception flags.
class FloatModeScope {
 public:
  explicit FloatModeScope(Denormals denormals = Denormals::kKeep);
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
