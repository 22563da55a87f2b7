#include "api/held_state.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/bindings.h"
#include "api/model.h"
#include "base/arithmetic.h"

namespace linnet {
namespace {

/// So that the first steps do not each plan anew.
constexpr int64_t kLeastCapacity = 64;

/// Leaves an input that holds no memory, but counts as set.
void vacate(Slot& input) {
  input.release();
  input.borrow({0}, nullptr);
}

void cutDenseCache(Slot& cache, int axis, int64_t length) {
  Dims dims = cache.dims();
  const int64_t rowBytes = byteSize(cache.type(), elementCount(dims, axis + 1, dims.size()));
  for (int64_t head = 1; head < elementCount(dims, 0, axis); ++head) {
    std::memmove(cache.data() + head * length * rowBytes,
                 cache.data() + head * dims[axis] * rowBytes, length * rowBytes);
  }
  dims[axis] = length;
  cache.extend(dims);
}

}  // namespace

HeldState::HeldState(const std::vector<TensorInfo>& inputs, const StateLayout& layout,
                     Executor& executor, const CompiledModel& compiled, Environment& environment)
    : inputs_(inputs),
      leader_(layout.leader),
      mostCapacity_(compiled.mostCapacity),
      executor_(executor),
      opening_(compiled.opening ? std::make_unique<Executor>(*compiled.opening, environment)
                                : nullptr) {
  if (layout.decoder && executor.graph().inputs.size() > inputs.size()) {
    buffers_.emplace(*layout.decoder, inputs.size(), executor, environment);
  }
  size_t buffers = 0;
  for (const StateLayout::Entry& entry : layout.entries) {
    held_.push_back({entry, entry.tokenAxis && buffers_ ? std::optional(buffers++) : std::nullopt});
    vacate(slotOf(held_.back()));
  }
}

void HeldState::accept(size_t input) {
  if (const auto held = std::ranges::find(held_, input, &Held::input); held != held_.end()) {
    held->place = Place::kInput;
    held->length = held->tokenAxis ? slotOf(*held).dims()[*held->tokenAxis] : 0;
  }
}

int64_t HeldState::batchSize() const {
  const Dims dims = leader_ ? executor_.input(*leader_).dims() : Dims();
  return dims.empty() ? 1 : dims[0];
}

Dims HeldState::startingShape(const Held& held) const {
  Dims dims = held.shape;
  for (int64_t& size : dims) {
    size = size < 0 ? checkedMultiply(-size, batchSize()) : size;
  }
  return dims;
}

Dims HeldState::currentShape(const Held& held) const {
  if (held.place == Place::kBuffer && buffers_) {
    return {buffers_->batch(), held.shape[1], held.length, held.shape[3]};
  }
  return held.place == Place::kInput ? slotOf(held).dims() : startingShape(held);
}

int64_t HeldState::bufferedLength() const {
  const auto found = std::ranges::find(held_, Place::kBuffer, &Held::place);
  return found != held_.end() ? found->length : 0;
}

int64_t HeldState::newTokens() const {
  return buffers_ ? executor_.input(buffers_->ports().tokens).dims()[1] : 0;
}

bool HeldState::opens() const {
  const std::optional<size_t> flag = buffers_ ? buffers_->ports().branch : std::nullopt;
  return flag && *executor_.input(*flag).data() == std::byte{0};
}

void HeldState::prepare(Step step) {
  for (const Held& held : held_) {
    if (held.place == Place::kNowhere && !held.buffer) {
      std::byte* const data = slotOf(held).allocate(startingShape(held));
      std::fill_n(data, slotOf(held).bytes(), std::byte{});
    }
  }
  if (!buffers_) {
    step(executor_);
    return;
  }
  if (opens()) {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      opening_->input(input).borrow(executor_.input(input));
    }
    for (const Held& held : held_) {
      if (held.buffer) {
        opening_->input(held.input).borrow(startingShape(held), nullptr);
      }
    }
    step(*opening_);
    return;
  }
  checkStep();
  CacheBuffers& buffers = *buffers_;
  const int64_t past = length();
  const int64_t total = checkedAdd(past, newTokens());
  fit(batchSize(), total, std::max(2 * buffers.capacity(), kLeastCapacity), [&] {
    for (Held& held : held_) {
      if (held.buffer && held.place == Place::kInput) {
        buffers.write(*held.buffer, slotOf(held).view());
        vacate(slotOf(held));
        held.place = past > 0 ? Place::kBuffer : Place::kNowhere;
      }
    }
    buffers.describeStep(past, total);
    step(executor_);
  });
}

