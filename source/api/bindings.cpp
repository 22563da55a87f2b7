#include "api/bindings.h"

#include <algorithm>
#include <cstdint>

#include "api/conversion.h"
#include "api/model.h"

namespace linnet {
namespace {

[[noreturn]] void refuseName(const Texts& names, std::string_view name, const char* kind) {
  constexpr size_t kMostListed = 16;
  std::string listed = names.empty() ? "none" : "";
  for (size_t index = 0; index < std::min(names.size(), kMostListed); ++index) {
    listed += concat(index > 0 ? ", " : "", quote(names[index]));
  }
  fail(ErrorCode::kBadInput, "the model has no ", kind, " named ", quote(name), "; it has ", listed,
       names.size() > kMostListed ? ", ..." : "");
}

void checkPosition(size_t index, size_t count, const char* kind) {
  if (index >= count) {
    fail(ErrorCode::kBadInput, "there is no ", kind, " ", index, "; the model has ", count);
  }
}

/// Runs `action`, and names an input or output in what it throws.
template <typename Action>
void onBehalfOf(const char* kind, const std::string& name, const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    failWithin(failure, kind, " ", quote(name));
  }
}

void checkBindable(const TensorView& view, DataType type) {
  checkView(view);
  if (view.type() != type) {
    fail(ErrorCode::kBadInput, "the memory is of type ", view.type(), "; expected ", type);
  }
  if (reinterpret_cast<uintptr_t>(view.data()) % std::max<int64_t>(sizeOf(type), 1) != 0) {
    fail(ErrorCode::kBadInput, "the memory is not aligned for ", type);
  }
}

void checkDeclaredShape(const TensorInfo& info, const Dims& dims) {
  const auto fits = [](const Dimension& declared, int64_t size) {
    return declared.size.value_or(size) == size;
  };
  if (info.shape &&
      !std::equal(info.shape->begin(), info.shape->end(), dims.begin(), dims.end(), fits)) {
    fail(ErrorCode::kBadInput, "the shape is ", dims, "; expected ", toString(*info.shape));
  }
}

std::span<const std::byte> contentOf(const Slot& slot) {
  return {slot.data(), slot.data() != nullptr ? static_cast<size_t>(slot.bytes()) : 0};
}

}  // namespace

void checkDeclaredShape(const TensorInfo& input, const Dims& dims, const char* subject) {
  onBehalfOf(subject, input.name, [&] { checkDeclaredShape(input, dims); });
}

Bindings::Bindings(const std::vector<TensorInfo>& inputs, const StateLayout& state,
                   Executor& executor)
    : inputs_(inputs),
      state_(state),
      outputNames_(executor.graph().outputNames),
      executor_(executor),
      outputs_(outputNames_.size(), Holder::kNone) {
  for (const TensorInfo& input : inputs) {
    inputIndices_.emplace(input.name, inputNames_.size());
    inputNames_.push_back(input.name);
  }
  for (size_t index = 0; index < outputNames_.size(); ++index) {
    outputIndices_.emplace(outputNames_[index], index);
  }
}

size_t Bindings::inputIndex(std::string_view name) const {
  const auto found = inputIndices_.find(name);
  if (found == inputIndices_.end()) {
    refuseName(inputNames_, name, "input");
  }
  return found->second;
}

size_t Bindings::outputIndex(std::string_view name) const {
  const auto found = outputIndices_.find(name);
  if (found == outputIndices_.end()) {
    refuseName(outputNames_, name, "output");
  }
  return found->second;
}

void Bindings::setInput(size_t index, const TensorView& value, LayoutChange change) {
  checkPosition(index, inputs_.size(), "input");
  onBehalfOf("input", inputNames_[index], [&] {
    Slot& slot = executor_.input(index);
    checkView(value);
    const Dims dims = rearranged(value.shape(), change);
    checkDeclaredShape(inputs_[index], dims);
    checkRepresentable(value, slot.type());
    if (overlap(bytesOf(value), slot.ownMemory())) {
      fail(ErrorCode::kBadInput, "the value is the session's own copy of this input");
    }
    convert(value, slot.type(), slot.allocate(dims), change);
  });
}

