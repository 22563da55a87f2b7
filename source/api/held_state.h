/// The values that a session holds from one run to the next.
///
/// Most are simply inputs, each of which takes the value of its output when a run succeeds. A
/// decoder's caches are instead buffers with room to spare, which the run writes into, wherever
/// fusions/attention/caches_in_place.h can arrange that. A run then succeeds by counting its new
/// tokens into their length.
#pragma once

#include <linnet/interpreter.h>

#include <vector>

#include "api/state_pairs.h"
#include "base/function_ref.h"
#include "core/executor.h"

namespace linnet {

class HeldState {
 public:
  /// All three must outlive it.
  HeldState(const std::vector<TensorInfo>& inputs, const StateLayout& layout, Executor& executor);

  /// Takes the value that the caller has just set, if the input is part of the state.
  void absorb(size_t input);

  /// Gives the state's inputs their values, and calls `step`, which plans or runs. If memory is
  /// short it tries again with less room to spare. The model's other inputs must be set.
  void prepare(FunctionRef<void()> step);

  /// After a run that succeeded.
  void advance();

  /// For these shapes of the model's inputs, and caches with no room to spare.
  MemoryPlan planMemory(std::vector<Dims> shapes) const;

  /// As in Session.
  void reset();
  Tensor copy(size_t input) const;
  int64_t length() const;
  void truncate(int64_t length);
  void reserve(int64_t length);

 private:
  struct Held : StateLayout::Entry {
    Slot* storage = nullptr;
    bool isInPlace = false;
    bool isSet = false;  ///< Otherwise it is zeros, or empty, at any batch size.
    int64_t length = 0;  ///< Of a cache.
  };

  Slot& padded(size_t input) const { return executor_.input(inputs_.size() + input); }
  int64_t batchSize() const;
  Dims startingShape(const Held& held) const;
  void checkStep(const cpu::DecoderPorts& ports) const;
  void fit(int64_t needed, FunctionRef<void()> step);
  void setCapacity(int64_t capacity);
  void describeStep(const cpu::DecoderPorts& ports);
  void padMask(Slot& mask);

  const std::vector<TensorInfo>& inputs_;
  const StateLayout& layout_;
  Executor& executor_;
  const cpu::DecoderPorts* decoder_;  ///< Null unless the caches are in place.
  std::vector<Held> held_;
  int64_t capacity_ = 0;

  // For the run in progress.
  int64_t total_ = 0;
  int64_t slack_ = 0;
};

}  // namespace linnet
