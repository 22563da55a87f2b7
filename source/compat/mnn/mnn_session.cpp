#include "compat/mnn/mnn_session.h"

#include <algorithm>
#include <utility>

#include "compat/mnn/report.h"
#include "compat/mnn/tensor_access.h"

namespace MNN {
namespace {

using linnet::DataType;

constexpr double kFlopsPerMillionMultiplyAdds = 2e6;

/// MNN's programs expect every float as float32, and 64-bit integers and bools as int32.
DataType shownType(DataType type) {
  switch (type) {
    case DataType::kUndefined:
    case DataType::kFloat16:
    case DataType::kBFloat16:
    case DataType::kFloat64:
      return DataType::kFloat32;
    case DataType::kInt64:
    case DataType::kBool:
      return DataType::kInt32;
    default:
      return type;
  }
}

/// With -1 for what can vary, as also where the rank can.
std::vector<int> declaredSizes(const linnet::TensorInfo& info) {
  std::vector<int> sizes;
  for (const linnet::Dimension& dimension :
       info.shape.value_or(std::vector<linnet::Dimension>(1))) {
    const int64_t size = dimension.size.value_or(-1);
    sizes.push_back(std::in_range<int>(size) ? static_cast<int>(size) : -1);
  }
  return sizes;
}

std::unique_ptr<Tensor> declaredTensor(const linnet::TensorInfo& info, bool isInput) {
  auto tensor = TensorAccess::makeForSession(shownType(info.type), info.channelsLast);
  std::vector<int> sizes = declaredSizes(info);
  if (isInput && info.shape && !sizes.empty() && sizes[0] < 0) {
    sizes[0] = 1;
  }
  TensorAccess::setShape(*tensor, sizes);
  TensorAccess::allocate(*tensor);
  return tensor;
}

linnet::Status fitTo(Tensor& tensor, const linnet::Shape& shape) {
  if (shapeOf(tensor) != shape) {
    TensorAccess::setShape(tensor, toSizes(shape));
  }
  if (!TensorAccess::allocate(tensor)) {
    return linnet::Error(linnet::ErrorCode::kOutOfMemory,
                         "there is no memory for an output of shape " + shape.toString());
  }
  return {};
}

/// Calls a program's callback, if it has one, on tensors that borrow these views.
bool showOperator(const TensorCallBackWithInfo& callback, const linnet::OperatorEvent& event,
                  std::span<const linnet::TensorView> views) {
  if (!callback) {
    return true;
  }
  std::vector<std::unique_ptr<Tensor>> owners;
  std::vector<Tensor*> tensors;
  for (const linnet::TensorView& view : views) {
    if (view.data() != nullptr) {
      Tensor& tensor = *owners.emplace_back(TensorAccess::makeForSession(view.type(), false));
      TensorAccess::setShape(tensor, toSizes(view.shape()));
      tensor.buffer().host = static_cast<uint8_t*>(const_cast<void*>(view.data()));
      tensors.push_back(&tensor);
    }
  }
  const OperatorInfo info(std::string(event.name), std::string(event.op),
                          static_cast<float>(event.flops / kFlopsPerMillionMultiplyAdds));
  return callback(tensors, &info);
}

}  // namespace

Session::Session(linnet::Session session, Reopener reopen, const linnet::Interpreter& model,
                 const Schedule& schedule, size_t configCount, const SessionHints& hints)
    : session_(std::move(session)),
      reopen_(std::move(reopen)),
      configCount_(configCount),
      runsCallbacks_(hints.runsCallbacks) {
  for (const linnet::TensorInfo& info : model.inputs()) {
    inputs_.push_back({inputs_.size(), info, declaredTensor(info, true)});
    inputsByName_[info.name] = inputs_.back().tensor.get();
  }
  std::vector<linnet::TensorInfo> all = model.outputs();
  for (const std::string& name : schedule.options.extraOutputs) {
    all.push_back({name, DataType::kUndefined, std::nullopt});
  }
  for (const std::string& name : schedule.outputs) {
    const auto info = std::find_if(all.begin(), all.end(),
                                   [&](const linnet::TensorInfo& one) { return one.name == name; });
    outputs_.push_back(
        {static_cast<size_t>(info - all.begin()), *info, declaredTensor(*info, false)});
    outputsByName_[name] = outputs_.back().tensor.get();
  }
  if (!hints.defersResize && std::all_of(inputs_.begin(), inputs_.end(), [](const Port& port) {
        return shapeOf(*port.tensor).valid();
      })) {
    resize();
  }
}

void Session::resize() {
  const std::lock_guard lock(mutex_);
  resized_ = false;
  flops_.reset();
  for (Port& port : inputs_) {
    // A program may have changed a length itself, which leaves the strides behind.
    TensorAccess::setShape(*port.tensor, port.tensor->shape());
    if (!TensorAccess::allocate(*port.tensor)) {
      report(COMPUTE_SIZE_ERROR, "input '" + port.declared.name + "' needs resizeTensor first");
      return;
    }
    port.planned = shapeOf(*port.tensor);
  }
  resized_ = reportAny(sizeOutputs()) == NO_ERROR;
}

// Fixed sizes let more be folded at load, so they hold until a program asks for others.
linnet::Status Session::admitInputSizes() {
  const auto fits = [](const Port& port) {
    return std::ranges::equal(
        declaredSizes(port.declared), port.tensor->shape(),
        [](int declared, int size) { return declared < 0 || declared == size; });
  };
  if (!reopen_ || std::ranges::all_of(inputs_, fits)) {
    return {};
  }
  linnet::Result<linnet::Session> reopened = reopen_();
  if (!reopened) {
    return reopened.error();
  }
  session_ = *std::move(reopened);
  reopen_ = nullptr;
  return {};
}

linnet::Status Session::sizeOutputs() {
  for (Port& port : outputs_) {
    port.planned.reset();
  }
  linnet::Status status = admitInputSizes();
  status = status ? bindOutputs() : status;
  status = status ? passInputs() : status;
  status = status ? session_.resize() : status;
  for (Port& port : outputs_) {
    if (const linnet::Result<linnet::Shape> shape = session_.outputShape(port.index);
        status && shape) {
      port.planned = *shape;
      status = fitTo(*port.tensor, *shape);
    }
  }
  return status;
}

bool Session::isResized() const {
  return resized_ && std::all_of(inputs_.begin(), inputs_.end(), [](const Port& port) {
           return port.planned == shapeOf(*port.tensor) &&
                  TensorAccess::holdsElements(*port.tensor);
         });
}

linnet::Status Session::passInputs() {
  for (const Port& port : inputs_) {
    const linnet::TensorView view = TensorAccess::view(*port.tensor);
    if (linnet::Status status = view.type() == port.declared.type
                                    ? session_.bindInput(port.index, view)
                                    : session_.setInput(port.index, view);
        !status) {
      return status;
    }
  }
  return {};
}

linnet::Status Session::bindOutputs() {
  for (const Port& port : outputs_) {
    const linnet::MutableTensorView view = TensorAccess::view(*port.tensor);
    const bool fits = port.planned == view.shape() && view.type() == port.declared.type &&
                      TensorAccess::holdsElements(*port.tensor);
    if (linnet::Status status =
            session_.bindOutput(port.index, fits ? view : linnet::MutableTensorView());
        !status) {
      return status;
    }
  }
  return {};
}

linnet::Status Session::collectOutputs() {
  for (const Port& port : outputs_) {
    const linnet::Result<linnet::TensorView> result = session_.output(port.index);
    if (!result) {
      return result.error();
    }
    Tensor& tensor = *port.tensor;
    if (result->data() == tensor.host<void>() && result->shape() == shapeOf(tensor)) {
      continue;
    }
    tensor.buffer().type = toHalideType(shownType(result->type()));
    linnet::Status status = fitTo(tensor, result->shape());
    status = status ? linnet::copyTensor(*result, TensorAccess::view(tensor)) : status;
    if (!status) {
      return status;
    }
  }
  return {};
}

ErrorCode Session::run(const TensorCallBackWithInfo& before, const TensorCallBackWithInfo& after) {
  const std::lock_guard lock(mutex_);
  if (!isResized()) {
    return report(COMPUTE_SIZE_ERROR, "the session cannot run until resizeSession succeeds");
  }
  bool wantsSkip = false;
  const auto runObserved = [&] {
    return session_.run({.before =
                             [&](const linnet::OperatorEvent& event) {
                               wantsSkip = !showOperator(before, event, event.inputs);
                               return !wantsSkip;
                             },
                         .after =
                             [&](const linnet::OperatorEvent& event) {
                               return showOperator(after, event, event.outputs);
                             }});
  };
  linnet::Status status = bindOutputs();
  status = status ? passInputs() : status;
  if (status) {
    status = runsCallbacks_ && (before || after) ? runObserved() : session_.run();
  }
  if (wantsSkip) {
    return report(NOT_SUPPORT, "a callback cannot skip an operator");
  }
  if (!status && status.error().code() == linnet::ErrorCode::kCancelled) {
    return CALL_BACK_STOP;
  }
  return reportAny(status ? collectOutputs() : status);
}

std::optional<float> Session::countFlops() {
  if (flops_ || !isResized()) {
    return flops_;
  }
  // Unbound, so that the run leaves the program's outputs alone.
  for (const Port& port : outputs_) {
    static_cast<void>(session_.bindOutput(port.index, {}));
  }
  const linnet::Status passed = passInputs();
  const linnet::Result<linnet::Profile> profile = passed ? session_.profile() : passed.error();
  if (!profile) {
    report(profile.error());
    return std::nullopt;
  }
  double total = 0;
  for (const linnet::OperatorProfile& entry : profile->operators) {
    total += entry.flops;
  }
  flops_ = static_cast<float>(total / kFlopsPerMillionMultiplyAdds);
  return flops_;
}

bool Session::describe(Interpreter::SessionInfoCode code, void* answer) {
  const std::lock_guard lock(mutex_);
  switch (code) {
    case Interpreter::MEMORY: {
      const linnet::MemoryPlan plan = session_.memory();
      *static_cast<float*>(answer) =
          static_cast<float>(plan.weights + plan.arena + plan.separate) / (1 << 20);
      return true;
    }
    case Interpreter::FLOPS: {
      const std::optional<float> flops = countFlops();
      *static_cast<float*>(answer) = flops.value_or(0);
      return flops.has_value();
    }
    case Interpreter::BACKENDS:
      std::fill_n(static_cast<int*>(answer), configCount_, MNN_FORWARD_CPU);
      return true;
    case Interpreter::RESIZE_STATUS:
      *static_cast<int*>(answer) = isResized() ? 0 : 2;
      return true;
    case Interpreter::THREAD_NUMBER:
      *static_cast<int*>(answer) = session_.runtime().threads();
      return true;
    default:
      return false;
  }
}

}  // namespace MNN
