/// The plan of each operator of this family, and of each algorithm for convolution.
#pragma once

#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

Task planConv(Context& context);
Task planConvChain(Context& context);
Task planMatMul(Context& context);
Task planGroupedMatMul(Context& context);
Task planPackedGather(Context& context);

/// A ChannelWindow with one or two spatial axes, as a chain of that stage alone.
Task planLoneWindow(Context& context);

/// Empty if the convolution is of another kind, or is cheaper done directly.
Task planWinogradConv(Context& context, const ConvGeometry& geometry);

/// For a convolution with the input kConvGate.
Task planGatedConv(Context& context, const ConvGeometry& geometry);

/// For the types that have no kernels.
Task planPlainConv(Context& context, const ConvGeometry& geometry);

}  // namespace linnet::cpu
