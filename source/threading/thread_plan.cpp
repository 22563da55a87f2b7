#include "threading/thread_plan.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/failure.h"
#include "system/cpu_features.h"

namespace linnet {
namespace {

/// Such as "0-3, 8".
std::string describeCpus(const std::vector<int>& cpus) {
  std::string text;
  for (size_t first = 0; first < cpus.size();) {
    size_t last = first;
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) {
      ++last;
    }
    text += concat(first == 0 ? "" : ", ", cpus[first]);
    text += last == first ? "" : concat("-", cpus[last]);
    first = last + 1;
  }
  return text;
}

void checkThreadOptions(const RuntimeOptions& options, const Topology& topology) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorCode::kBadOption, "the thread count is ", options.threads, "; expected 1 to ",
         kMaxThreads, ", or 0 for the default");
  }
  if (options.power < PowerMode::kLow || options.power > PowerMode::kHigh) {
    fail(ErrorCode::kBadOption, "there is no power mode ", static_cast<int>(options.power));
  }
  const std::vector<int> allowed = topology.cpus();
  for (const int cpu : options.cpus) {
    if (!std::binary_search(allowed.begin(), allowed.end(), cpu)) {
      fail(ErrorCode::kBadOption, "CPU ", cpu,
           " is not one that this process may use: ", describeCpus(allowed));
    }
    if (std::count(options.cpus.begin(), options.cpus.end(), cpu) > 1) {
      fail(ErrorCode::kBadOption, "CPU ", cpu, " is listed twice");
    }
  }
}

/// The groups that threads may go to, in the order that they fill.
std::vector<CoreGroup> candidateGroups(const RuntimeOptions& options, const Topology& topology) {
  std::vector<CoreGroup> groups = topology.groups;
  if (!options.cpus.empty()) {
    for (CoreGroup& group : groups) {
      for (std::vector<int>& core : group.cores) {
        std::erase_if(core, [&](int cpu) {
          return std::find(options.cpus.begin(), options.cpus.end(), cpu) == options.cpus.end();
        });
      }
      std::erase(group.cores, std::vector<int>());
    }
    std::erase_if(groups, [](const CoreGroup& group) { return group.cores.empty(); });
  }
  if (options.power == PowerMode::kLow) {
    std::reverse(groups.begin(), groups.end());
  }
  return groups;
}

size_t defaultThreadCount(const RuntimeOptions& options, const std::vector<CoreGroup>& groups,
                          std::optional<double> quota) {
  size_t count = options.cpus.size();
  if (count == 0) {
    size_t usedGroups = groups.size();
    if (options.power == PowerMode::kLow) {
      usedGroups = 1;
    } else if (options.power == PowerMode::kHigh && usedGroups > 1) {
      --usedGroups;
    }
    for (size_t group = 0; group < usedGroups; ++group) {
      count += groups[group].cores.size();
    }
  }
  // Rounded down, as a thread that is throttled in the middle of a loop holds up the others.
  const double most = std::clamp<double>(quota.value_or(kMaxThreads), 1, kMaxThreads);
  return std::min(count, static_cast<size_t>(most));
}

/// The group of each CPU, in the order that threads take them: every core before any SMT sibling.
std::vector<size_t> fillingOrder(const std::vector<CoreGroup>& groups) {
  std::vector<size_t> order;
  for (const bool siblings : {false, true}) {
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const std::vector<int>& core : groups[group].cores) {
        order.insert(order.end(), siblings ? core.size() - 1 : 1, group);
      }
    }
  }
  return order;
}

/// Faster arithmetic needs more of it for each element before the cores' speed matters.
double computeBoundIntensityOf(Tier tier) {
  if (tier.has(CpuFeature::kNeonI8mm)) {
    return 28;
  }
  return tier.hasDotProduct() ? 14 : 7;
}

}  // namespace

ThreadPlan planThreads(const RuntimeOptions& options, const Topology& topology, Tier tier) {
  checkThreadOptions(options, topology);
  const std::vector<CoreGroup> groups = candidateGroups(options, topology);
  const std::vector<size_t> order = fillingOrder(groups);
  const size_t count =
      options.threads > 0 ? options.threads : defaultThreadCount(options, groups, topology.quota);
  const bool weighted =
      options.power != PowerMode::kLow && options.decreaseRate >= 1 && options.decreaseRate <= 99;
  const double rate = weighted ? options.decreaseRate / 100.0 : 1.0;

  ThreadPlan plan;
  for (size_t thread = 0; thread < count; ++thread) {
    const size_t group = order[thread % order.size()];
    plan.threads.push_back({groups[group].cpus(), std::pow(rate, static_cast<double>(group))});
  }
  plan.bindsCaller =
      !options.cpus.empty() || (options.power != PowerMode::kNormal && groups.size() > 1);
  plan.staysAwake = options.power == PowerMode::kHigh;
  plan.computeBoundIntensity = computeBoundIntensityOf(tier);
  return plan;
}

}  // namespace linnet
