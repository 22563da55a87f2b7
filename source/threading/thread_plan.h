/// Turns a runtime's options into threads, and places them on the machine's cores.
#pragma once

#include <linnet/runtime.h>

#include <vector>

#include "base/tier.h"
#include "system/topology.h"

namespace linnet {

inline constexpr int kMaxThreads = 1024;

struct ThreadPlace {
  /// Its whole core group, so that the system can still move it away from other work.
  std::vector<int> cpus;

  /// Its part of a loop that is bound by arithmetic, beside 1 for the fastest thread.
  double weight = 1;
};

struct ThreadPlan {
  /// The first is the thread that calls `run`.
  std::vector<ThreadPlace> threads;

  /// Whether that thread is moved to its place too. It is the host's, so only on request.
  bool bindsCaller = false;

  bool staysAwake = false;

  /// A loop with less arithmetic than this for each element moved is bound by memory.
  double computeBoundIntensity = 0;
};

/// Refuses a bad thread count, power mode or CPU id.
ThreadPlan planThreads(const RuntimeOptions& options, const Topology& topology, Tier tier);

}  // namespace linnet
