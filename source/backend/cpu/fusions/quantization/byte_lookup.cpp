/// A byte has only 256 values, so any elementwise function from one quantised tensor to another is
/// a table, however many nodes spell it out. The matcher first writes it as a Gather from the same
/// nodes run on all 256 values. Once constant folding has computed those, the pass makes a
/// ByteLookup of the Gather.
#include <algorithm>

#include <array>
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

constexpr int64_t kByteValues = 256;

/// Writes an elementwise function of one quantised tensor as a Gather from a table.
class TableBuilder {
 public:
  explicit TableBuilder(NodeRewriter& rewriter) : rewriter_(rewriter) {}

  /// The value quantised with `scale`, if it is such a function.
  std::optional<ValueId> quantize(ValueId id, const ByteScale& scale) {
    if (!dependsOnOneTensor(id)) {
      return std::nullopt;
    }
    const ValueId bytes = unsignedBytes(rewriter_, source_);
    if (const auto direct = ByteSource::of(rewriter_, id); direct && direct->scale == scale) {
      return bytes;
    }
    const ValueId table = rewriter_.add(kQuantizeBytes, {tableOf(id)}, scale.attributes());
    return rewriter_.add("Gather", {table, rewriter_.cast(bytes, kInt32)});
  }

 private:
  bool isSingleConstant(ValueId id) const {
    const Graph& graph = rewriter_.graph();
    return id == kNoValue || (graph.rank(id) == 0 && (graph.constant(id) != nullptr ||
                                                      QuantizedConstant::of(rewriter_, id)));
  }

  bool dependsOnOneTensor(ValueId id) {
    // More than any activation is written with. It bounds the search where paths part and rejoin.
    constexpr int kMostNodes = 24;
    if (const auto source = ByteSource::of(rewriter_, id)) {
      source_ = source_ == kNoValue ? source->bytes : source_;
      return source->bytes == source_;
    }
    const Node* node = rewriter_.producer(id);
    if (node == nullptr || ++nodeCount_ > kMostNodes || node->outputs.size() != 1 ||
        rewriter_.type(id) != kFloat32) {
      return false;
    }
    const OperatorDefinition& definition = rewriter_.registry().at(node->op);
    return definition.elementwise && !definition.random &&
           !std::ranges::all_of(node->inputs,
                                [this](ValueId input) { return isSingleConstant(input); }) &&
           std::ranges::all_of(node->inputs, [this](ValueId input) {
             return isSingleConstant(input) || dependsOnOneTensor(input);
           });
  }

  ValueId tableOf(ValueId id) {
    if (const auto source = ByteSource::of(rewriter_, id)) {
      std::vector<float> values(kByteValues);
      for (int64_t byte = 0; byte < kByteValues; ++byte) {
        values[byte] = static_cast<float>(byte - source->scale.zeroPoint) * source->scale.scale;
      }
      return rewriter_.constant(Constant::of({kByteValues}, values));
    }
    const Node& node = *rewriter_.producer(id);
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      input = isSingleConstant(input) ? input : tableOf(input);
    }
    return rewriter_.add(node.op, inputs, node.attributes);
  }

  NodeRewriter& rewriter_;
  ValueId source_ = kNoValue;
  int nodeCount_ = 0;
};

/// Makes a ByteLookup of each Gather of bytes from a constant table.
void useByteLookups(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    const Constant* table = node.op == "Gather" ? graph.constant(node.inputs[0]) : nullptr;
    if (table == nullptr || table->type() != kUInt8 || table->dims() != Dims{kByteValues}) {
      return;
    }
    const Node* cast = rewriter.producer(node.inputs[1], "Cast");
    if (cast != nullptr && rewriter.type(cast->inputs[0]) == kUInt8) {
      rewriter.substitute(node.outputs[0],
                          rewriter.add(kByteLookup, {cast->inputs[0]}, {{"table", *table}}));
    }
  });
}

void flipSignTypes(ShapeContext& context) {
  context.setType(0, context.type(0) == kInt8 ? kUInt8 : kInt8);
}

Task planByteLookup(Context& context) {
  std::array<uint8_t, UINT8_MAX + 1> table{};
  if (context.node().op == kFlipSign) {
    for (size_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = static_cast<uint8_t>(byte ^ 0x80U);
    }
  } else {
    std::ranges::copy(context.attributes().tensor("table").values<uint8_t>(), table.begin());
  }
  constexpr double kElementCost = 8 * kVectorStepCost;
  const auto lookUp = context.kernels().quantized.lookUp;
  return planElementwise(context, 1, kElementCost, [=](const kernels::ElementBlock& block) {
    forEachBlockRow<uint8_t>(block, [&](const uint8_t* input, uint8_t* output, int64_t count) {
      lookUp(input, count, table.data(), output);
    });
  });
}

}  // namespace

/// Each piece is brought to the output's scale, by a table if it has another.
void fuseQdqConcat(NodeRewriter& rewriter, const Node& node) {
  const Node* quantize = rewriter.onlyReader(node.outputs[0], kQuantizeBytes);
  if (quantize == nullptr) {
    return;
  }
  const ByteScale scale = ByteScale::of(*quantize);
  std::vector<ValueId> pieces;
  for (const ValueId input : node.inputs) {
    const std::optional<ValueId> piece = TableBuilder(rewriter).quantize(input, scale);
    pieces.push_back(piece ? *piece : rewriter.add(kQuantizeBytes, {input}, scale.attributes()));
  }
  rewriter.substitute(quantize->outputs[0], rewriter.add(node.op, pieces, node.attributes));
}

void fuseQdqFunction(NodeRewriter& rewriter, const Node& quantize) {
  const ByteScale scale = ByteScale::of(quantize);
  if (const auto bytes = TableBuilder(rewriter).quantize(quantize.inputs[0], scale)) {
    rewriter.substitute(quantize.outputs[0], *bytes);
  }
}

void addByteLookups(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, useByteLookups);
  registry.define(kByteLookup, {.shapes = sameShape, .elementwise = true});
  registry.add(kByteLookup, {.plan = planByteLookup});
  registry.define(kFlipSign, {.types = flipSignTypes, .shapes = sameShape, .elementwise = true});
  registry.add(kFlipSign, {.plan = planByteLookup});
}

}  // namespace linnet::cpu
