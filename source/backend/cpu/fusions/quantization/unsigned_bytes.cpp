/// Makes every activation with one constant scale unsigned, so that the kernels need know only
/// uint8. It also moves dequantisation past the operators that only move or select elements, so
/// that those work on bytes and the next operator finds a DequantizeBytes right before it.
#include <algorithm>
#include <map>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "ops/conv/window.h"

namespace linnet::cpu {
namespace {

/// A value as unsigned bytes: it is those dequantised by `scale`, or without one those made signed.
/// Either way a greater byte is a greater value, so a maximum can be taken of the bytes.
struct ByteView {
  ValueId bytes = kNoValue;
  std::optional<ByteScale> scale{};
};

/// Whether each output element is an element of the first input.
bool onlyMovesElements(const Node& node) {
  constexpr std::string_view kRearrangements[] = {
      "DepthToSpace", "Flatten", "Gather",  "Reshape",   "Slice",
      "SpaceToDepth", "Split",   "Squeeze", "Transpose", "Unsqueeze"};
  return std::ranges::find(kRearrangements, node.op) != std::end(kRearrangements) ||
         (node.op == "Resize" && node.attributes.text("mode", "nearest") == "nearest" &&
          node.attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
}

class ByteSinker {
 public:
  ByteSinker(Graph& graph, const OperatorRegistry& registry) : rewriter_(graph, registry) {}

  void rewrite() {
    rewriter_.sweep([this](const Node& node) { visit(node); });
  }

 private:
  void visit(const Node& node);
  void move(const Node& node, const ByteView& input);
  void gatherCompressed(const Node& node);
  ValueId bytesOf(ValueId id);

  /// Replaces a value by its view, which is left unused if every reader takes the bytes.
  void define(ValueId id, const ByteView& view);

  NodeRewriter rewriter_;
  std::map<ValueId, ByteView> views_;
};

ValueId ByteSinker::bytesOf(ValueId id) {
  const auto found = views_.find(id);
  return found != views_.end() ? found->second.bytes : unsignedBytes(rewriter_, id);
}

void ByteSinker::define(ValueId id, const ByteView& view) {
  views_[id] = view;
  if (view.scale) {
    rewriter_.substitute(id,
                         rewriter_.add(kDequantizeBytes, {view.bytes}, view.scale->attributes()));
  } else {
    rewriter_.substitute(
        id, rewriter_.type(id) == kInt8 ? rewriter_.add(kFlipSign, {view.bytes}) : view.bytes);
  }
}

void ByteSinker::visit(const Node& node) {
  const Graph& graph = rewriter_.graph();
  const ValueId input = node.input(0);
  if (const std::optional<ByteScale> scale = ByteScale::ofLinear(graph, node)) {
    if (node.op == "QuantizeLinear") {
      define(node.outputs[0], {rewriter_.add(kQuantizeBytes, {input}, scale->attributes())});
    } else if (graph.constant(input) == nullptr) {
      define(node.outputs[0], {bytesOf(input), scale});
    }
    return;
  }
  const auto found = views_.find(input);
  if (suitsByteMaxPool(node) && graph.rank(input) &&
      (found != views_.end() || kByteTypes.contains(rewriter_.type(input)))) {
    const ValueId pooled = addWithChannelsLast(rewriter_, kQuantizedMaxPool, *graph.rank(input),
                                               {bytesOf(input)}, node.attributes);
    define(node.outputs[0], {pooled, found != views_.end() ? found->second.scale : std::nullopt});
  } else if (found != views_.end() && onlyMovesElements(node)) {
    move(node, found->second);
  } else if (found != views_.end() && node.op == "Shape") {
    rewriter_.substitute(node.outputs[0],
                         rewriter_.add(node.op, {found->second.bytes}, node.attributes));
  } else if (node.op == "Gather") {
    gatherCompressed(node);
  }
}

void ByteSinker::move(const Node& node, const ByteView& input) {
  if (std::ranges::find(node.outputs, kNoValue) != node.outputs.end()) {
    return;
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = input.bytes;
  const std::vector<ValueId> moved = rewriter_.addWithOutputs(static_cast<int>(node.outputs.size()),
                                                              node.op, inputs, node.attributes);
  for (size_t index = 0; index < moved.size(); ++index) {
    define(node.outputs[index], {moved[index], input.scale});
  }
}

/// Dequantises the rows that are read from a table of embeddings, and not the table.
void ByteSinker::gatherCompressed(const Node& node) {
  const Node* table = rewriter_.producer(node.inputs[0], "DequantizeLinear");
  const auto scale =
      table != nullptr ? ByteScale::ofLinear(rewriter_.graph(), *table) : std::nullopt;
  if (scale) {
    const ValueId rows =
        rewriter_.add(node.op, {table->inputs[0], node.inputs[1]}, node.attributes);
    define(node.outputs[0], {unsignedBytes(rewriter_, rows), scale});
  }
}

void useUnsignedBytes(Graph& graph, const PassContext& context) {
  ByteSinker(graph, context.operators).rewrite();
}

}  // namespace

void addUnsignedBytes(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantization, useUnsignedBytes);
}

}  // namespace linnet::cpu
