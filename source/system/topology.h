/// The CPUs that a process may use, as a plain value that tests can make up.
#pragma once

#include <cstdint>
#include <optional>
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

/// The kinds of core in Intel's hybrid parts, fastest first. All other cores count as the first.
enum class CoreKind { kPerformance, kEfficient, kLowPower };

/// A core as the system describes it. A measure that the system does not give is 0.
struct PhysicalCore {
  std::vector<int> cpus;
  CoreKind kind = CoreKind::kPerformance;
  int64_t capacity = 0;  ///< Its speed beside the other cores, in any unit.
  int64_t frequencyKhz = 0;
};

/// Gathers cores of one kind and about one speed into groups, fastest first.
std::vector<CoreGroup> groupCores(const std::vector<PhysicalCore>& cores);

/// This machine, within the calling thread's affinity mask.
Topology systemTopology();

}  // namespace linnet
