#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "backend/cpu/cpu_context.h"

namespace linnet::cpu {

/// A dense tensor seen as [outer, size, inner] around one axis.
struct AxisRuns {
  /// Without an axis, the tensor is one flat list.
  AxisRuns(const Operand& operand, std::optional<int64_t> axis);

  int64_t outer;
  int64_t size;
  int64_t inner;
  int64_t runBytes;  ///< Of `inner` elements.
};

/// For each outer position, packs the runs that start at these byte offsets from it.
void gatherAlongAxis(const kernels::Kernels& kernels, Workers& workers, const AxisRuns& runs,
                     const std::byte* source, std::span<const int64_t> offsets, std::byte* target);

}  // namespace linnet::cpu
