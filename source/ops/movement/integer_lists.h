/// The short lists of integers that steer movement: axes, sizes and positions.
#pragma once

#include <optional>
#include <span>

#include "ops/shape_context.h"

namespace linnet {

/// Axes in [0, rank), in the order given. Refuses one that is out of range or repeated.
Dims normalizeAxes(std::span<const int64_t> axes, int rank);

/// 0, 1, ... up to `count`.
Integers firstAxes(int64_t count);

/// Refuses an input that is present and is not int32 or int64.
void requireIndexType(const ShapeContext& context, int index);

/// The type rule of an operator whose inputs after the first are all int32 or int64.
void indexedTypes(ShapeContext& context);

/// Refuses an input that is present and provably has more or fewer elements than one.
void requireOneElement(const ShapeContext& context, int index);

/// The length of an input that must be a list, if it is known. A scalar counts as a list of one.
std::optional<int64_t> listLength(const ShapeContext& context, int index);

/// The sizes in an input that lists one for each axis, if their number is known.
std::optional<SymbolicShape> listedSizes(const ShapeContext& context, int index);

/// The elements of an input if they are constant or were computed from shapes. Those of other
/// inputs get no symbols, as they could be anything, such as the -1 of a Reshape.
std::optional<SymbolicShape> trackedElements(const ShapeContext& context, int index);

/// Gives the output the tracked elements of the first input.
void forwardElements(ShapeContext& context);

}  // namespace linnet
