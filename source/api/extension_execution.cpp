#include "api/extension_execution.h"

#include <utility>
#include <vector>

#include "api/boundary.h"
#include "core/slot.h"

namespace linnet {
namespace {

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

std::unique_ptr<Execution> adaptExecution(std::unique_ptr<ext::Execution> execution) {
  if (!execution) {
    fail(ErrorCode::kInternal, "its extension gave a null execution");
  }
  return std::make_unique<ExecutionAdapter>(std::move(execution));
}

}  // namespace linnet
