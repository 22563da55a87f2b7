#include "backend/cpu/ops/pool/pool.h"
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/conv_chain.h"
#include "backend/cpu/ops/conv/channel_window.h"
#include "ops/pool/pooling.h"

namespace linnet::cpu {
namespace {

void channelsLastPoolShapes(ShapeContext& context) {
  context.setShape(0, poolOutputShape(context.shape(0), context.attributes()));
}

ValueId addPool(GraphBuilder& builder, ValueId input, Attributes attributes,
                const char* reduction) {
  attributes.set("reduction", std::string(reduction));
  return addWithChannelsLast(builder, kChannelsLastPool, poolRank(attributes), {input}, attributes);
}

std::vector<ValueId> lowerAveragePool(const Node& node, GraphBuilder& builder) {
  return {addPool(builder, node.inputs[0], node.attributes, "average")};
}

std::vector<ValueId> lowerMaxPool(const Node& node, GraphBuilder& builder) {
  const DataType type = builder.type(node.inputs[0]);
  const ValueId input = builder.cast(node.inputs[0], type == kFloat64 ? type : kFloat32);
  std::vector<ValueId> outputs(node.outputs.size(), kNoValue);
  if (type == kFloat64 || node.output(1) != kNoValue) {
    outputs = builder.addWithOutputs(static_cast<int>(outputs.size()), kIndexedMaxPool, {input},
                                     node.attributes);
  } else {
    outputs[0] = addPool(builder, input, node.attributes, "max");
  }
  outputs[0] = builder.cast(outputs[0], type);
  return outputs;
}

std::vector<ValueId> lowerLpPool(const Node& node, GraphBuilder& builder) {
  return {addLpNorm(node, builder, [&](ValueId powers) {
    return addPool(builder, powers, node.attributes, "sum");
  })};
}

/// Computes one line of a pool over three or more axes. `position` is its image and outer axes.
void poolOuterLine(const RunContext& run, const ChannelWindow& window, const Dims& position,
                   const void** lines, ChannelWindow::Row row) {
  const WindowAxes& axes = window.geometry().axes;
  const int outerRank = axes.size() - 1;
  Dims firstInput;
  Dims tapCounts;
  row.paddedLines = 1;
  for (int axis = 0; axis < outerRank; ++axis) {
    const WindowAxis::Taps taps = axes[axis].tapsInside(position[axis + 1]);
    firstInput.pushBack(axes[axis].start(position[axis + 1]) + taps.begin * axes[axis].dilation);
    tapCounts.pushBack(taps.end - taps.begin);
    row.paddedLines *= axes[axis].paddedTapCount(position[axis + 1]);
  }
  row.lines = lines;
  row.lineCount = elementCount(tapCounts);
  Dims tap(outerRank, 0);
  for (int64_t index = 0; index < row.lineCount; ++index) {
    int64_t line = position[0];
    for (int axis = 0; axis < outerRank; ++axis) {
      line = line * axes[axis].input + firstInput[axis] + tap[axis] * axes[axis].dilation;
    }
    lines[index] = run.input<float>(0) + line * axes.back().input * row.inputStride;
    advance(tap, tapCounts);
  }
  window.compute(run, row, 0);
}

Task planPool(Context& context) {
  const Operand& output = context.output(0);
  if (output.count() == 0) {
    return {};
  }
  if (output.rank() <= 4) {
    return planLoneWindow(context);
  }
  const auto window = ChannelWindow::of(context, {context.attributes()}, context.input(0));
  const double flops = window->geometry().flops();
  context.describe(window->name(), flops / 2);
  const Dims lines = output.dims.slice(0, output.rank() - 2);
  const Loop loop{.count = elementCount(lines),
                  .flopsPerItem = flops / static_cast<double>(elementCount(lines))};
  const auto inputRows =
      context.workerScratch<const void*>(elementCount(context.input(0).dims, 1, output.rank() - 2));
  return [=, stride = output.rowStride](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      const ConvGeometry& geometry = window->geometry();
      ChannelWindow::Row row{.inputStride = geometry.inputPixelStride,
                             .channels = geometry.outputChannels,
                             .outputStride = stride};
      for (int64_t line = begin; line < end; ++line) {
        row.output = run.output<float>(0) + line * geometry.width().output * stride;
        poolOuterLine(run, *window, unflatten(line, lines), run.scratch(inputRows, worker), row);
      }
    });
  };
}

}  // namespace

void addPools(CreatorRegistry& registry) {
  registry.lower("AveragePool", lowerAveragePool);
  registry.lower("LpPool", lowerLpPool);
  registry.lower("MaxPool", lowerMaxPool);
  registry.define(kChannelsLastPool, {.shapes = channelsLastPoolShapes});
  registry.add(kChannelsLastPool, {.plan = planPool, .types = {kFloat32}, .stridedRows = true});
}

}  // namespace linnet::cpu
