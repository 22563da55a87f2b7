#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/ops/movement/strided_copy.h"

namespace linnet::cpu {

/// Plans a node whose output is a region of its first input: a view if that is one run, or a copy.
Task planRegion(Context& context, const CopyRegion& region);

/// A copy that fills `count` elements from one.
StridedCopy planFill(const Context& context, DataType type, int64_t count);

/// Gives output 0 the elements of input 0, for an operator that then changes some of them. That
/// costs nothing when the planner lets the two share their memory.
class StartingCopy {
 public:
  explicit StartingCopy(Context& context);
  void run(const RunContext& context) const;

 private:
  StridedCopy copy_;
};

}  // namespace linnet::cpu
