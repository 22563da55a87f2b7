#include <algorithm>

#include "ops/quantized/quantized_operators.h"
#include "passes/quantized/quantization_facts.h"
#include "passes/quantized/quantized_passes.h"

namespace linnet::passes {
namespace {

/// The inputs of QLinearConv and QLinearMatMul. A zero point follows each scale.
enum QLinearInput {
  kLeft = 0,
  kLeftScale = 1,
  kRight = 3,
  kRightScale = 4,
  kResultScale = 6,
  kQLinearBias = 8
};

/// Others keep their own lowering, which is exact whatever they are.
bool fitsByteKernels(const Graph& graph, const Node& node) {
  const auto isFixed = [&](int scale, bool single) {
    const Constant* scales = graph.constant(node.inputs[scale]);
    return scales != nullptr && scales->type() == kFloat32 &&
           (scales->count() == 1 || (!single && scales->dims().size() == 1)) &&
           graph.constant(node.inputs[scale + 1]) != nullptr &&
           graph.constant(node.inputs[scale + 1])->count() == scales->count();
  };
  const Constant* weights = graph.constant(node.inputs[kRight]);
  const int rank = graph.rank(node.inputs[kRight]).value_or(0);
  const bool fits = node.op == "QLinearConv" ? weights != nullptr && rank <= 4 : rank >= 2;
  return fits && isFixed(kLeftScale, true) && isFixed(kRightScale, weights == nullptr) &&
         isFixed(kResultScale, true);
}

ValueId expandQLinearProduct(GraphBuilder& builder, const Node& node) {
  const bool convolves = node.op == "QLinearConv";
  const auto dequantize = [&](int first) {
    return builder.add("DequantizeLinear",
                       {node.inputs[first], node.inputs[first + 1], node.inputs[first + 2]},
                       {{"axis", int64_t{convolves ? 0 : -1}}});
  };
  std::vector<ValueId> inputs{dequantize(kLeft), dequantize(kRight)};
  if (node.input(kQLinearBias) != kNoValue) {
    const auto flat = [&](int input) {
      return builder.add("Reshape", {node.inputs[input], builder.integers({-1})});
    };
    const ValueId step = builder.add("Mul", {flat(kLeftScale), flat(kRightScale)});
    inputs.push_back(
        builder.add("DequantizeLinear", {node.inputs[kQLinearBias], step}, {{"axis", int64_t{0}}}));
  }
  const ValueId result = builder.add(convolves ? "Conv" : "MatMul", inputs, node.attributes);
  return builder.add("QuantizeLinear",
                     {result, node.inputs[kResultScale], node.inputs[kResultScale + 1]});
}

}  // namespace

bool isQuantized(const Graph& graph) {
  constexpr std::string_view kMarks[] = {"Quantize", "Dequantize", "QLinear",
                                         "QGemm",    "Integer",    "NBits"};
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(
        kMarks, [&](std::string_view mark) { return node.op.find(mark) != std::string::npos; });
  });
}

void expandToQdq(Graph& graph, const OperatorRegistry& registry) {
  NodeRewriter rewriter(graph, registry);
  rewriter.sweep([&](const Node& node) {
    if (lowersToQdq(node.op) && graph.rank(node.outputs[0])) {
      rewriter.substitute(node.outputs[0], registry.at(node.op).lower(node, rewriter)[0]);
    } else if ((node.op == "QLinearConv" || node.op == "QLinearMatMul") &&
               fitsByteKernels(graph, node)) {
      rewriter.substitute(node.outputs[0], expandQLinearProduct(rewriter, node));
    }
  });
}

}  // namespace linnet::passes
