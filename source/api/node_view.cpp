#include "api/node_view.h"

#include "core/partition.h"
#include "core/slot.h"

namespace linnet {
namespace {

std::optional<TensorView> viewOfConstant(const Constant* constant) {
  if (constant == nullptr) {
    return std::nullopt;
  }
  return TensorView(constant->type(), constant->data(), toShape(constant->dims()));
}

}  // namespace

NodeAdapter::NodeAdapter(const Graph& graph, const Node& node) : node_(node), graph_(&graph) {}

NodeAdapter::NodeAdapter(const ShapeContext& context) : node_(context.node()), rule_(&context) {}

std::string_view NodeAdapter::op() const {
  return plainOperator(node_);
}

DataType NodeAdapter::inputType(size_t index) const {
  const ValueFacts* input = facts(index);
  return input != nullptr ? input->type : kUndefined;
}

std::optional<size_t> NodeAdapter::inputRank(size_t index) const {
  const ValueFacts* input = facts(index);
  if (input == nullptr || !input->shape) {
    return std::nullopt;
  }
  return input->shape->size();
}

std::optional<TensorView> NodeAdapter::constant(size_t index) const {
  return viewOfConstant(graph_ != nullptr ? graph_->constant(node_.input(index)) : nullptr);
}

std::optional<int64_t> NodeAdapter::integer(std::string_view attribute) const {
  return show<int64_t, std::optional<int64_t>>(attribute);
}

std::optional<float> NodeAdapter::real(std::string_view attribute) const {
  return show<float, std::optional<float>>(attribute);
}

std::optional<std::string_view> NodeAdapter::text(std::string_view attribute) const {
  return show<std::string, std::optional<std::string_view>>(attribute);
}

std::span<const int64_t> NodeAdapter::integers(std::string_view attribute) const {
  return show<Integers, std::span<const int64_t>>(attribute);
}

std::span<const float> NodeAdapter::reals(std::string_view attribute) const {
  return show<Reals, std::span<const float>>(attribute);
}

std::optional<TensorView> NodeAdapter::tensor(std::string_view attribute) const {
  return viewOfConstant(std::get_if<Constant>(node_.attributes.find(attribute)));
}

const ValueFacts* NodeAdapter::facts(size_t index) const {
  const ValueId id = node_.input(index);
  if (id == kNoValue) {
    return nullptr;
  }
  return graph_ != nullptr ? &graph_->values[id] : &rule_->facts(static_cast<int>(index));
}

}  // namespace linnet
