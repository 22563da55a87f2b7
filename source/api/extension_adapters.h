/// Joins the public interfaces of extensions to the library's own.
#pragma once

#include <linnet/extension.h>

#include <memory>

#include "core/execution.h"
#include "ops/shape_context.h"

namespace linnet {

/// What an extension may see of a node.
class NodeAdapter final : public ext::NodeView {
 public:
  NodeAdapter(const Graph& graph, const Node& node);

  /// For a rule, which has no graph and so no constants.
  explicit NodeAdapter(const ShapeContext& context);

  std::string_view name() const override { return node_.name; }
  std::string_view op() const override;
  size_t inputCount() const override { return node_.inputs.size(); }
  size_t outputCount() const override { return node_.outputs.size(); }
  DataType inputType(size_t index) const override;
  std::optional<size_t> inputRank(size_t index) const override;
  std::optional<TensorView> constant(size_t index) const override;

  std::optional<int64_t> integer(std::string_view attribute) const override;
  std::optional<float> real(std::string_view attribute) const override;
  std::optional<std::string_view> text(std::string_view attribute) const override;
  std::span<const int64_t> integers(std::string_view attribute) const override;
  std::span<const float> reals(std::string_view attribute) const override;
  std::optional<TensorView> tensor(std::string_view attribute) const override;

 private:
  /// Null if the input is absent.
  const ValueFacts* facts(size_t index) const;

  /// The attribute as a `Shown`, or the empty `Shown` if it is not a `Stored`.
  template <typename Stored, typename Shown>
  Shown show(std::string_view attribute) const {
    const Stored* content = std::get_if<Stored>(node_.attributes.find(attribute));
    return content != nullptr ? Shown(*content) : Shown();
  }

  const Node& node_;
  const Graph* graph_ = nullptr;
  const ShapeContext* rule_ = nullptr;
};

/// Runs an extension's execution as one of the library's own. Refuses a null one.
std::unique_ptr<Execution> adaptExecution(std::unique_ptr<ext::Execution> execution);

}  // namespace linnet
