#include <algorithm>

#include "graph/use_index.h"
#include "ops/conv/linear_operators.h"
#include "passes/layout/layout_passes.h"

namespace linnet::passes {
namespace {

/// A convolution's rows are the channels of its pixels. It takes weights and planes to be dense.
bool readsDensely(const Node& node, ValueId id) {
  if (node.op != kChannelsLastConv && node.op != kConvChain) {
    return false;
  }
  const Attributes first = node.op == kConvChain
                               ? stageAttributes(node.attributes, ChainStage::kExpand)
                               : node.attributes;
  return id == node.input(kProductWeights) || (id == node.inputs[0] && first.flag("planar_input"));
}

}  // namespace

void storePiecesInPlace(Graph& graph, FunctionRef<bool(const Node&)> takesStridedRows) {
  const UseIndex uses(graph);
  const auto fitsInside = [&](ValueId piece) {
    const Node* producer = uses.producer(piece);
    const std::span<Node* const> readers = uses.readers(piece);
    return producer != nullptr && takesStridedRows(*producer) && !uses.isGraphOutput(piece) &&
           graph.values[piece].host == kNoValue &&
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
        graph.values[piece].host = whole;
        graph.values[piece].hostColumn = column;
      }
      column += graph.values[piece].shape->back().value();
    }
  }
}

}  // namespace linnet::passes
