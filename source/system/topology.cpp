#include "system/topology.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "system/affinity.h"
#include "system/cpu_quota.h"
#include "system/system_files.h"

namespace linnet {
namespace {

/// Cores this close to a group's fastest belong to it. The favoured cores of Intel and AMD parts
/// are up to about 6% faster than the rest; an Arm prime core is 12% or more above its big cores.
constexpr double kSameGroupSpeed = 0.9;

/// The kinds of core in Intel's hybrid parts, fastest first. All other cores count as the first.
enum class CoreKind { kPerformance, kEfficient, kLowPower };

struct PhysicalCore {
  std::vector<int> cpus;
  CoreKind kind = CoreKind::kPerformance;
  int64_t capacity = 0;
  int64_t frequencyKhz = 0;
};

std::string cpuFolder(const std::string& root, int cpu) {
  return concat(root, "/sys/devices/system/cpu/cpu", cpu);
}

std::vector<int> smtSiblings(const std::string& folder) {
  return parseCpuList(readSystemFile(folder + "/topology/thread_siblings_list"));
}

std::vector<PhysicalCore> readCores(const std::string& root, const std::vector<int>& allowed) {
  const auto cpusOf = [&](const char* device) {
    return maskOf(parseCpuList(readSystemFile(concat(root, "/sys/devices/", device, "/cpus"))));
  };
  const CpuMask efficient = cpusOf("cpu_atom");
  const CpuMask lowPower = cpusOf("cpu_lowpower");
  const auto kindOf = [&](int cpu) {
    if (lowPower[cpu]) {
      return CoreKind::kLowPower;
    }
    return efficient[cpu] ? CoreKind::kEfficient : CoreKind::kPerformance;
  };
  std::vector<PhysicalCore> cores;
  std::map<int, size_t> coreOfSibling;
  for (const int cpu : allowed) {
    if (const auto known = coreOfSibling.find(cpu); known != coreOfSibling.end()) {
      cores[known->second].cpus.push_back(cpu);
      continue;
    }
    const std::string folder = cpuFolder(root, cpu);
    for (const int sibling : smtSiblings(folder)) {
      coreOfSibling[sibling] = cores.size();
    }
    cores.push_back(
        {.cpus = {cpu},
         .kind = kindOf(cpu),
         .capacity = leadingNumber(readSystemFile(folder + "/cpu_capacity")),
         .frequencyKhz = leadingNumber(readSystemFile(folder + "/cpufreq/cpuinfo_max_freq"))});
  }
  return cores;
}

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

/// One core's share of its data cache at a level, or 0.
int64_t readCacheBytes(const std::string& cpu, int level) {
  for (int index = 0;; ++index) {
    const std::string cache = concat(cpu, "/cache/index", index);
    const int64_t found = leadingNumber(readSystemFile(cache + "/level"));
    if (found == 0) {
      return 0;
    }
    if (found == level && readSystemFile(cache + "/type") != "Instruction") {
      const std::string size = readSystemFile(cache + "/size");
      const int64_t unit = size.ends_with('M') ? 1 << 20 : 1 << 10;
      const size_t cpus = parseCpuList(readSystemFile(cache + "/shared_cpu_list")).size();
      const size_t cores = cpus / std::max<size_t>(smtSiblings(cpu).size(), 1);
      return leadingNumber(size) * unit / std::max<int64_t>(static_cast<int64_t>(cores), 1);
    }
  }
}

}  // namespace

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

Topology readTopology(const std::string& root, const std::vector<int>& allowed) {
  Topology topology{.groups = groupCores(readCores(root, allowed)), .quota = readCpuQuota(root)};
  const std::string fastest = cpuFolder(root, topology.groups.front().cores.front().front());
  topology.level1CacheBytes = readCacheBytes(fastest, 1);
  topology.level2CacheBytes = readCacheBytes(fastest, 2);
  return topology;
}

Topology systemTopology() {
  return readTopology("", allowedCpus());
}

}  // namespace linnet
