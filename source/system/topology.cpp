#include "system/topology.h"

#include <algorithm>
#include <map>
#include <utility>

namespace linnet {
namespace {

/// Cores this close to a group's fastest belong to it. The favoured cores of Intel and AMD parts
/// are up to about 6% faster than the rest; an Arm prime core is 12% or more above its big cores.
constexpr double kSameGroupSpeed = 0.9;

/// Whether every core states this measure, and they are not all alike.
bool tellsApart(const std::vector<PhysicalCore>& cores, int64_t PhysicalCore::*measure) {
  bool differs = false;
  for (const PhysicalCore& core : cores) {
    if (core.*measure <= 0) {
      return false;
    }
    differs = differs || core.*measure != cores.front().*measure;
  }
  return differs;
}

}  // namespace

std::vector<CoreGroup> groupCores(const std::vector<PhysicalCore>& cores) {
  // Capacity comes first, as it also counts the work done in a cycle.
  const bool byCapacity = tellsApart(cores, &PhysicalCore::capacity);
  const bool byFrequency = tellsApart(cores, &PhysicalCore::frequencyKhz);
  const auto speedOf = [&](const PhysicalCore& core) {
    if (byCapacity) {
      return static_cast<double>(core.capacity);
    }
    return byFrequency ? static_cast<double>(core.frequencyKhz) : 1.0;
  };
  std::multimap<std::pair<CoreKind, double>, const PhysicalCore*> fastestFirst;
  for (const PhysicalCore& core : cores) {
    fastestFirst.emplace(std::pair(core.kind, -speedOf(core)), &core);
  }
  std::vector<CoreGroup> groups;
  const PhysicalCore* leader = nullptr;
  for (const auto& [rank, core] : fastestFirst) {
    if (leader == nullptr || core->kind != leader->kind ||
        speedOf(*core) < kSameGroupSpeed * speedOf(*leader)) {
      leader = core;
      groups.emplace_back();
    }
    CoreGroup& group = groups.back();
    group.cores.push_back(core->cpus);
    group.maxFrequencyKhz = std::max(group.maxFrequencyKhz, static_cast<int>(core->frequencyKhz));
  }
  return groups;
}

std::vector<int> CoreGroup::cpus() const {
  std::vector<int> all;
  for (const std::vector<int>& core : cores) {
    all.insert(all.end(), core.begin(), core.end());
  }
  std::sort(all.begin(), all.end());
  return all;
}

std::vector<int> Topology::cpus() const {
  CoreGroup all;
  for (const CoreGroup& group : groups) {
    all.cores.push_back(group.cpus());
  }
  return all.cpus();
}

}  // namespace linnet
