#include "api/extension_adapters.h"

#include <utility>
#include <vector>

#include "base/boundary.h"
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

class ResizeAdapter final : public ext::ResizeContext {
 public:
  explicit ResizeAdapter(linnet::ResizeContext& context) : context_(context) {
    for (int index = 0; index < context.inputCount(); ++index) {
      inputs_.emplace_back(context.input(index).type, nullptr, toShape(context.input(index).dims));
    }
    for (int index = 0; index < context.outputCount(); ++index) {
      outputs_.emplace_back(context.output(index).type, nullptr,
                            toShape(context.output(index).dims));
    }
  }

  std::span<const TensorView> inputs() const override { return inputs_; }
  std::span<const TensorView> outputs() const override { return outputs_; }
  int workerCount() const override { return context_.workerCount(); }
  void setScratchBytes(size_t bytes) override { scratchBytes_ = bytes; }
  size_t scratchBytes() const { return scratchBytes_; }

  void describe(std::string_view algorithm, double flops) override {
    context_.describe(std::string(algorithm), flops);
  }

 private:
  linnet::ResizeContext& context_;
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
  size_t scratchBytes_ = 0;
};

/// An extension's Task, with views that each run points at its tensors.
class TaskAdapter final : private ext::RunContext {
 public:
  TaskAdapter(ext::Task task, const ResizeAdapter& resized, Scratch<std::byte> scratch)
      : task_(std::move(task)),
        inputs_(resized.inputs().begin(), resized.inputs().end()),
        scratch_(scratch),
        scratchBytes_(resized.scratchBytes()) {
    for (const TensorView& output : resized.outputs()) {
      outputs_.emplace_back(output.type(), nullptr, output.shape());
    }
  }

  void operator()(const linnet::RunContext& context) {
    context_ = &context;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      inputs_[index] = {inputs_[index].type(), context.input(index), inputs_[index].shape()};
    }
    for (size_t index = 0; index < outputs_.size(); ++index) {
      outputs_[index] = {outputs_[index].type(), context.output(index), outputs_[index].shape()};
    }
    unwrap(task_(*this));
  }

 private:
  std::span<const TensorView> inputs() const override { return inputs_; }
  std::span<const MutableTensorView> outputs() const override { return outputs_; }

  std::span<std::byte> scratch() const override {
    return {context_->scratch(scratch_), scratchBytes_};
  }

  Status parallelFor(int64_t count, double flopsPerItem, const LoopBody& body) const override {
    return guarded(
        [&] { context_->parallelFor({.count = count, .flopsPerItem = flopsPerItem}, body); });
  }

  ext::Task task_;
  std::vector<TensorView> inputs_;
  std::vector<MutableTensorView> outputs_;
  Scratch<std::byte> scratch_;
  size_t scratchBytes_;
  const linnet::RunContext* context_ = nullptr;
};

class ExecutionAdapter final : public Execution {
 public:
  explicit ExecutionAdapter(std::unique_ptr<ext::Execution> execution)
      : execution_(std::move(execution)) {}

  Task resize(ResizeContext& context) override {
    ResizeAdapter resized(context);
    ext::Task task = unwrap(execution_->resize(resized));
    if (!task || !std::in_range<int64_t>(resized.scratchBytes())) {
      fail(ErrorCode::kInternal, "its resize gave an empty task or an impossible scratch size");
    }
    return TaskAdapter(std::move(task), resized,
                       context.scratch<std::byte>(static_cast<int64_t>(resized.scratchBytes())));
  }

 private:
  std::unique_ptr<ext::Execution> execution_;
};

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

std::unique_ptr<Execution> adaptExecution(std::unique_ptr<ext::Execution> execution) {
  if (!execution) {
    fail(ErrorCode::kInternal, "its extension gave a null execution");
  }
  return std::make_unique<ExecutionAdapter>(std::move(execution));
}

}  // namespace linnet
