/// The upgrades that do more than move an attribute. upgrades.cpp says which opsets need each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/onnx/open_graph.h"

namespace linnet::onnx {

/// A node on its way to its newest form.
struct OldNode {
  Node& node;
  int64_t opset;
  OpenGraph& graph;

  /// Refuses an absent input.
  ValueId input(size_t index) const;
  void setInput(size_t index, ValueId id) const;

  /// Refuses an input whose rank is not known before a run.
  int rankOfInput(size_t index) const;

  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) const;

  /// A scalar of the type of the value `like`.
  ValueId scalarLike(double number, ValueId like) const;

  /// Makes the node another operator with the same outputs.
  void become(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) const;
};

// Operators whose inputs lined up in other ways: upgrade_layouts.cpp.
void upgradeBroadcast(const OldNode& old);
void upgradePRelu(const OldNode& old);
void upgradeSoftmax(const OldNode& old);
void upgradeBatchNormalization(const OldNode& old);
void upgradeGroupNormalization(const OldNode& old);
void upgradeScan(const OldNode& old);

// Operators that sample images: upgrade_sampling.cpp.
void upgradeUpsample(const OldNode& old);
void upgradeResize10(const OldNode& old);
void upgradeResize11(const OldNode& old);
void upgradeGridSample(const OldNode& old);
void upgradeRoiAlign(const OldNode& old);

}  // namespace linnet::onnx
