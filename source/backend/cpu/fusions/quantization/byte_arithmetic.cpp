/// Add, Sub and Mul of two quantised tensors, from bytes to bytes.
#include <array>
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "ops/elementwise/elementwise_rules.h"

namespace linnet::cpu {
namespace {

Task planQuantizedBinary(Context& context) {
  // Each element is widened, centred and scaled, and the result rounded and narrowed.
  constexpr double kElementCost = 12 * kVectorStepCost;
  const Attributes& attributes = context.attributes();
  const kernels::QuantizedKernels& table = context.kernels().quantized;
  const auto combine = context.node().op == kQuantizedAdd ? table.add : table.multiply;
  const std::array blankTerms{byteTermOf(attributes, 0), byteTermOf(attributes, 1)};
  const kernels::ByteRange range = byteRangeOf(attributes);
  return planElementwise(context, 2, kElementCost, [=](const kernels::ElementBlock& block) {
    std::array terms = blankTerms;
    for (const int input : {0, 1}) {
      terms[input].data = static_cast<const uint8_t*>(block.inputs[input].data);
      terms[input].rowStride = block.inputs[input].rowStride;
      terms[input].repeats = block.inputs[input].step == 0;
    }
    auto* output = static_cast<uint8_t*>(block.output);
    combine(terms[0], terms[1], {output, block.outputStride, block.rows, block.columns, range});
  });
}

}  // namespace

void fuseQdqBinary(NodeRewriter& rewriter, const Node& node) {
  const auto sink = ByteSink::of(rewriter, node.outputs[0]);
  const auto left = ByteSource::of(rewriter, node.inputs[0]);
  const auto right = ByteSource::of(rewriter, node.inputs[1]);
  if (!sink || !left || !right) {
    return;
  }
  const bool multiplies = node.op == "Mul";
  const float rightScale = node.op == "Sub" ? -right->scale.scale : right->scale.scale;
  const Attributes attributes{
      {"factors", Reals{left->scale.scale / sink->scale.scale,
                        multiplies ? rightScale : rightScale / sink->scale.scale}},
      {"range", sink->range},
      {"zero_points", Integers{left->scale.zeroPoint, right->scale.zeroPoint}}};
  rewriter.substitute(sink->output, rewriter.add(multiplies ? kQuantizedMul : kQuantizedAdd,
                                                 {unsignedBytes(rewriter, left->bytes),
                                                  unsignedBytes(rewriter, right->bytes)},
                                                 attributes));
}

void addByteArithmetic(CreatorRegistry& registry) {
  for (const std::string_view op : {kQuantizedAdd, kQuantizedMul}) {
    registry.define(op, {.inputs = {2}, .shapes = broadcastShapes, .elementwise = true});
    registry.add(op, {.plan = planQuantizedBinary});
  }
}

}  // namespace linnet::cpu
