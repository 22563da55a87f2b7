#include "api/held_state.h"

#include <algorithm>
#include <cstring>

#include "api/bindings.h"
#include "api/conversion.h"
#include "base/arithmetic.h"

namespace linnet {
namespace {

using cpu::kCacheTokenAxis;
using cpu::PaddedInput;

/// So that the first steps do not each plan anew.
constexpr int64_t kLeastCapacity = 64;

Dims withTokens(Dims cache, int64_t tokens) {
  cache[kCacheTokenAxis] = tokens;
  return cache;
}

/// Gives each head of a cache room for `capacity` tokens, and keeps the first `length`.
void resizeHeads(Slot& cache, int64_t length, int64_t capacity) {
  const Dims before = cache.dims();
  const bool grows = capacity > before[kCacheTokenAxis];
  if (grows) {
    cache.extend(withTokens(before, capacity));
  }
  const int64_t heads = before[0] * before[1];
  const int64_t rowBytes = byteSize(cache.type(), before[3]);
  for (int64_t turn = 0; turn < heads; ++turn) {
    const int64_t head = grows ? heads - 1 - turn : turn;
    std::memmove(cache.data() + head * capacity * rowBytes,
                 cache.data() + head * before[kCacheTokenAxis] * rowBytes, length * rowBytes);
  }
  cache.extend(withTokens(before, capacity));
}

}  // namespace

HeldState::HeldState(const std::vector<TensorInfo>& inputs, const StateLayout& layout,
                     Executor& executor)
    : inputs_(inputs),
      layout_(layout),
      executor_(executor),
      decoder_(layout.decoder && executor.graph().inputs.size() > inputs.size() ? &*layout.decoder
                                                                                : nullptr) {
  size_t caches = 0;
  for (const StateLayout::Entry& entry : layout.entries) {
    const bool isInPlace = entry.isCache && decoder_ != nullptr;
    Slot& input = executor.input(entry.input);
    input.borrow({0}, nullptr);  // It counts as set.
    held_.push_back(
        {entry, isInPlace ? &padded(PaddedInput::buffer(caches++)) : &input, isInPlace});
  }
  if (decoder_ != nullptr) {
    padded(PaddedInput::kTotal).borrow({}, &total_);
    padded(PaddedInput::kSlack).borrow({}, &slack_);
  }
}

void HeldState::absorb(size_t input) {
  const auto held = std::ranges::find(held_, input, &Held::input);
  if (held == held_.end()) {
    return;
  }
  Slot& given = executor_.input(input);
  const Dims dims = given.dims();
  if (held->isInPlace) {
    if (dims[1] != held->shape[1] || dims[3] != held->shape[3]) {
      fail(ErrorCode::kBadInput, "input ", quote(inputs_[input].name), ": the shape is ", dims,
           "; expected ", held->shape[1], " heads of size ", held->shape[3]);
    }
    convert(given.view(), held->storage->type(), held->storage->allocate(dims),
            LayoutChange::kNone);
    given.release();
    given.borrow({0}, nullptr);
  }
  held->isSet = true;
  held->length = held->isCache ? dims[kCacheTokenAxis] : 0;
}

int64_t HeldState::batchSize() const {
  const Dims dims = layout_.leader ? executor_.input(*layout_.leader).dims() : Dims();
  return dims.empty() ? 1 : dims[0];
}

Dims HeldState::startingShape(const Held& held) const {
  Dims dims = held.shape;
  std::ranges::replace(dims, StateLayout::kBatch, batchSize());
  return dims;
}

void HeldState::prepare(FunctionRef<void()> step) {
  for (const Held& held : held_) {
    if (!held.isSet && !held.isInPlace) {
      std::byte* const data = held.storage->allocate(startingShape(held));
      std::fill_n(data, held.storage->bytes(), std::byte{});
    }
  }
  if (decoder_ == nullptr) {
    step();
    return;
  }
  total_ = checkedAdd(length(), executor_.input(decoder_->tokens).dims()[1]);
  checkStep(*decoder_);
  fit(total_, [&] {
    describeStep(*decoder_);
    step();
  });
}

/// The graph was compiled on the promise of these relations.
void HeldState::checkStep(const cpu::DecoderPorts& ports) const {
  const int64_t batch = batchSize();
  const int64_t past = length();
  const auto expect = [&](size_t input, const Dims& dims, const Dims& expected) {
    if (dims != expected) {
      fail(ErrorCode::kBadInput, "input ", quote(inputs_[input].name), " has the shape ", dims,
           "; expected ", expected, " for ", past, " cached tokens and ", total_ - past, " new");
    }
  };
  for (const Held& held : held_) {
    if (held.isInPlace && std::max(held.length, past) > 0) {
      const Dims dims = held.length > 0 ? held.storage->dims() : startingShape(held);
      expect(held.input, withTokens(dims, held.length), {batch, dims[1], past, dims[3]});
    }
  }
  if (ports.mask) {
    expect(*ports.mask, executor_.input(*ports.mask).dims(), {batch, total_});
  }
  if (ports.positions) {
    expect(*ports.positions, executor_.input(*ports.positions).dims(), {batch, total_ - past});
  }
}

void HeldState::fit(int64_t needed, FunctionRef<void()> step) {
  const int64_t wanted = needed > capacity_ ? std::max(2 * capacity_, kLeastCapacity) : capacity_;
  for (int64_t spare = std::max<int64_t>(wanted - needed, 0);; spare /= 2) {
    try {
      setCapacity(needed + spare);
      step();
      return;
    } catch (const Failure& failure) {
      if (failure.error().code() != ErrorCode::kOutOfMemory || spare == 0) {
        throw;
      }
    }
  }
}

void HeldState::setCapacity(int64_t capacity) {
  for (const Held& held : held_) {
    if (held.isInPlace && held.length == 0) {
      held.storage->allocate(withTokens(startingShape(held), capacity));
    } else if (held.isInPlace && held.storage->dims()[kCacheTokenAxis] != capacity) {
      resizeHeads(*held.storage, held.length, capacity);
    }
  }
  capacity_ = capacity;
}

void HeldState::describeStep(const cpu::DecoderPorts& ports) {
  slack_ = capacity_ - total_;
  const int64_t longestPast = length() + slack_;
  for (size_t cache = 0; cache < ports.caches.size(); ++cache) {
    const Dims& buffer = padded(PaddedInput::buffer(cache)).dims();
    padded(PaddedInput::past(cache)).borrow(withTokens(buffer, longestPast), nullptr);
  }
  if (ports.mask) {
    padMask(executor_.input(*ports.mask));
  }
}

void HeldState::padMask(Slot& mask) {
  const Dims given = mask.dims();
  const Dims full = {given[0], capacity_};
  // So that the caller can set a longer one at each step, and allocate nothing.
  if (mask.data() == mask.ownMemory().data()) {
    mask.extend(full);
    mask.extend(given);
  }
  const int64_t rowBytes = byteSize(mask.type(), total_);
  std::byte* target = padded(PaddedInput::kMask).allocate(full);
  for (int64_t row = 0; row < given[0]; ++row) {
    target = std::copy_n(mask.data() + row * rowBytes, rowBytes, target);
    target = std::fill_n(target, byteSize(mask.type(), slack_), std::byte{});
  }
}

void HeldState::advance() {
  for (const Held& held : held_) {
    if (!held.isInPlace) {
      checkDeclaredShape(inputs_[held.input], executor_.output(held.output).dims(),
                         "the state that follows input");
    }
  }
  for (Held& held : held_) {
    held.isSet = true;
    if (held.isInPlace) {
      held.length = total_;
    } else {
      held.storage->takeFrom(executor_.output(held.output));
      held.length = held.isCache ? held.storage->dims()[kCacheTokenAxis] : 0;
    }
  }
}

MemoryPlan HeldState::planMemory(std::vector<Dims> shapes) const {
  if (decoder_ == nullptr) {
    return executor_.planMemory(shapes);
  }
  int64_t unstored = 0;
  shapes.resize(executor_.graph().inputs.size());
  const std::span<Dims> added = std::span(shapes).subspan(inputs_.size());
  const int64_t tokens = shapes[decoder_->tokens][1];
  added[PaddedInput::kMask] = decoder_->mask ? shapes[*decoder_->mask] : Dims{0, 0};
  for (size_t cache = 0; cache < decoder_->caches.size(); ++cache) {
    const Dims past = std::exchange(shapes[decoder_->caches[cache].input], {0});
    added[PaddedInput::past(cache)] = past;
    added[PaddedInput::buffer(cache)] = withTokens(past, checkedAdd(past[kCacheTokenAxis], tokens));
    unstored = checkedAdd(unstored,
                          byteSize(padded(PaddedInput::past(cache)).type(), elementCount(past)));
  }
  MemoryPlan plan = executor_.planMemory(shapes);
  plan.separate -= unstored;
  return plan;
}

void HeldState::reset() {
  for (Held& held : held_) {
    held.isSet = false;
    held.length = 0;
  }
}

Tensor HeldState::copy(size_t input) const {
  const auto held = std::ranges::find(held_, input, &Held::input);
  if (held == held_.end()) {
    fail(ErrorCode::kBadInput, "input ", quote(inputs_[input].name), " is not part of the state");
  }
  const Slot& storage = *held->storage;
  const DataType type = inputs_[input].type;
  if (!held->isSet || (held->isCache && held->length == 0)) {
    return unwrap(Tensor::zeros(type, toShape(startingShape(*held))));
  }
  if (!held->isInPlace) {
    return unwrap(Tensor::copyOf(storage.view()));
  }
  const Dims& dims = storage.dims();
  Tensor result = unwrap(Tensor::zeros(type, toShape(withTokens(dims, held->length))));
  auto* target = static_cast<std::byte*>(result.mutableView().data());
  const int64_t count = held->length * dims[3];
  for (int64_t head = 0; head < dims[0] * dims[1]; ++head, target += byteSize(type, count)) {
    const int64_t offset = byteSize(storage.type(), head * dims[kCacheTokenAxis] * dims[3]);
    convert({storage.type(), storage.data() + offset, {count}}, type, target, LayoutChange::kNone);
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
  for (Held& held : held_) {
    if (held.length > length) {
      if (!held.isInPlace) {
        resizeHeads(*held.storage, length, length);
      }
      held.length = length;
      held.isSet = length > 0;
    }
  }
}

void HeldState::reserve(int64_t length) {
  if (length < 0) {
    fail(ErrorCode::kBadOption, "room cannot be made for ", length, " tokens");
  }
  if (decoder_ != nullptr && length > capacity_) {
    fit(std::max(length, this->length()), [] {});
  }
}

}  // namespace linnet
