#pragma once

#include <linnet/runtime.h>
#include <linnet/session_options.h>

#include <memory>
#include <string>

#include "backend/cpu/cpu_context.h"
#include "base/tier.h"
#include "memory/arena.h"
#include "memory/weight_set.h"
#include "system/topology.h"
#include "threading/thread_pool.h"

namespace linnet::cpu {

/// The threads and memory that CPU sessions share. It is thread-safe, and what it makes may outlive
/// it.
class CpuRuntime {
 public:
  /// Refuses bad options, and a bad LINNET_ISA.
  explicit CpuRuntime(const RuntimeOptions& options, Topology topology = systemTopology());

  const kernels::Kernels& kernels() const;
  Settings settings(MemoryMode memory, Precision precision, bool rearrangesSums) const;

  /// Each session has one of each, and opens a RunScope on its workers around a resize or a run.
  std::unique_ptr<PoolWorkers> makeWorkers() const;
  WeightSet makeWeightSet() const;

  /// Backed by a file if there is an activation folder.
  std::shared_ptr<Arena> makeArena() const;

  /// Separate storage, always on the heap.
  Buffer makeBuffer() const;

  /// As in the public Runtime.
  int threads() const;
  MemoryUse memoryUse() const;
  void releaseMemory();
  void reset(const RuntimeOptions& options);

 private:
  Tier tier_;
  Topology topology_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<WeightStore> weights_;
  std::string activationFolder_;
  std::shared_ptr<MemoryMeter> activations_;
};

}  // namespace linnet::cpu
