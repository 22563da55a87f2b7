/// The upgrades that do more than move an attribute. upgrades.cpp says which opsets need each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/model_limits.h"
#include "formats/onnx/open_graph.h"
#include "ops/signature.h"

namespace linnet::onnx {

/// A node on its way to its newest form.
struct OldNode {
  Node& node;
  int64_t opset;
  OpenGraph& graph;

  /// Refuses an absent input.
  ValueId input(size_t index) const;
  void setInput(size_t index, ValueId id) const;

  /// For what was an attribute. Refuses a node that has this input already.
  void addInput(size_t index, ValueId id) const;

  /// Refuses an input whose rank is not known before a run.
  int rankOfInput(size_t index) const;

  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) const;

  /// A scalar of the type of the value `like`.
  ValueId scalarLike(double number, ValueId like) const;

  /// Refuses more than `inputs` inputs, and any attribute but those listed.
  void requireForm(int inputs, const AttributeDeclarations& attributes) const;

  /// Erases an attribute that ONNX dropped in opset `retired`, and returns it as `Attributes` of
  /// its own. Under a later opset it stays, to be refused.
  Attributes take(AttributeDeclaration attribute, int64_t retired = kNewestOpset + 1) const;

  /// Makes the node another operator with the same outputs. All else is lost, so a step that calls
  /// this first calls `requireForm`.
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
