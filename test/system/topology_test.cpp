#include "system/topology.h"

#include <gmock/gmock.h>

#include <numeric>

#include "base/text.h"
#include "support/temporary_folder.h"
#include "system/linux/sysfs.h"
#include "system/threads.h"

namespace linnet {
namespace {

using CpuLists = std::vector<std::vector<int>>;
using testing::ElementsAre;

class TopologyTest : public testing::Test {
 protected:
  void describe(int cpu, const std::string& file, const std::string& value) {
    root.write(concat("sys/devices/system/cpu/cpu", cpu, "/", file), value + "\n");
  }

  /// A capacity or a frequency of 0 leaves its file out.
  void addCores(int count, int capacity, int frequencyKhz, int threadsPerCore = 1) {
    for (int core = 0; core < count; ++core) {
      const std::string siblings = concat(cpuCount, "-", cpuCount + threadsPerCore - 1);
      for (int thread = 0; thread < threadsPerCore; ++thread, ++cpuCount) {
        describe(cpuCount, "topology/thread_siblings_list", siblings);
        if (capacity > 0) {
          describe(cpuCount, "cpu_capacity", concat(capacity));
        }
        if (frequencyKhz > 0) {
          describe(cpuCount, "cpufreq/cpuinfo_max_freq", concat(frequencyKhz));
        }
      }
    }
  }

  void addCache(int index, int level, const char* type, const char* size, const char* sharers) {
    const std::string folder = concat("cache/index", index);
    describe(0, folder + "/level", concat(level));
    describe(0, folder + "/type", type);
    describe(0, folder + "/size", size);
    describe(0, folder + "/shared_cpu_list", sharers);
  }

  Topology read() const {
    std::vector<int> all(cpuCount);
    std::iota(all.begin(), all.end(), 0);
    return readTopology(root.path(), all);
  }

  static CpuLists groupsOf(const Topology& topology) {
    CpuLists groups;
    for (const CoreGroup& group : topology.groups) {
      groups.push_back(group.cpus());
    }
    return groups;
  }

  test::TemporaryFolder root;
  int cpuCount = 0;
};

TEST_F(TopologyTest, FindsPrimeBigAndLittleCores) {
  addCores(4, 325, 1804800);
  addCores(3, 828, 2419200);
  addCores(1, 1024, 2841600);
  EXPECT_EQ(groupsOf(read()), (CpuLists{{7}, {4, 5, 6}, {0, 1, 2, 3}}));
  EXPECT_EQ(read().groups[1].maxFrequencyKhz, 2419200);
}

TEST_F(TopologyTest, GoesByFrequencyWithoutCapacities) {
  addCores(6, 0, 1800000);
  addCores(2, 0, 2200000);
  EXPECT_EQ(groupsOf(read()), (CpuLists{{6, 7}, {0, 1, 2, 3, 4, 5}}));
}

TEST_F(TopologyTest, PrefersCapacityToFrequency) {
  addCores(4, 446, 2000000);
  addCores(4, 1024, 1900000);
  EXPECT_EQ(groupsOf(read()), (CpuLists{{4, 5, 6, 7}, {0, 1, 2, 3}}));
}

TEST_F(TopologyTest, KeepsFavouredPerformanceCoresWithTheRest) {
  addCores(6, 1024, 5500000, 2);
  addCores(2, 1024, 5800000, 2);
  addCores(16, 1024, 4300000);
  const Topology topology = read();
  ASSERT_EQ(topology.groups.size(), 2);
  EXPECT_EQ(topology.groups[0].cores.size(), 8);
  EXPECT_EQ(topology.groups[0].cpus(), parseCpuList("0-15"));
  EXPECT_EQ(topology.groups[0].maxFrequencyKhz, 5800000);
  EXPECT_EQ(topology.groups[1].cpus(), parseCpuList("16-31"));
}

TEST_F(TopologyTest, FindsEfficientCoresWithoutFrequencies) {
  addCores(8, 0, 0, 2);
  addCores(16, 0, 0);
  root.write("sys/devices/cpu_atom/cpus", "16-31\n");
  EXPECT_EQ(groupsOf(read()), (CpuLists{parseCpuList("0-15"), parseCpuList("16-31")}));
}

TEST_F(TopologyTest, PutsLowPowerCoresAfterEfficientOnes) {
  addCores(6, 0, 5400000);
  addCores(8, 0, 4500000);
  addCores(2, 0, 2500000);
  root.write("sys/devices/cpu_core/cpus", "0-5\n");
  root.write("sys/devices/cpu_atom/cpus", "6-13\n");
  root.write("sys/devices/cpu_lowpower/cpus", "14-15\n");
  const CpuLists expected{parseCpuList("0-5"), parseCpuList("6-13"), {14, 15}};
  EXPECT_EQ(groupsOf(read()), expected);
  describe(0, "cpufreq/cpuinfo_max_freq", "");
  EXPECT_EQ(groupsOf(read()), expected);
}

TEST_F(TopologyTest, UniformCoresAreOneGroup) {
  addCores(2, 1024, 3000000, 2);
  ASSERT_EQ(read().groups.size(), 1);
  EXPECT_EQ(read().groups[0].cores, (CpuLists{{0, 1}, {2, 3}}));
}

TEST_F(TopologyTest, IgnoresAMeasureThatSomeCoresLack) {
  addCores(2, 0, 3000000);
  addCores(1, 0, 0);
  EXPECT_EQ(groupsOf(read()), (CpuLists{{0, 1, 2}}));
}

TEST_F(TopologyTest, StaysWithinTheAllowedCpus) {
  addCores(4, 400, 0, 2);
  addCores(2, 1024, 0);
  const Topology topology = readTopology(root.path(), {1, 4, 5, 9});
  EXPECT_EQ(groupsOf(topology), (CpuLists{{9}, {1, 4, 5}}));
  EXPECT_EQ(topology.groups[1].cores, (CpuLists{{1}, {4, 5}}));
}

TEST_F(TopologyTest, WorksWithoutSysfs) {
  const Topology topology = readTopology(root.path(), {2, 5, 11});
  ASSERT_EQ(topology.groups.size(), 1);
  EXPECT_EQ(topology.groups[0].cores, (CpuLists{{2}, {5}, {11}}));
  EXPECT_EQ(topology.quota, std::nullopt);
  EXPECT_EQ(topology.level2CacheBytes, 0);
}

TEST_F(TopologyTest, DividesASharedCacheAmongCoresButNotSiblings) {
  addCores(4, 0, 0, 2);
  addCache(0, 1, "Instruction", "64K", "0-1");
  addCache(1, 1, "Data", "48K", "0-1");
  addCache(2, 2, "Unified", "2M", "0-7");
  EXPECT_EQ(read().level1CacheBytes, 48 << 10);
  EXPECT_EQ(read().level2CacheBytes, 512 << 10);
}

TEST(SystemTopologyTest, CoversTheAffinityMask) {
  EXPECT_EQ(systemTopology().cpus(), allowedCpus());
}

TEST(CpuListTest, ReadsRangesAndSkipsNonsense) {
  EXPECT_THAT(parseCpuList("0-2,8,10-11"), ElementsAre(0, 1, 2, 8, 10, 11));
  EXPECT_THAT(parseCpuList(",x,-4,9-3,99999999999"), ElementsAre());
  EXPECT_EQ(parseCpuList("0-99999999999").size(), kMaxCpus);
}

}  // namespace
}  // namespace linnet
