#pragma once

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/ops/movement/strided_copy.h"

namespace linnet::cpu {

/// Plans a node whose output is a region of its first input: a view if that is one run, or a copy.
Task planRegion(Context& context, const CopyRegion& region);

/// A copy that fills `count` elements from one.
StridedCopy planFill(const Context& context, DataType type, int64_t count);

}  // namespace linnet::cpu