/// The graph was compiled on the promise of these relations.
void HeldState::checkStep() const {
  const int64_t batch = batchSize();
  const int64_t past = length();
  const auto expect = [&](size_t input, const Dims& dims, const Dims& expected) {
    if (dims != expected) {
      fail(ErrorCode::kBadInput, "input ", quote(inputs_[input].name), " has the shape ", dims,
           "; expected ", expected, " for ", past, " cached tokens and ", newTokens(), " new");
    }
  };
  for (const Held& held : held_) {
    if (held.buffer) {
      expect(held.input, currentShape(held), {batch, held.shape[1], past, held.shape[3]});
    }
  }
  if (const std::optional<size_t> mask = buffers_ ? buffers_->ports().mask : std::nullopt) {
    expect(*mask, executor_.input(*mask).dims(), {batch, checkedAdd(past, newTokens())});
  }
  if (const auto positions = buffers_ ? buffers_->ports().positions : std::nullopt) {
    expect(*positions, executor_.input(*positions).dims(), {batch, newTokens()});
  }
}

void HeldState::fit(int64_t batch, int64_t needed, int64_t grown, FunctionRef<void()> step) {
  const int64_t capacity = buffers_ ? buffers_->capacity() : 0;
  const int64_t wanted = std::min(needed > capacity ? grown : capacity, mostCapacity_);
  for (int64_t spare = std::max<int64_t>(wanted - needed, 0); buffers_; spare /= 2) {
    try {
      buffers_->resize(batch, needed + spare, bufferedLength());
      step();
      return;
    } catch (const Failure& failure) {
      if (failure.error().code() != ErrorCode::kOutOfMemory || spare == 0) {
        throw;
      }
    }
  }
}

void HeldState::touchCaches() {
  if (buffers_) {
    buffers_->touch(bufferedLength());
  }
}

void HeldState::advance() {
  const bool opened = opens();
  for (size_t output = 0; opened && output < executor_.graph().outputs.size(); ++output) {
    executor_.output(output).forward(opening_->output(output));
  }
  Executor& results = opened ? *opening_ : executor_;
  for (const Held& held : held_) {
    if (!held.buffer || opened) {
      checkDeclaredShape(inputs_[held.input], results.output(held.output).dims(),
                         "the state that follows input");
    }
  }
  for (Held& held : held_) {
    if (held.buffer && !opened) {
      held.length += newTokens();
      held.place = held.length > 0 ? Place::kBuffer : Place::kNowhere;
    } else {
      slotOf(held).takeFrom(results.output(held.output));
      accept(held.input);
    }
  }
}

MemoryPlan HeldState::planMemory(std::vector<Dims> shapes) const {
  return buffers_ ? buffers_->planMemory(std::move(shapes)) : executor_.planMemory(shapes);
}

void HeldState::reset() {
  for (Held& held : held_) {
    held.place = Place::kNowhere;
    held.length = 0;
  }
}

Tensor HeldState::copy(size_t input) const {
  const auto held = std::ranges::find(held_, input, &Held::input);
  if (held == held_.end()) {
    fail(ErrorCode::kBadInput, "input ", quote(inputs_[input].name), " is not part of the state");
  }
  if (held->place == Place::kInput) {
    return unwrap(Tensor::copyOf(slotOf(*held).view()));
  }
  Tensor result = unwrap(Tensor::zeros(inputs_[input].type, toShape(currentShape(*held))));
  if (held->place == Place::kBuffer && buffers_) {
    buffers_->read(held->buffer.value_or(0), result.mutableView());
  }
  return result;
}

int64_t HeldState::length() const {
  int64_t longest = 0;
  for (const Held& held : held_) {
    longest = std::max(longest, held.length);
  }
  return longest;
}

void HeldState::truncate(int64_t length) {
  if (length < 0 || length > this->length()) {
    fail(ErrorCode::kBadOption, "the caches cannot be cut to ", length, " tokens; they hold ",
         this->length());
  }
  const int64_t longest = this->length();
  for (const Held& held : held_) {
    requireSupported(length == longest || held.length == longest, "input ",
                     quote(inputs_[held.input].name),
                     " does not hold each token apart, so the state can be reset but not cut");
  }
  for (Held& held : held_) {
    if (held.length > length) {
      if (held.place == Place::kInput) {
        cutDenseCache(slotOf(held), held.tokenAxis.value_or(0), length);
      }
      held.length = length;
      held.place = length > 0 ? held.place : Place::kNowhere;
    }
  }
}

void HeldState::reserve(int64_t length) {
  if (length < 0) {
    fail(ErrorCode::kBadOption, "room cannot be made for ", length, " tokens");
  }
  length = std::min(length, mostCapacity_);
  if (buffers_ && length > buffers_->capacity()) {
    // Room to spare is resident too. This much still keeps the moves few for a caller who reserves
    // a token at a time.
    constexpr int64_t kLeastGrowth = 128;
    const int64_t capacity = buffers_->capacity();
    const int64_t grown = capacity + std::max(capacity / 8, std::min(capacity, kLeastGrowth));
    fit(bufferedLength() > 0 ? buffers_->batch() : batchSize(), length, grown, [] {});
  }
}

}  // namespace linnet
