/// The CPU's forms of Conv and ConvTranspose. With the channels last, the inputs of one tap lie
/// together, so a convolution is a matrix product whose rows are pixels.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "ops/conv/conv_transpose.h"
#include "ops/conv/convolution.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

void channelsLastConvShapes(ShapeContext& context) {
  const bool planar = context.attributes().flag("planar_input");
  const SymbolicShape output =
      convOutputShape(planar ? channelsLastShape(context.shape(0)) : context.shape(0),
                      context.shape(1), context.attributes());
  checkProductInputs(context, kProductWeights, output);
  if (context.hasInput(kConvGate)) {
    const SymbolicShape expected = withOnePixel(context.shape(0));
    const SymbolicShape& gate = context.shape(kConvGate, expected.size());
    for (int axis = 0; axis < expected.size(); ++axis) {
      unify(gate[axis], expected[axis], "the gate and the input");
    }
  }
  context.setShape(0, output);
}

std::vector<ValueId> lowerConv(const Node& node, GraphBuilder& builder) {
  const Graph& graph = builder.graph();
  const auto declared = static_cast<int>(node.attributes.integers("kernel_shape").size());
  const int rank =
      graph.rank(node.inputs[1]).value_or(graph.rank(node.inputs[0]).value_or(declared + 2));
  requireSupported(rank >= 3, "the number of spatial axes is unknown");
  return {addWithChannelsLast(builder, kChannelsLastConv, rank, node.inputs, convAttributes(node))};
}

void channelsLastTransposeShapes(ShapeContext& context) {
  const SymbolicShape output =
      convTransposeOutputShape(context.shape(0), context.shape(1), context.attributes());
  requireShape(context, 2, {output.back()}, "the bias");
  context.setShape(0, output);
}

std::vector<ValueId> lowerConvTranspose(const Node& node, GraphBuilder& builder) {
  const int rank = knownRank(builder, {node.inputs[1], node.inputs[0]});
  require(rank >= 3, "the input has ", rank, " dimensions; expected at least 3");
  const ValueId weights = builder.transpose(node.inputs[1], toChannelsLast(rank));
  return {addWithChannelsLast(builder, kChannelsLastConvTranspose, rank,
                              {node.inputs[0], weights, node.input(2)}, node.attributes)};
}

}  // namespace

void addChannelsLastConvs(CreatorRegistry& registry) {
  registry.lower("Conv", lowerConv);
  registry.define(
      kChannelsLastConv,
      {.inputs = {2, kConvGate + 1}, .types = convTypes, .shapes = channelsLastConvShapes});
  registry.add(kChannelsLastConv, {.plan = planConv,
                                   .types = {kFloat32, kFloat64, kInt32},
                                   .stridedRows = true,
                                   .flushesDenormals = true});

  registry.lower("ConvTranspose", lowerConvTranspose);
  registry.define(kChannelsLastConvTranspose,
                  {.inputs = {2, 3}, .shapes = channelsLastTransposeShapes});
}

}  // namespace linnet::cpu
