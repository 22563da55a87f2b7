/// Brings the nodes of older opsets to the form that the newest gives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "formats/model_limits.h"
#include "formats/onnx/open_graph.h"
#include "ops/signature.h"

namespace linnet::onnx {

/// The operator that has replaced a retired one or does its whole job, or else the operator itself.
std::string_view currentName(std::string_view op);

/// Rewrites a node of ONNX's own domain so that under the newest opset it means what it meant under
/// `opset`. Any nodes that must run before it are appended to `graph`; the node itself is not.
void upgradeNode(Node& node, int64_t opset, OpenGraph& graph);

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

struct UpgradeStep {
  std::string_view op;
  int64_t before;  ///< The first opset that does not need it.
  void (*apply)(const OldNode&);
};

/// The steps that do more than move an attribute, which have a file of their own.
std::span<const UpgradeStep> rewritingUpgrades();

}  // namespace linnet::onnx
