/// The values that a session holds from one run to the next.
///
/// Most are simply inputs, each of which takes the value of its output when a run succeeds. A
/// decoder's caches are instead buffers with room to spare, which the run writes into, wherever
/// fusions/attention/caches_in_place.h can arrange that. A run then succeeds by counting its new
/// tokens into their length.
#pragma once

#include <linnet/interpreter.h>

#include <memory>
#include <optional>
#include <vector>

#include "api/cache_buffers.h"
#include "api/state_pairs.h"
#include "base/function_ref.h"

namespace linnet {

struct CompiledModel;

class HeldState {
 public:
  /// Plans or runs an executor.
  using Step = FunctionRef<void(Executor&)>;

  /// All must outlive it.
  HeldState(const std::vector<TensorInfo>& inputs, const StateLayout& layout, Executor& executor,
            const CompiledModel& compiled, Environment& environment);

  /// Takes the value that the caller has just set, if the input is part of the state.
  void accept(size_t input);

  /// Gives the state's inputs their values, and calls `step`. If memory is
  /// short it tries again with less room to spare. The model's other inputs must be set.
  void prepare(Step step);

  /// Whether the inputs as they stand choose a merged decoder's opening branch.
  bool opens() const;

  /// Has the system map the room that the caches have to spare, so that no run waits for it.
  void touchCaches();

  /// After a run that succeeded.
  void advance();

  /// As in Session.
  MemoryPlan planMemory(std::vector<Dims> shapes) const;
  void reset();
  Tensor copy(size_t input) const;
  int64_t length() const;
  void truncate(int64_t length);
  void reserve(int64_t length);

 private:
  /// kNowhere is zeros, or an empty cache, at any batch size.
  enum class Place { kNowhere, kInput, kBuffer };

  struct Held : StateLayout::Entry {
    std::optional<size_t> buffer{};  ///< For a cache that runs in place.
    Place place = Place::kNowhere;
    int64_t length = 0;  ///< Of a cache.
  };

  Slot& slotOf(const Held& held) const { return executor_.input(held.input); }
  int64_t batchSize() const;
  Dims startingShape(const Held& held) const;
  Dims currentShape(const Held& held) const;
  int64_t bufferedLength() const;
  int64_t newTokens() const;
  void checkStep() const;

  /// Makes room for `needed` tokens, and calls `step`. Buffers that must grow take `grown` tokens
  /// if they can.
  void fit(int64_t batch, int64_t needed, int64_t grown, FunctionRef<void()> step);

  const std::vector<TensorInfo>& inputs_;
  std::optional<size_t> leader_;
  int64_t mostCapacity_;
  Executor& executor_;
  std::optional<CacheBuffers> buffers_;
  std::unique_ptr<Executor> opening_;
  std::vector<Held> held_;
};

}  // namespace linnet
