#pragma once

#include <linnet/session.h>

#include <cstdint>

#include "core/backend.h"

namespace linnet {

/// The bytes that a session's current plans need, packed weights aside.
struct MemoryNeed {
  int64_t constants = 0;  ///< Weights that are read in place.
  int64_t arena = 0;
  int64_t separate = 0;
  int64_t peakLive = 0;
};

/// Keeps a session within its memory limit.
class MemoryBudget {
 public:
  /// A limit of 0 is none.
  MemoryBudget(const HostBackend& host, uint64_t limit) : host_(host), limit_(limit) {}

  bool limited() const { return limit_ != 0; }

  /// Refuses a need that passes the limit, and says how large it is.
  void check(const MemoryNeed& wanted) const;

  /// Refuses a tensor with an axis that alone passes the limit. Planning comes before `check`, and
  /// may build a table for each position along an axis.
  void checkAxes(const Operand& tensor) const;

  MemoryPlan report(const MemoryNeed& wanted) const;

  /// Whether a buffer should give up what larger shapes left over, as the session would otherwise
  /// hold more than its limit.
  bool shouldShrink(int64_t heldBytes, int64_t neededBytes) const;

  /// The arena's need is the largest of the plans admitted since this was called.
  void forgetArena() {
    need.arena = 0;
    need.peakLive = 0;
  }

  MemoryNeed need;

  /// What separate storage holds beyond its need.
  int64_t spareBytes = 0;

 private:
  const HostBackend& host_;
  uint64_t limit_;
};

}  // namespace linnet
