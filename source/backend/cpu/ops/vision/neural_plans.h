/// The planners of the neural family's operators.
#pragma once

#include "backend/cpu/cpu_context.h"

namespace linnet::cpu {

Task planAttention(Context& context);
Task planLinearAttention(Context& context);
Task planRotaryEmbedding(Context& context);
Task planRecurrent(Context& context);

Task planConvTranspose(Context& context);
Task planResize(Context& context);
Task planGridSample(Context& context);
Task planAffineGrid(Context& context);
Task planDeformedPatches(Context& context);

Task planRoiAlign(Context& context);
Task planMaxRoiPool(Context& context);
Task planNonMaxSuppression(Context& context);

Task planDft(Context& context);
Task planStft(Context& context);
Task planTaperWindow(Context& context);
Task planMelWeightMatrix(Context& context);

Task planQuantize(Context& context);
Task planDequantize(Context& context);
Task planPack(Context& context);
Task planUnpack(Context& context);
Task planDequantizePacked(Context& context);
Task planDeterminant(Context& context);

}  // namespace linnet::cpu
