#include "system/linux/sysfs.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/text.h"
#include "system/threads.h"

namespace linnet {
namespace {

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

Topology readTopology(const std::string& root, const std::vector<int>& allowed) {
  Topology topology{.groups = groupCores(readCores(root, allowed)), .quota = readCpuQuota(root)};
  const std::string fastest = cpuFolder(root, topology.groups.front().cores.front().front());
  topology.level1CacheBytes = readCacheBytes(fastest, 1);
  topology.level2CacheBytes = readCacheBytes(fastest, 2);
  return topology;
}

int64_t leadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<std::string_view> splitFields(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    fields.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return fields;
}

std::vector<int> parseCpuList(std::string_view text) {
  std::vector<int> cpus;
  for (const std::string_view range : splitFields(text, ',')) {
    if (range.empty() || range.front() < '0' || range.front() > '9') {
      continue;
    }
    const std::vector<std::string_view> ends = splitFields(range, '-');
    const int64_t last = std::min<int64_t>(leadingNumber(ends.back()), kMaxCpus - 1);
    for (int64_t cpu = leadingNumber(ends.front()); cpu <= last; ++cpu) {
      cpus.push_back(static_cast<int>(cpu));
    }
  }
  return cpus;
}

}  // namespace linnet
