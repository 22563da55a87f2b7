#pragma once

#include <linnet/tensor.h>

#include <vector>

#include "backend/cpu/fusions/attention/caches_in_place.h"
#include "core/executor.h"

namespace linnet {

/// The shape of a cache at another length.
Dims withTokens(Dims cache, int64_t tokens);

/// The memory of a decoder's caches that are in place, and the other inputs that its graph then
/// has. The caches lie in one block, where huge pages waste little.
class CacheBuffers {
 public:
  /// The graph's padded inputs follow the model's `inputCount`. The ports must outlive it.
  CacheBuffers(const cpu::DecoderPorts& ports, size_t inputCount, Executor& executor,
               Environment& environment);

  const cpu::DecoderPorts& ports() const { return ports_; }
  int64_t batch() const { return batch_; }
  int64_t capacity() const { return capacity_; }

  /// Keeps the first `length` tokens, which must be 0 at another batch size. A refusal loses none.
  void resize(int64_t batch, int64_t capacity, int64_t length);

  /// Writes to all the room after `length` tokens.
  void touch(int64_t length);

  /// These copy a dense cache in or out, converting its type.
  void write(size_t cache, const TensorView& source);
  void read(size_t cache, const MutableTensorView& target) const;

  /// Sets the padded inputs for a run.
  void describeStep(int64_t past, int64_t total);

  /// For these shapes of the model's inputs, with no room to spare.
  MemoryPlan planMemory(std::vector<Dims> shapes) const;

 private:
  Slot& padded(size_t input) const { return executor_.input(inputCount_ + input); }
  Slot& buffer(size_t cache) const { return padded(cpu::PaddedInput::buffer(cache)); }
  int64_t rowBytes(size_t cache) const;

  /// Where each cache begins in the block, and then its end.
  std::vector<int64_t> offsets(int64_t batch, int64_t capacity) const;

  std::byte* head(size_t cache, int64_t index) const;
  void padMask(Slot& mask);

  const cpu::DecoderPorts& ports_;
  size_t inputCount_;
  Executor& executor_;
  Slot block_;
  int64_t batch_ = 0;
  int64_t capacity_ = 0;

  // For the run in progress.
  int64_t total_ = 0;
  int64_t slack_ = 0;
};

}  // namespace linnet
