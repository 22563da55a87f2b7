#include "api/cache_buffers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/conversion.h"
#include "base/arithmetic.h"
#include "system/pages.h"

namespace linnet {

using cpu::kCacheTokenAxis;
using cpu::PaddedInput;

Dims withTokens(Dims cache, int64_t tokens) {
  cache[kCacheTokenAxis] = tokens;
  return cache;
}

CacheBuffers::CacheBuffers(const cpu::DecoderPorts& ports, size_t inputCount, Executor& executor,
                           Environment& environment)
    : ports_(ports),
      inputCount_(inputCount),
      executor_(executor),
      block_(kUInt8, Slot::kCallerScope, environment) {
  padded(PaddedInput::kTotal).borrow({}, &total_);
  padded(PaddedInput::kSlack).borrow({}, &slack_);
}

int64_t CacheBuffers::rowBytes(size_t cache) const {
  return byteSize(buffer(cache).type(), ports_.caches[cache].size);
}

std::vector<int64_t> CacheBuffers::offsets(int64_t batch, int64_t capacity) const {
  std::vector<int64_t> starts{0};
  for (size_t cache = 0; cache < ports_.caches.size(); ++cache) {
    const int64_t bytes =
        elementCount(Dims{batch, ports_.caches[cache].heads, capacity, rowBytes(cache)});
    starts.push_back(checkedAdd(starts.back(), checkedAdd(bytes, -bytes & (kAlignment - 1))));
  }
  return starts;
}

std::byte* CacheBuffers::head(size_t cache, int64_t index) const {
  return buffer(cache).data() + index * capacity_ * rowBytes(cache);
}

void CacheBuffers::resize(int64_t batch, int64_t capacity, int64_t length) {
  if (batch == batch_ && capacity == capacity_ && block_.data() != nullptr) {
    return;
  }
  const std::vector<int64_t> before = offsets(batch_, capacity_);
  const std::vector<int64_t> after = offsets(batch, capacity);
  const bool grows = capacity > capacity_;
  if (length == 0) {
    block_.allocate({after.back()});
  } else if (grows) {
    block_.extend({after.back()});
  }
  // A whole huge page could be more than a short cache.
  avoidHugeTail({block_.data(), static_cast<size_t>(after.back())});
  // The heads spread out from the last, and close up from the first.
  const size_t count = ports_.caches.size();
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t cache = grows ? count - 1 - turn : turn;
    const cpu::DecoderPorts::Cache& sizes = ports_.caches[cache];
    const int64_t heads = length > 0 ? batch * sizes.heads : 0;
    for (int64_t step = 0; step < heads; ++step) {
      const int64_t index = grows ? heads - 1 - step : step;
      std::memmove(block_.data() + after[cache] + index * capacity * rowBytes(cache),
                   block_.data() + before[cache] + index * capacity_ * rowBytes(cache),
                   length * rowBytes(cache));
    }
    buffer(cache).borrow({batch, sizes.heads, capacity, sizes.size}, block_.data() + after[cache]);
  }
  batch_ = batch;
  capacity_ = capacity;
  block_.extend({after.back()});
}

void CacheBuffers::touch(int64_t length) {
  for (size_t cache = 0; cache < ports_.caches.size(); ++cache) {
    for (int64_t index = 0; index < batch_ * ports_.caches[cache].heads; ++index) {
      std::fill(head(cache, index) + length * rowBytes(cache), head(cache, index + 1), std::byte{});
    }
  }
}

void CacheBuffers::write(size_t cache, const TensorView& source) {
  const Shape& shape = source.shape();
  const int64_t count = shape[kCacheTokenAxis] * shape[3];
  const auto* rows = static_cast<const std::byte*>(source.data());
  for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
    convert({source.type(), rows + byteSize(source.type(), index * count), {count}},
            buffer(cache).type(), head(cache, index), LayoutChange::kNone);
  }
}

void CacheBuffers::read(size_t cache, const MutableTensorView& target) const {
  const Shape& shape = target.shape();
  const int64_t count = shape[kCacheTokenAxis] * shape[3];
  auto* rows = static_cast<std::byte*>(target.data());
  for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
    convert({buffer(cache).type(), head(cache, index), {count}}, target.type(),
            rows + byteSize(target.type(), index * count), LayoutChange::kNone);
  }
}

void CacheBuffers::describeStep(int64_t past, int64_t total) {
  total_ = total;
  slack_ = capacity_ - total;
  for (size_t cache = 0; cache < ports_.caches.size(); ++cache) {
    padded(PaddedInput::past(cache))
        .borrow(withTokens(buffer(cache).dims(), past + slack_), nullptr);
  }
  if (ports_.mask) {
    padMask(executor_.input(*ports_.mask));
  }
}

void CacheBuffers::padMask(Slot& mask) {
  const Dims given = mask.dims();
  const Dims full = {batch_, capacity_};
  // So that the caller can set a longer one at each step, and allocate nothing.
  if (mask.data() == mask.ownMemory().data()) {
    mask.extend(full);
    mask.extend(given);
  }
  const int64_t givenBytes = byteSize(mask.type(), total_);
  std::byte* target = padded(PaddedInput::kMask).allocate(full);
  for (int64_t row = 0; row < batch_; ++row) {
    target = std::copy_n(mask.data() + row * givenBytes, givenBytes, target);
    target = std::fill_n(target, byteSize(mask.type(), slack_), std::byte{});
  }
}

MemoryPlan CacheBuffers::planMemory(std::vector<Dims> shapes) const {
  shapes.resize(executor_.graph().inputs.size());
  const std::span<Dims> added = std::span(shapes).subspan(inputCount_);
  const int64_t tokens = shapes[ports_.tokens][1];
  added[PaddedInput::kMask] = ports_.mask ? shapes[*ports_.mask] : Dims{0, 0};
  int64_t unstored = 0;
  for (size_t cache = 0; cache < ports_.caches.size(); ++cache) {
    const Dims past = std::exchange(shapes[ports_.caches[cache].input], {0});
    added[PaddedInput::past(cache)] = past;
    added[PaddedInput::buffer(cache)] = withTokens(past, checkedAdd(past[kCacheTokenAxis], tokens));
    unstored =
        checkedAdd(unstored, byteSize(padded(PaddedInput::past(cache)).type(), elementCount(past)));
  }
  MemoryPlan plan = executor_.planMemory(shapes);
  plan.separate -= unstored;
  return plan;
}

}  // namespace linnet
