/// Replaces ConvInteger and MatMulInteger by products on bytes. Dynamic quantisation writes them as
///
///     bytes, scale, zero point = DynamicQuantizeLinear(x)
///     y = Cast(MatMulInteger(bytes, weights, zero point)) * (scale * weight scales)
///
/// and then the product takes in the quantisation before it and the scaling after it.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/product_draft.h"
#include "passes/operands.h"

namespace linnet::cpu {
namespace {

enum IntegerProductInput { kLeftZeroPoint = 2, kRightZeroPoint = 3 };

/// Cast(sums) * (inputScale * weightScales), as dynamic quantisation writes it.
struct DynamicScaling {
  ValueId result = kNoValue;
  ValueId inputScale = kNoValue;
  std::vector<double> weightScales;
};

/// `dynamic` is the DynamicQuantizeLinear that the product reads.
std::optional<DynamicScaling> findScaling(const NodeRewriter& rewriter, const Node& product,
                                          const Node& dynamic, const ProductDraft& draft) {
  const Graph& graph = rewriter.graph();
  const Node* cast = rewriter.onlyReader(product.outputs[0], "Cast");
  const Node* scaling = cast != nullptr ? rewriter.onlyReader(cast->outputs[0], "Mul") : nullptr;
  if (scaling == nullptr || draft.channels() == 0) {
    return std::nullopt;
  }
  const Node* scales = rewriter.producer(passes::otherOperand(*scaling, cast->outputs[0]), "Mul");
  const ValueId inputScale = dynamic.output(1);
  const ValueId given = scales != nullptr ? passes::otherOperand(*scales, inputScale) : kNoValue;
  if (given == kNoValue) {
    return std::nullopt;
  }
  auto weightScales = constantNumbers(graph, given, draft.channels());
  if (!weightScales || graph.rank(given) > 1 ||
      (draft.convolves() && !hasOneElement(graph, given))) {
    return std::nullopt;
  }
  return DynamicScaling{scaling->outputs[0], inputScale, std::move(*weightScales)};
}

/// The depthwise kernel gives only bytes, but the sums of a small window are exact as floats.
void convolveInFloats(NodeRewriter& rewriter, const Node& node) {
  constexpr int64_t kMostExactTaps = (1 << 24) / (UINT8_MAX * UINT8_MAX);
  const Dims dims = rewriter.graph().constant(node.inputs[1])->dims();
  const ValueId zeroPoints = node.input(kRightZeroPoint);
  if (elementCount(dims, 1, dims.size()) > kMostExactTaps) {
    return;
  }
  const auto centred = [&](ValueId bytes, ValueId zeroPoint, const Integers& shape) {
    const ValueId values = rewriter.cast(bytes, kFloat32);
    return zeroPoint == kNoValue
               ? values
               : rewriter.add("Sub",
                              {values, rewriter.add("Reshape", {rewriter.cast(zeroPoint, kFloat32),
                                                                rewriter.integers(shape)})});
  };
  Integers alongChannels(dims.size(), 1);
  alongChannels[0] = -1;
  const ValueId sums = rewriter.add("Conv",
                                    {centred(node.inputs[0], node.input(kLeftZeroPoint), {}),
                                     centred(node.inputs[1], zeroPoints, alongChannels)},
                                    node.attributes);
  rewriter.substitute(node.outputs[0], rewriter.cast(sums, kInt32));
}

void fuseIntegerProduct(NodeRewriter& rewriter, const Node& node) {
  const ValueId input = node.inputs[0];
  ValueId zeroPoint = node.input(kLeftZeroPoint);
  auto draft = ProductDraft::of(rewriter, node, node.inputs[1], node.input(kRightZeroPoint));
  if (!draft || (zeroPoint != kNoValue && !hasOneElement(rewriter.graph(), zeroPoint))) {
    return;
  }
  if (draft->readsSingleChannels()) {
    convolveInFloats(rewriter, node);
    return;
  }
  const Node* dynamic = rewriter.producer(input, "DynamicQuantizeLinear");
  const auto scaling = dynamic != nullptr && dynamic->outputs[0] == input &&
                               zeroPoint != kNoValue && dynamic->output(2) == zeroPoint
                           ? findScaling(rewriter, node, *dynamic, *draft)
                           : std::nullopt;
  if (!scaling) {
    zeroPoint = zeroPoint != kNoValue ? zeroPoint : rewriter.scalar(rewriter.type(input), 0);
    draft->setInput(kInputZeroPoint, unsignedBytes(rewriter, zeroPoint));
    rewriter.substitute(node.outputs[0], draft->add(unsignedBytes(rewriter, input), kInt32));
    return;
  }

  // Matrix products with one input share its bytes. A convolution always quantises for itself, so
  // that its input stays a float, whose Transpose can cancel the one after the layer before.
  const bool shared = !draft->convolves() && rewriter.onlyReader(input) == nullptr;
  if (shared) {
    draft->setInput(kInputZeroPoint, zeroPoint);
    draft->setInput(kInputScale, scaling->inputScale);
  }
  draft->setList(kProductScale, kFloat32, scaling->weightScales);
  rewriter.substitute(scaling->result, draft->add(shared ? input : dynamic->inputs[0], kFloat32));
}

void fuseIntegerProducts(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    if (node.op == "ConvInteger" || node.op == "MatMulInteger") {
      fuseIntegerProduct(rewriter, node);
    }
  });
  for (Node& node : graph.nodes) {
    if (node.op == "DynamicQuantizeLinear" && std::ranges::count(node.outputs, kNoValue) == 0) {
      node.op = kDynamicQuantizeBytes;
    }
  }
}

}  // namespace

void addIntegerProducts(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, fuseIntegerProducts);
}

}  // namespace linnet::cpu
