#include "backend/cpu/ops/linear/direct_conv.h"
#include "backend/cpu/ops/linear/linear_plans.h"

namespace linnet::cpu {
namespace {

/// As a product, a narrow group leaves lanes idle. As a window it needs shuffles instead, which
/// only the tiles for a width of 3 share between outputs.
bool suitsChannelWindow(const ConvGeometry& geometry, int64_t lanes) {
  const int64_t groupWidth = geometry.outputChannels / geometry.groups;
  const WindowAxis& width = geometry.width();
  const bool tiled = width.kernel == 3 && width.dilation == 1 && width.stride <= 2;
  return geometry.groups > 1 && geometry.inputChannels == geometry.outputChannels &&
         lanes % groupWidth == 0 && (groupWidth == 1 || tiled || 4 * groupWidth <= lanes);
}

}  // namespace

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
  if (suitsChannelWindow(geometry, context.kernels().lanes) && geometry.axes.size() == 2 &&
      !geometry.planarInput && context.constant(kProductWeights) != nullptr &&
      !context.hasInput(kProductAddend)) {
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
