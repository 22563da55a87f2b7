/// Copies of callers' tensors that change their type and layout.
#pragma once

#include <linnet/tensor.h>

#include <cstddef>
#include <span>

#include "base/dims.h"

namespace linnet {

/// Refuses, as bad input, a number that names no type, and an invalid shape.
void checkTypeAndShape(DataType type, const Shape& shape);

/// Also refuses too little memory.
void checkView(const TensorView& view);

bool overlap(std::span<const std::byte> first, std::span<const std::byte> second);

inline std::span<const std::byte> bytesOf(const TensorView& view) {
  return {static_cast<const std::byte*>(view.data()), view.byteSize()};
}

/// The shape that a change of layout gives.
Dims rearranged(const Shape& shape, LayoutChange change);

/// Refuses a source with a value that an integer or bool `type` cannot hold exactly.
void checkRepresentable(const TensorView& source, DataType type);

/// The source has passed the checks above, and does not overlap the target.
void convert(const TensorView& source, DataType type, void* target, LayoutChange change);

}  // namespace linnet
