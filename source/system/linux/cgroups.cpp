/// Finds the CPU quota of the control groups that this process is in.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "system/linux/sysfs.h"

namespace linnet {
namespace {

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

struct CgroupMount {
  bool version2 = false;
  std::string top;  ///< The group that is mounted: in a container, often not the root.
  std::string folder;
};

bool listsCpuController(std::string_view controllers) {
  const std::vector<std::string_view> names = splitFields(controllers, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

/// The kernel writes a space, a tab, a newline or a backslash in a path as a backslash and three
/// octal digits. Groups that systemd names often have a backslash.
std::string unescapedPath(std::string_view field) {
  constexpr size_t kEscapeLength = 4;
  std::string path;
  while (!field.empty()) {
    unsigned char code = 0;
    const bool isEscape =
        field.size() >= kEscapeLength && field.front() == '\\' &&
        std::from_chars(field.data() + 1, field.data() + kEscapeLength, code, 8).ptr ==
            field.data() + kEscapeLength;
    path += isEscape ? static_cast<char>(code) : field.front();
    field.remove_prefix(isEscape ? kEscapeLength : 1);
  }
  return path;
}

/// A line of mountinfo is "id parent device top folder options... - type source options".
std::vector<CgroupMount> cgroupMounts(const std::string& root) {
  std::vector<CgroupMount> mounts;
  const std::string table = readSystemFile(root + "/proc/self/mountinfo");
  for (const std::string_view line : splitFields(table, '\n')) {
    const std::vector<std::string_view> fields = splitFields(line, ' ');
    if (fields.size() < 10) {
      continue;
    }
    const std::string_view type = fields[fields.size() - 3];
    if (type == "cgroup2" || (type == "cgroup" && listsCpuController(fields.back()))) {
      mounts.push_back(
          {type == "cgroup2", unescapedPath(fields[3]), root + unescapedPath(fields[4])});
    }
  }
  if (mounts.empty()) {
    mounts.push_back({true, "/", root + "/sys/fs/cgroup"});
    mounts.push_back({false, "/", root + "/sys/fs/cgroup/cpu"});
  }
  return mounts;
}

/// The process's group, as a path below the mount. A line of `memberships` is
/// "id:controllers:path", with no controllers in version 2.
std::string_view groupBelow(const CgroupMount& mount, std::string_view memberships) {
  for (const std::string_view line : splitFields(memberships, '\n')) {
    const std::vector<std::string_view> fields = splitFields(line, ':');
    if (fields.size() < 3 ||
        !(mount.version2 ? fields[1].empty() : listsCpuController(fields[1]))) {
      continue;
    }
    const std::string_view path = line.substr(fields[0].size() + fields[1].size() + 2);
    if (mount.top == "/") {
      return path;
    }
    if (path.starts_with(mount.top + "/")) {
      return path.substr(mount.top.size());
    }
  }
  return {};
}

/// No limit is written "max" in version 2 and -1 in version 1.
double quotaOfGroup(const std::string& folder, bool version2) {
  const std::string limit = readSystemFile(folder + (version2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const int64_t time = leadingNumber(limit);
  const int64_t period = version2 ? leadingNumber(splitFields(limit, ' ').back())
                                  : leadingNumber(readSystemFile(folder + "/cpu.cfs_period_us"));
  return time > 0 && period > 0 ? static_cast<double>(time) / static_cast<double>(period)
                                : kNoQuota;
}

}  // namespace

std::optional<double> readCpuQuota(const std::string& root) {
  const std::string memberships = readSystemFile(root + "/proc/self/cgroup");
  double quota = kNoQuota;
  for (const CgroupMount& mount : cgroupMounts(root)) {
    std::string folder = mount.folder;
    for (const std::string_view name : splitFields(groupBelow(mount, memberships), '/')) {
      folder += concat("/", name);
      quota = std::min(quota, quotaOfGroup(folder, mount.version2));
    }
  }
  return std::isinf(quota) ? std::nullopt : std::optional(quota);
}

}  // namespace linnet
