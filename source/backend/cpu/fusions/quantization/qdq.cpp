/// The two passes that bring every quantised graph through one form. The first writes the QLinear
/// operators as float ones between DequantizeLinear and QuantizeLinear (QDQ), so that the matchers
/// need know only that. The second replaces the float operators of QDQ by integer ones.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/product_draft.h"
#include "ops/microsoft/microsoft_operators.h"

namespace linnet::cpu {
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

/// Whether a QLinearConv or QLinearMatMul would become a product on bytes once it is written as
/// QDQ. One that would not must keep its own lowering, which is exact, as in QDQ it would run in
/// floats.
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
  const bool fits = node.op == "QLinearConv" ? weights != nullptr : rank >= 2;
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

void expandToQdq(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    if (lowersToQdq(node.op) && graph.rank(node.outputs[0])) {
      rewriter.substitute(node.outputs[0], context.operators.at(node.op).lower(node, rewriter)[0]);
    } else if ((node.op == "QLinearConv" || node.op == "QLinearMatMul") &&
               fitsByteKernels(graph, node)) {
      rewriter.substitute(node.outputs[0], expandQLinearProduct(rewriter, node));
    }
  });
}

void fuseQdq(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  // An operator is visited before the QuantizeBytes after it, so a table takes only what is left.
  rewriter.sweep([&](const Node& node) {
    if (node.op == "Conv" || node.op == "Gemm" || node.op == "MatMul") {
      fuseQdqProduct(rewriter, node);
    } else if (node.op == "Add" || node.op == "Sub" || node.op == "Mul") {
      fuseQdqBinary(rewriter, node);
    } else if (node.op == "AveragePool" || node.op == "GlobalAveragePool") {
      fuseQdqAverage(rewriter, node);
    } else if (node.op == "Concat") {
      fuseQdqConcat(rewriter, node);
    } else if (node.op == kQuantizeBytes) {
      fuseQdqFunction(rewriter, node);
    }
  });
}

}  // namespace

void addQdqExpansion(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, expandToQdq);
}

void addQdqFusion(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, fuseQdq);
}

}  // namespace linnet::cpu
