#include <linnet/runtime.h>

#include <algorithm>
#include <chrono>

#include "api/access.h"
#include "api/runtime_state.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/boundary.h"
#include "base/failure.h"
#include "system/cpu_features.h"
#include "system/float_mode.h"
#include "system/topology.h"
#include "threading/thread_plan.h"

namespace linnet {
namespace {

cpu::CpuRuntime& cpuRuntimeBehind(const Runtime& runtime) {
  if (!runtime) {
    fail(ErrorCode::kBadOption, "the handle refers to no runtime; get one from Runtime::create");
  }
  return ApiAccess::state(runtime)->cpu;
}

}  // namespace

Result<CpuInfo> cpuInfo() noexcept {
  return guarded([] {
    const Tier tier = chosenTier();
    const Topology topology = systemTopology();
    CpuInfo info;
    info.isa = tier.name();
    for (const Tier supported : detectedTier().cappedTiers()) {
      info.tiers.emplace_back(supported.name());
    }
    for (const CoreGroup& group : topology.groups) {
      info.groups.push_back(
          {group.cpus(), static_cast<int>(group.cores.size()), group.maxFrequencyKhz});
    }
    info.defaultThreads = static_cast<int>(planThreads({}, topology, tier).threads.size());
    info.hasDotProduct = tier.hasDotProduct();
    info.hasInt8Matrix = tier.has(CpuFeature::kNeonI8mm);
    info.hasFloat16 = tier.has(CpuFeature::kNeonFp16);
    info.hasBFloat16 = tier.has(CpuFeature::kAvx512Bf16) || tier.has(CpuFeature::kNeonBf16);
    return info;
  });
}

Result<double> measurePeakGflops() noexcept {
  return guarded([] {
    // The best of many trials, each too short to be preempted often.
    using Clock = std::chrono::steady_clock;
    constexpr int64_t kIterationsPerTrial = 100'000;
    constexpr std::chrono::milliseconds kDuration{30};
    const auto peakLoop = kernels::kernelsFor(chosenTier()).peakLoop;
    const FloatModeScope floatMode;
    double best = 0;
    for (const auto deadline = Clock::now() + kDuration; Clock::now() < deadline;) {
      const auto start = Clock::now();
      const double flops = peakLoop(kIterationsPerTrial);
      const std::chrono::duration<double, std::nano> time = Clock::now() - start;
      best = std::max(best, flops / std::max(time.count(), 1.0));
    }
    return best;
  });
}

Result<Runtime> Runtime::create(const RuntimeOptions& options) noexcept {
  return guarded([&] {
    Runtime runtime;
    runtime.state_ = std::make_shared<State>(State{cpu::CpuRuntime(options)});
    return runtime;
  });
}

int Runtime::threads() const noexcept {
  return state_ ? state_->cpu.threads() : 0;
}

MemoryUse Runtime::memoryUse() const noexcept {
  return state_ ? state_->cpu.memoryUse() : MemoryUse{};
}

void Runtime::releaseMemory() noexcept {
  // What could not be released stays reclaimable.
  static_cast<void>(guarded([&] { cpuRuntimeBehind(*this).releaseMemory(); }));
}

Status Runtime::reset(const RuntimeOptions& options) noexcept {
  return guarded([&] { cpuRuntimeBehind(*this).reset(options); });
}

Result<SharedArena> SharedArena::create(const Runtime& runtime) noexcept {
  return guarded([&] {
    SharedArena arena;
    arena.state_ = std::make_shared<State>(State{cpuRuntimeBehind(runtime).makeArena()});
    return arena;
  });
}

std::size_t SharedArena::bytes() const noexcept {
  return state_ ? state_->arena->bytes() : 0;
}

}  // namespace linnet
