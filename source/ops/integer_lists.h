/// The short lists of integers that operators take as inputs: axes, sizes and positions.
#pragma once

#include <optional>
#include <span>

#include "ops/shape_context.h"

namespace linnet {

/// Axes in [0, rank), in the order given. Refuses one that is out of range or repeated.
Dims normalizeAxes(std::span<const int64_t> axes, int rank);

/// 0, 1, ... up to `count`.
Integers firstAxes(int64_t count);

/// The length of an input that must be a list, if it is known. A scalar counts as a list of one.
std::optional<int64_t> listLength(const ShapeContext& context, int index);

/// The sizes in an input that lists one for each axis, if their number is known.
std::optional<SymbolicShape> listedSizes(const ShapeContext& context, int index);

/// The elements of an input if they are constant or were computed from shapes. Those of other
/// inputs get no symbols, as they could be anything, such as the -1 of a Reshape.
std::optional<SymbolicShape> trackedElements(const ShapeContext& context, int index);

/// Gives the output the tracked elements of the first input.
void forwardElements(ShapeContext& context);

/// For passes: the elements of a constant, or `ifAbsent` for kNoValue. Empty for any other value.
std::optional<Integers> constantList(const Graph& graph, ValueId id,
                                     std::optional<Integers> ifAbsent = std::nullopt);

/// Tracks the elements of an output of this shape that holds one element throughout, if it is
/// short.
void repeatElement(ShapeContext& context, const SymbolicShape& shape, const Dim& element);

}  // namespace linnet
