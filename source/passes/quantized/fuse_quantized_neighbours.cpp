#include <algorithm>

#include "ops/conv/window.h"
#include "ops/quantized/quantized_operators.h"
#include "passes/quantized/node_rewriter.h"
#include "passes/quantized/quantized_passes.h"

namespace linnet::passes {
namespace {

/// Merges a QuantizedAdd into the product that gives its input number `side`, if it can.
bool absorbResidual(NodeRewriter& rewriter, const Node& add, int side) {
  const Node* product = rewriter.privateProducer(add.inputs[side]);
  const ValueId addend = add.inputs[1 - side];
  const std::optional<SymbolicShape> shape = rewriter.value(addend).shape;
  const std::span<const int64_t> zeroPoints = add.attributes.integers("zero_points");
  if (product == nullptr || (product->op != kQuantizedConv && product->op != kQuantizedMatMul) ||
      product->attributes.flag("depthwise") || !shape ||
      shape != rewriter.value(add.inputs[side]).shape ||
      product->attributes.integers("range")[0] != zeroPoints[side]) {
    return false;
  }
  const std::span<const float> factors = add.attributes.reals("factors");
  Node merged = *product;
  merged.inputs[kProductAddend] = addend;
  merged.attributes.set("factors", Reals{factors[side], factors[1 - side]});
  merged.attributes.set("zero_points", Integers{zeroPoints[side], zeroPoints[1 - side]});
  merged.attributes.set("sum_range", *add.attributes.find("range"));
  rewriter.nameNodes(merged.name);
  rewriter.substitute(add.outputs[0], rewriter.add(merged.op, merged.inputs, merged.attributes));
  return true;
}

/// The added channels hold the input's zero point, so their weights do not matter.
void quantizeImageDirectly(NodeRewriter& rewriter, const Node& conv) {
  const Node* transpose = rewriter.producer(conv.inputs[0], "Transpose");
  const Node* quantize =
      transpose != nullptr ? rewriter.producer(transpose->inputs[0], kQuantizeBytes) : nullptr;
  const Constant weights = *rewriter.graph().constant(conv.inputs[kProductWeights]);
  Dims dims = weights.dims();
  const int64_t channels = dims[1];
  if (quantize == nullptr || channels < 2 || channels > kPixelChannels ||
      conv.attributes.integer("group", 1) != 1 ||
      !std::ranges::equal(transpose->attributes.integers("perm"), toChannelsLast(dims.size()))) {
    return;
  }
  const int64_t taps = elementCount(dims, 2, dims.size());
  dims[1] = kPixelChannels;
  std::vector<std::byte> padded(elementCount(dims));
  for (int64_t filter = 0; filter < dims[0]; ++filter) {
    std::copy_n(weights.data() + filter * channels * taps, channels * taps,
                padded.begin() + filter * kPixelChannels * taps);
  }
  Attributes attributes = quantize->attributes;
  attributes.set("channels", channels);
  std::vector<ValueId> inputs = conv.inputs;
  inputs[kProductInput] = rewriter.add(kQuantizePlanes, quantize->inputs, attributes);
  inputs[kProductWeights] = rewriter.constant({weights.type(), dims, Blob::copyOf(padded)});
  rewriter.substitute(conv.outputs[0], rewriter.add(conv.op, inputs, conv.attributes));
}

}  // namespace

void fuseQuantizedNeighbours(Graph& graph, const OperatorRegistry& registry) {
  NodeRewriter rewriter(graph, registry);
  rewriter.sweep([&](const Node& node) {
    if (node.op == kQuantizedConv) {
      quantizeImageDirectly(rewriter, node);
    } else if (node.op == kQuantizedAdd && !absorbResidual(rewriter, node, 0)) {
      absorbResidual(rewriter, node, 1);
    }
  });
}

}  // namespace linnet::passes
