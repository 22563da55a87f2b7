/// The CPUs that a process may use, as a plain value that tests can make up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace linnet {

/// CPUs of one kind, such as an Arm cluster or Intel's P cores.
struct CoreGroup {
  /// Each physical core's CPU ids: several with SMT.
  std::vector<std::vector<int>> cores;
  int maxFrequencyKhz = 0;

  /// Ascending.
  std::vector<int> cpus() const;
};

struct Topology {
  /// Fastest first. Neither the list nor any group is empty.
  std::vector<CoreGroup> groups;

  /// How many CPUs' worth of time the control groups allow.
  std::optional<double> quota{};

  /// The data caches of one core of the fastest group, or 0 if the system does not say. Level 2 is
  /// that core's share.
  int64_t level1CacheBytes = 0;
  int64_t level2CacheBytes = 0;

  /// Ascending.
  std::vector<int> cpus() const;
};

/// Describes the `allowed` CPUs from the sys and proc folders under `root`. Where files are
/// missing, each CPU is a core and all are alike.
Topology readTopology(const std::string& root, const std::vector<int>& allowed);

/// This machine, within the calling thread's affinity mask.
Topology systemTopology();

}  // namespace linnet
