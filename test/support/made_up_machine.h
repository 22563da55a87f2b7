/// Machines other than the one that runs the tests.
#pragma once

#include <memory>
#include <vector>

#include "system/topology.h"
#include "threading/thread_pool.h"

namespace linnet::test {

/// Groups of this many cores, fastest first, with CPU ids counted from 0.
inline Topology madeUpTopology(const std::vector<int>& groupSizes) {
  Topology topology;
  int cpu = 0;
  for (const int size : groupSizes) {
    CoreGroup& group = topology.groups.emplace_back();
    for (int core = 0; core < size; ++core) {
      group.cores.push_back({cpu++});
    }
  }
  return topology;
}

inline ThreadPlan planOf(int threads, const Topology& topology = systemTopology()) {
  return planThreads({.threads = threads}, topology, Tier());
}

inline std::shared_ptr<ThreadPool> poolOf(int threads,
                                          const Topology& topology = systemTopology()) {
  return std::make_shared<ThreadPool>(planOf(threads, topology));
}

}  // namespace linnet::test
