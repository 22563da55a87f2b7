/// The threads and memory that sessions run on. A session makes its own unless it is given one.
#pragma once

#include <linnet/export.h>
#include <linnet/status.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace linnet {

enum class PowerMode {
  kLow,     ///< The slowest cores.
  kNormal,  ///< The fastest cores first; workers sleep between runs.
  kHigh,    ///< The fastest cores; workers stay awake between runs.
};

/// Later releases add fields at the end, so set them by name.
struct RuntimeOptions {
  /// Counts the calling thread. 0 means the physical cores that the affinity mask and the cgroup
  /// quota allow.
  int threads = 0;

  PowerMode power = PowerMode::kNormal;

  /// Binds the threads to these CPUs. Ids that the process may not use are refused.
  std::vector<int> cpus{};

  /// The percentage of work that a core starts with, beside one of the next faster group. Outside
  /// 1 to 99, shares are equal.
  int decreaseRate = 50;

  /// Keeps packed weights in mapped files in this folder rather than on the heap.
  std::string weightFolder{};

  /// Lets those files outlast the process, so that the next start packs nothing. They are then
  /// read to the heap, unless `mapWeightCache` is set.
  bool cacheWeights = false;

  /// The size at which a file of packed weights is closed and another begun.
  std::size_t weightFileBytes = std::size_t{1} << 30;

  /// Backs arenas by temporary files in this folder.
  std::string activationFolder{};

  /// Uses cached weights in place, so that processes share their memory. Nothing may then write
  /// into a cache file or cut it while it is in use.
  bool mapWeightCache = false;
};

/// CPUs of one kind, such as an Arm cluster or Intel's P cores.
struct CoreGroupInfo {
  std::vector<int> cpus;
  int physicalCores = 0;
  int maxFrequencyKhz = 0;  ///< 0 if the system does not say.
};

struct CpuInfo {
  std::string isa;                    ///< The kernel tier in use, after the cap in LINNET_ISA.
  std::vector<std::string> tiers;     ///< Every tier that this CPU can run, lowest first.
  std::vector<CoreGroupInfo> groups;  ///< Fastest first, within the affinity mask.
  int defaultThreads = 1;
  bool hasDotProduct = false;  ///< 8-bit dot products: VNNI or Arm's sdot.
  bool hasInt8Matrix = false;  ///< Arm's i8mm.
  bool hasFloat16 = false;     ///< Arithmetic on half floats.
  bool hasBFloat16 = false;
};

/// In bytes, over all of a runtime's sessions.
struct MemoryUse {
  std::size_t weights = 0;      ///< Packed weights on the heap.
  std::size_t mapped = 0;       ///< Packed weights in files.
  std::size_t activations = 0;  ///< Arenas, inputs and outputs.
  std::size_t reclaimable = 0;  ///< Held but unused; releaseMemory returns it.
};

/// Fails if LINNET_ISA names no tier.
LINNET_API Result<CpuInfo> cpuInfo() noexcept;

/// Measures one core's fp32 multiply-add rate on the tier in use. Takes some tens of milliseconds.
LINNET_API Result<double> measurePeakGflops() noexcept;

/// A thread-safe handle; copies refer to the same runtime. Any number of sessions, of any models,
/// can share one and run at the same time. A default-constructed handle refers to none.
class LINNET_API Runtime {
 public:
  Runtime() noexcept = default;
  static Result<Runtime> create(const RuntimeOptions& options = {}) noexcept;

  explicit operator bool() const noexcept { return state_ != nullptr; }

  int threads() const noexcept;
  MemoryUse memoryUse() const noexcept;

  /// Gives unused memory back to the system.
  void releaseMemory() noexcept;

  /// Changes the threads (`threads`, `power`, `cpus` and `decreaseRate`; the other fields are fixed
  /// at creation). Waits for runs in progress. On failure nothing changes.
  Status reset(const RuntimeOptions& options) noexcept;

 private:
  friend struct ApiAccess;
  struct State;
  std::shared_ptr<State> state_;
};

/// Memory for activations that several sessions use in turn, so that it is only as large as the
/// largest of them needs. Runs that meet wait for one another. Outputs do not live in it.
class LINNET_API SharedArena {
 public:
  SharedArena() noexcept = default;
  static Result<SharedArena> create(const Runtime& runtime) noexcept;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  std::size_t bytes() const noexcept;

 private:
  friend struct ApiAccess;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace linnet
