/// What a Runtime and a SharedArena refer to.
#pragma once

#include <linnet/runtime.h>

#include <memory>

#include "backend/cpu/cpu_runtime.h"

namespace linnet {

struct Runtime::State {
  cpu::CpuRuntime cpu;
};

struct SharedArena::State {
  std::shared_ptr<Arena> arena;
};

}  // namespace linnet