void Bindings::bindInput(size_t index, const TensorView& value) {
  checkPosition(index, inputs_.size(), "input");
  onBehalfOf("input", inputNames_[index], [&] {
    Slot& slot = executor_.input(index);
    if (std::ranges::count(state_.entries, index, &StateLayout::Entry::input) > 0) {
      fail(ErrorCode::kBadInput, "it is part of the state, so it can be set but not bound");
    }
    checkBindable(value, slot.type());
    checkDeclaredShape(inputs_[index], toDims(value.shape()));
    checkApartFromOutputs(bytesOf(value), outputs_.size());
    slot.release();
    slot.borrow(toDims(value.shape()), value.data());
  });
}

void Bindings::bindOutput(size_t index, const MutableTensorView& buffer) {
  checkOutput(index);
  Slot& slot = executor_.output(index);
  if (buffer.type() == kUndefined) {
    slot.unbind();
    return;
  }
  onBehalfOf("output", outputNames_[index], [&] {
    checkBindable(buffer, slot.type());
    checkApartFromOutputs(bytesOf(buffer), index);
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (overlap(bytesOf(buffer), contentOf(executor_.input(input)))) {
        fail(ErrorCode::kBadInput, "the memory overlaps input ", quote(inputNames_[input]));
      }
    }
    slot.bind({static_cast<std::byte*>(buffer.data()), buffer.byteSize()}, outputNames_[index]);
  });
  outputsHaveMemory_ = true;
}

TensorView Bindings::output(size_t index) const {
  checkOutput(index);
  if (outputs_[index] == Holder::kNone || outputs_[index] == Holder::kOnlySized) {
    fail(ErrorCode::kBadInput, "output ", quote(outputNames_[index]),
         " has no value until a run succeeds");
  }
  return executor_.output(index).view();
}

Shape Bindings::outputShape(size_t index) const {
  checkOutput(index);
  if (outputs_[index] == Holder::kNone) {
    fail(ErrorCode::kBadInput, "output ", quote(outputNames_[index]), " has no shape yet");
  }
  return toShape(executor_.output(index).dims());
}

std::vector<Dims> Bindings::checkInputShapes(std::span<const Shape> shapes) const {
  if (shapes.size() != inputs_.size()) {
    fail(ErrorCode::kBadInput, shapes.size(), " shapes were given; expected ", inputs_.size());
  }
  std::vector<Dims> checked;
  for (size_t index = 0; index < shapes.size(); ++index) {
    onBehalfOf("input", inputNames_[index], [&] {
      checkTypeAndShape(inputs_[index].type, shapes[index]);
      checkDeclaredShape(inputs_[index], checked.emplace_back(toDims(shapes[index])));
    });
  }
  return checked;
}

void Bindings::checkInputsSet() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (executor_.input(index).data() == nullptr) {
      fail(ErrorCode::kBadInput, "input ", quote(inputNames_[index]), " has not been set");
    }
  }
}

void Bindings::forgetResults() {
  std::fill(outputs_.begin(), outputs_.end(), Holder::kNone);
}

void Bindings::acceptSizes() {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index] = executor_.resizeSizes(index) ? Holder::kOnlySized : Holder::kNone;
  }
}

void Bindings::acceptResults() {
  outputsHaveMemory_ = true;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const bool isBound = !executor_.output(index).boundMemory().empty();
    outputs_[index] = isBound ? Holder::kCaller : Holder::kSession;
  }
}

void Bindings::checkOutput(size_t index) const {
  checkPosition(index, outputs_.size(), "output");
  if (std::ranges::count(state_.entries, index, &StateLayout::Entry::output) > 0) {
    fail(ErrorCode::kBadInput, "output ", quote(outputNames_[index]),
         " goes into the state, which copyState reads");
  }
}

void Bindings::checkApartFromOutputs(std::span<const std::byte> memory, size_t except) const {
  for (size_t index = 0; outputsHaveMemory_ && index < outputs_.size(); ++index) {
    const Slot& slot = executor_.output(index);
    if (index != except && overlap(memory, slot.boundMemory())) {
      fail(ErrorCode::kBadInput, "the memory overlaps what is bound to output ",
           quote(outputNames_[index]));
    }
    if (outputs_[index] == Holder::kSession && overlap(memory, contentOf(slot))) {
      fail(ErrorCode::kBadInput, "the memory is that of output ", quote(outputNames_[index]),
           ", which the next run overwrites; setInput copies it");
    }
  }
}

}  // namespace linnet
