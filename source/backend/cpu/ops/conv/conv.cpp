#include "backend/cpu/ops/conv/direct_conv.h"
#include "backend/cpu/ops/conv/linear_plans.h"

namespace linnet::cpu {

Task planConv(Context& context) {
  const ConvGeometry geometry =
      ConvGeometry::ofConv(context.input(0), context.input(1).dims, context.attributes());
  if (context.output(0).count() == 0) {
    return {};
  }
  if (context.input(0).type != kFloat32) {
    return planPlainConv(context, geometry);
  }
  if (context.hasInput(kConvGate)) {
    return planGatedConv(context, geometry);
  }
  if (suitsChannelWindow(context.input(1).dims, context.attributes(), context.kernels().lanes) &&
      context.constant(kProductWeights) != nullptr && !context.hasInput(kProductAddend)) {
    return planLoneWindow(context);
  }
  if (Task task = planWinogradConv(context, geometry)) {
    return task;
  }
  const Epilogue epilogue(context, {}, context.attributes());
  epilogue.allowInPlace(context);
  DirectConv conv(context, geometry, {}, epilogue);
  conv.reserveForThreads(context);
  context.describe(conv.layer().name(), geometry.flops());
  return [conv = std::move(conv)](const RunContext& run) { conv.run(run, run.input<float>(0)); };
}

}  // namespace linnet::cpu
