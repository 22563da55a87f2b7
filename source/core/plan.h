#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/aligned_bytes.h"
#include "core/execution.h"
#include "memory/packed_weights.h"

namespace linnet {

/// One segment at one set of shapes: all that a run needs but the addresses of its memory.
struct Plan {
  struct Step {
    Task task;

    /// Its inputs, outputs, shared scratch and workers' scratch follow one another in `addresses`
    /// and `operands`.
    int firstOperand = 0;
    int inputCount = 0;
    int outputCount = 0;

    int node = 0;
    int64_t workerStride = 0;
  };

  /// What only observers need, apart so that steps lie close together.
  struct StepNotes {
    bool reported = true;  ///< False for the copy of a value that resize computed.
    std::string algorithm{};
    double flops = 0;
  };

  /// An address that moves with one of the bases.
  struct Relocation {
    int operand = 0;
    int base = 0;
    int64_t offset = 0;
  };

  /// The bases are the two arenas, then the segment's entries, then its exits.
  static constexpr int kArenaBase = 0;
  static constexpr int kDeviceArenaBase = 1;
  static constexpr int kFirstEntryBase = 2;

  struct Exit {
    Dims dims;
    int64_t bytes = 0;

    /// An input of the graph in whose memory the steps could as well compute this exit.
    ValueId mayOverwrite = kNoValue;
  };

  std::vector<int64_t> key;
  int64_t lastRun = 0;  ///< As its cache counts them.

  std::vector<Step> steps;
  std::vector<StepNotes> notes;
  std::vector<Operand> operands;
  std::vector<void*> addresses;
  std::vector<Relocation> relocations;

  /// The bases that `addresses` were last worked out for.
  std::vector<std::byte*> bases;

  std::vector<Exit> exits;

  /// The values computed at resize that steps read.
  std::vector<AlignedBytes> knownValues;
  int64_t knownBytes = 0;

  /// Those that its steps read, and those that went into its known values.
  std::vector<PackedWeightsPtr> weights;

  int64_t constantBytes = 0;
  int64_t arenaBytes = 0;
  int64_t peakLiveBytes = 0;
  int64_t deviceArenaBytes = 0;

  /// Roughly how much memory the plan itself takes.
  int64_t estimateOwnBytes() const;
};

/// The plans of one segment, the one used last first.
class PlanCache {
 public:
  /// Null if there is none. It allocates nothing.
  Plan* find(const std::vector<int64_t>& key);

  Plan& insert(std::unique_ptr<Plan> plan);

  size_t size() const { return plans_.size(); }

  /// Drops the plan longest unused.
  void dropOldest() { drop(std::prev(plans_.end())); }

  /// Drops a plan to make room for another. That is the oldest, unless the run in progress has used
  /// them all: it is then going through more shapes than fit, and the next run will start on the
  /// oldest. So those stay, and only the `recent` newest places turn over.
  void dropForNew(size_t recent);

  void beginRun() {
    current = nullptr;
    ++run_;
  }

  /// The plan that the run in progress, or else the last run, has used last. It is the first.
  const Plan* current = nullptr;

 private:
  using Plans = std::list<std::unique_ptr<Plan>>;

  void drop(Plans::iterator plan);

  Plans plans_;
  int64_t run_ = 0;
  std::unordered_map<std::string_view, Plans::iterator> byKey_;  ///< A loop's body keeps hundreds.
};

}  // namespace linnet
