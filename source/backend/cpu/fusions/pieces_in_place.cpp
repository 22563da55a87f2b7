/// Lets a Concat or Split on the last axis copy nothing. Each piece is stored inside the whole, as
/// some of its columns, so its rows lie further apart than they are long. That needs every node
/// that writes or reads the piece to honour a row stride. The pass only sets `Value::parent`; the
/// planner may decline, and the Concat or Split then copies as usual.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/conv_chain.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"

namespace linnet::cpu {
namespace {

bool takesStridedRows(const Node& node) {
  const Creator* creator = builtinCreators().find(node.op);
  return creator != nullptr && creator->stridedRows;
}

/// A convolution's rows are the channels of its pixels. It takes weights and planes to be dense.
bool readsDensely(const Node& node, ValueId id) {
  if (node.op != kChannelsLastConv && node.op != kConvChain) {
    return false;
  }
  const Attributes first =
      node.op == kConvChain ? layerAttributes(node.attributes, kExpandLayer) : node.attributes;
  return id == node.input(kProductWeights) || (id == node.inputs[0] && first.flag("planar_input"));
}

void storePiecesInPlace(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  const auto fitsInside = [&](ValueId piece) {
    const Node* producer = uses.producer(piece);
    const std::span<Node* const> readers = uses.readers(piece);
    return producer != nullptr && takesStridedRows(*producer) && !uses.isGraphOutput(piece) &&
           graph.values[piece].parent == kNoValue &&
           std::all_of(readers.begin(), readers.end(), [&](const Node* reader) {
             return takesStridedRows(*reader) && !readsDensely(*reader, piece);
           });
  };
  for (const Node& node : graph.nodes) {
    const bool joins = node.op == "Concat";
    if (!joins && node.op != "Split") {
      continue;
    }
    const ValueId whole = joins ? node.outputs[0] : node.inputs[0];
    const int rank = graph.rank(whole).value_or(0);
    if (rank < 2 || graph.values[whole].type != kFloat32 ||
        normalizeAxis(node.attributes.integer("axis", 0), rank) != rank - 1) {
      continue;
    }
    int64_t column = 0;
    for (const ValueId piece : joins ? node.inputs : node.outputs) {
      if (piece == kNoValue || !graph.rank(piece) || !graph.values[piece].shape->back().known()) {
        break;
      }
      if (fitsInside(piece)) {
        graph.values[piece].parent = whole;
        graph.values[piece].parentColumn = column;
      }
      column += graph.values[piece].shape->back().value();
    }
  }
}

}  // namespace

void addPiecesInPlace(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFinal, storePiecesInPlace);
}

}  // namespace linnet::cpu
