/// A Mul and an Add by a constant for each channel, in one pass: a BatchNormalization that no
/// convolution took, or the scaling of an image, where the channels may share their factor. That is
/// the last pass of a norm, so it runs on that kernel. Beside other elementwise nodes the two are
/// left to join their chain, which saves more.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_operators.h"
#include "backend/cpu/ops/line_loop.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/rule_checks.h"
#include "passes/operands.h"

namespace linnet::cpu {
namespace {

/// Input 0 times input 1 plus input 2. Those two have an element for each position along `axis`.
constexpr std::string_view kChannelAffine = "ChannelAffine";

/// The one axis of `input` along which a constant varies, if the rows that this leaves are not
/// known to be shorter than a vector.
std::optional<int> channelAxisOf(const Graph& graph, ValueId id, ValueId input) {
  constexpr int64_t kShortestRow = 16;
  const Constant* constant = graph.constant(id);
  const std::optional<SymbolicShape>& shape = graph.values[input].shape;
  if (constant == nullptr || !shape || constant->count() < 2 ||
      constant->dims().size() > shape->size()) {
    return std::nullopt;
  }
  const Dims& dims = constant->dims();
  const auto fromEnd = static_cast<int>(dims.end() - std::ranges::find(dims, constant->count()));
  const int axis = shape->size() - fromEnd;
  if (fromEnd == 0 || (*shape)[axis] != constant->count()) {
    return std::nullopt;
  }
  const Dim inner = elementCount(*shape, axis + 1, shape->size());
  const Dim row = inner == 1 ? (*shape)[axis] : inner;
  return row.known() && row.value() < kShortestRow ? std::nullopt : std::optional(axis);
}

void fuseChannelAffines(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  const auto isElementwise = [](const Node* node) {
    return node != nullptr && elementOperators().contains(node->op);
  };
  for (Node& product : graph.nodes) {
    Node* sum = product.op == "Mul" ? uses.onlyReader(product.outputs[0], "Add") : nullptr;
    if (sum == nullptr || hasActivation(product) || hasActivation(*sum)) {
      continue;
    }
    const ValueId scale = product.inputs[graph.constant(product.inputs[0]) != nullptr ? 0 : 1];
    const ValueId input = passes::otherOperand(product, scale);
    const ValueId bias = passes::otherOperand(*sum, product.outputs[0]);
    const std::optional<int> axis = channelAxisOf(graph, bias, input);
    const Constant* factor = graph.constant(scale);
    const bool isShared = axis && factor != nullptr && factor->count() == 1 &&
                          factor->dims().size() <= graph.rank(input);
    if (axis && (isShared || axis == channelAxisOf(graph, scale, input)) &&
        graph.values[input].type == kFloat32 && !isElementwise(uses.producer(input)) &&
        std::ranges::none_of(uses.readers(sum->outputs[0]), isElementwise)) {
      const int64_t channels = graph.constant(bias)->count();
      const ValueId scales = isShared
                                 ? graph.addConstant(Constant::of(
                                       {channels}, Reals(channels, factor->values<float>()[0])))
                                 : scale;
      passes::rewriteAs(*sum, kChannelAffine, {input, scales, bias}, {{"axis", int64_t{*axis}}});
      product.op.clear();
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

Task planChannelAffine(Context& context) {
  // A large plane is cut into pieces, so that threads can share an image of three channels.
  constexpr int64_t kPiece = 16384;
  const AxisSplit split = AxisSplit::at(context.input(0), context.attributes().integer("axis"));
  const bool planar = split.inner != 1;
  const int64_t length = planar ? split.inner : split.length;
  const int64_t pieces = planar ? ceilDivide(length, kPiece) : 1;
  const Loop loop{
      .count = split.outer * (planar ? split.length : 1) * pieces,
      .bytesPerItem = 2 * sizeof(float) * static_cast<double>(std::min(length, kPiece))};
  context.allowInPlace(0, 0);
  return [=, &table = context.kernels().reduce](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
      kernels::NormRows<float> rows{.input = run.input<float>(0),
                                    .scale = run.input<float>(1),
                                    .bias = run.input<float>(2),
                                    .channelLength = split.inner,
                                    .groups = planar ? split.length : 1,
                                    .output = run.output<float>(0),
                                    .length = length,
                                    .centered = false,
                                    .divides = false};
      if (pieces == 1) {
        table.normalize(rows, begin, end);
        return;
      }
      for (int64_t item = begin; item < end; ++item) {
        const int64_t start = item % pieces * kPiece;
        rows.input = run.input<float>(0) + item / pieces * length + start;
        rows.output = run.output<float>(0) + item / pieces * length + start;
        rows.scale = run.input<float>(1) + item / pieces % split.length;
        rows.bias = run.input<float>(2) + item / pieces % split.length;
        rows.length = rows.channelLength = std::min(kPiece, length - start);
        table.normalize(rows, 0, 1);
      }
    });
  };
}

}  // namespace

void addChannelAffines(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFinal, fuseChannelAffines);
  registry.define(kChannelAffine, {.inputs = {3}, .shapes = sameShape});
  registry.add(kChannelAffine, {.plan = planChannelAffine, .types = {kFloat32}});
}

}  // namespace linnet::cpu
