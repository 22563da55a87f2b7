#include <gtest/gtest.h>

#include "support/temporary_folder.h"
#include "system/linux/sysfs.h"
#include "threading/thread_plan.h"

namespace linnet {
namespace {

/// The parameter is the version of control groups.
class CpuQuotaTest : public testing::TestWithParam<int> {
 protected:
  void join(const std::string& group, const std::string& mountedGroup = "/",
            const std::string& folder = "/groups") {
    const bool second = GetParam() == 2;
    root.write("proc/self/cgroup", second ? "0::" + group + "\n"
                                          : "5:cpuset:/other\n3:cpu,cpuacct:" + group + "\n0::/\n");
    root.write("proc/self/mountinfo",
               "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 " + mountedGroup + " " + folder +
                   " rw shared:4 - " +
                   (second ? "cgroup2 cgroup2 rw\n" : "cgroup cgroup rw,cpu,cpuacct\n"));
  }

  /// An empty quota is no limit.
  void limit(const std::string& folder, const std::string& quota) {
    if (GetParam() == 2) {
      root.write(folder + "/cpu.max", (quota.empty() ? "max" : quota) + " 100000\n");
    } else {
      root.write(folder + "/cpu.cfs_quota_us", (quota.empty() ? "-1" : quota) + "\n");
      root.write(folder + "/cpu.cfs_period_us", "100000\n");
    }
  }

  size_t defaultThreads() const {
    const Topology topology = readTopology(root.path(), {0, 1, 2, 4, 6, 7});
    return planThreads({}, topology, Tier()).threads.size();
  }

  test::TemporaryFolder root;
};

TEST_P(CpuQuotaTest, BoundsTheDefaultThreads) {
  join("/pod/job");
  for (const auto& [quota, threads] : std::vector<std::pair<std::string, size_t>>{
           {"200000", 2}, {"50000", 1}, {"350000", 3}, {"6400000", 6}, {"", 6}, {"junk", 6}}) {
    limit("groups/pod/job", quota);
    EXPECT_EQ(defaultThreads(), threads) << quota;
  }
}

TEST_P(CpuQuotaTest, TakesTheTightestOfNestedGroups) {
  join("/pod/job/task");
  limit("groups", "");
  limit("groups/pod", "250000");
  limit("groups/pod/job", "400000");
  limit("groups/pod/job/task", "");
  limit("groups/other", "10000");
  EXPECT_EQ(readCpuQuota(root.path()), 2.5);
}

TEST_P(CpuQuotaTest, FollowsAContainerThatMountsItsOwnGroup) {
  join("/docker/abc/job", "/docker/abc");
  limit("groups", "300000");
  EXPECT_EQ(readCpuQuota(root.path()), 3);
  limit("groups/job", "100000");
  EXPECT_EQ(readCpuQuota(root.path()), 1);
}

TEST_P(CpuQuotaTest, DecodesTheEscapesInMountedPaths) {
  join(R"(/machine\x2d1 a.scope/job)", R"(/machine\134x2d1\040a.scope)",
       R"(/my\040\011groups\134040)");
  limit("my \tgroups\\040/job", "200000");
  EXPECT_EQ(readCpuQuota(root.path()), 2);
}

TEST_P(CpuQuotaTest, IsNotBelowAGroupWhoseNameOnlyBeginsAlike) {
  join("/docker/abcjob", "/docker/abc");
  limit("groups/job", "100000");
  EXPECT_EQ(readCpuQuota(root.path()), std::nullopt);
}

TEST_P(CpuQuotaTest, LooksInTheUsualPlaceWithoutProc) {
  EXPECT_EQ(readCpuQuota(root.path()), std::nullopt);
  limit(GetParam() == 2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu", "200000");
  EXPECT_EQ(readCpuQuota(root.path()), 2);
}

INSTANTIATE_TEST_SUITE_P(Versions, CpuQuotaTest, testing::Values(1, 2));

}  // namespace
}  // namespace linnet
