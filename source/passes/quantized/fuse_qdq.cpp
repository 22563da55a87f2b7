#include <algorithm>

#include "ops/conv/window.h"
#include "ops/quantized/quantized_operators.h"
#include "passes/quantized/qdq_ends.h"
#include "passes/quantized/quantized_passes.h"

namespace linnet::passes {
namespace {

constexpr int64_t kByteValues = 256;

/// Rewrites elementwise functions of one quantised tensor as a table. The table is built from the
/// same nodes, run on all 256 values, and constant folding then computes it.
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

void fuseQdqBinary(NodeRewriter& rewriter, const Node& node, const ByteSink& sink) {
  const auto left = ByteSource::of(rewriter, node.inputs[0]);
  const auto right = ByteSource::of(rewriter, node.inputs[1]);
  if (!left || !right) {
    return;
  }
  const bool multiplies = node.op == "Mul";
  const float rightScale = node.op == "Sub" ? -right->scale.scale : right->scale.scale;
  const Attributes attributes{
      {"factors", Reals{left->scale.scale / sink.scale.scale,
                        multiplies ? rightScale : rightScale / sink.scale.scale}},
      {"range", sink.range},
      {"zero_points", Integers{left->scale.zeroPoint, right->scale.zeroPoint}}};
  rewriter.substitute(sink.output, rewriter.add(multiplies ? kQuantizedMul : kQuantizedAdd,
                                                {unsignedBytes(rewriter, left->bytes),
                                                 unsignedBytes(rewriter, right->bytes)},
                                                attributes));
}

void fuseQdqAverage(NodeRewriter& rewriter, const Node& node, const ByteSink& sink) {
  const auto input = ByteSource::of(rewriter, node.inputs[0]);
  const int rank = rewriter.graph().rank(node.inputs[0]).value_or(0);
  if (!input || rank < 3 || rank > 4) {
    return;
  }
  Attributes attributes = node.op == "AveragePool" ? node.attributes : Attributes();
  attributes.set("factor", input->scale.scale / sink.scale.scale);
  attributes.set("range", sink.range);
  attributes.set("zero_point", input->scale.zeroPoint);
  const ValueId pixels =
      rewriter.transpose(unsignedBytes(rewriter, input->bytes), toChannelsLast(rank));
  rewriter.substitute(sink.output,
                      rewriter.transpose(rewriter.add(kQuantizedAveragePool, {pixels}, attributes),
                                         toChannelsFirst(rank)));
}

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

void fuseQdqNode(NodeRewriter& rewriter, const Node& node) {
  const bool isBinary = node.op == "Add" || node.op == "Sub" || node.op == "Mul";
  if (node.op == "Conv" || node.op == "Gemm" || node.op == "MatMul") {
    fuseQdqProduct(rewriter, node);
  } else if (node.op == "Concat") {
    fuseQdqConcat(rewriter, node);
  } else if (node.op == kQuantizeBytes) {
    if (const auto bytes = TableBuilder(rewriter).quantize(node.inputs[0], ByteScale::of(node))) {
      rewriter.substitute(node.outputs[0], *bytes);
    }
  } else if (isBinary || node.op == "AveragePool" || node.op == "GlobalAveragePool") {
    if (const auto sink = ByteSink::of(rewriter, node.outputs[0])) {
      (isBinary ? fuseQdqBinary : fuseQdqAverage)(rewriter, node, *sink);
    }
  }
}

}  // namespace

void fuseQdq(Graph& graph, const OperatorRegistry& registry) {
  NodeRewriter rewriter(graph, registry);
  rewriter.sweep([&](const Node& node) { fuseQdqNode(rewriter, node); });
}

void useByteLookups(Graph& graph, const OperatorRegistry& registry) {
  NodeRewriter rewriter(graph, registry);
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

}  // namespace linnet::passes
