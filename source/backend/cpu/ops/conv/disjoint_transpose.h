/// A ConvTranspose whose kernel equals its stride, as in a U-Net. Each output pixel then has one
/// tap of one input pixel, so the product of a line by a tap is written straight to the output.
#pragma once

#include "backend/cpu/ops/conv/transposed_geometry.h"

namespace linnet::cpu {

/// Empty if the node is of another kind, or has lines too short to fill a product's tiles.
Task planDisjointTranspose(Context& context, const TransposedGeometry& geometry);

}  // namespace linnet::cpu
