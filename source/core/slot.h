/// The tensors that cannot lie in the arena.
///
/// The arena is laid out for one segment at a time, and may be shared with other sessions, so
/// nothing in it outlasts a segment. A value that must, such as an input, an output or the state of
/// a Loop, has a slot. To avoid copies, a slot need not own its tensor: it can borrow another's
/// memory, as a subgraph does with its inputs, or write into memory that the caller has bound.
/// Borrowing is safe only while the lender's memory stays as it is, so each slot records the scope
/// of the memory that it points to, and the tensor is copied where it would outlast that scope.
#pragma once

#include <linnet/tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/dims.h"
#include "core/environment.h"
#include "memory/arena.h"

namespace linnet {

/// A dense tensor, whose elements are in a buffer of its own, bound by the caller, or borrowed.
/// Inside a model it may instead be a sequence, or an optional that is absent. Those look like
/// empty tensors, and are passed on by borrowing.
class Slot {
 public:
  /// A scope says how long memory stays as it is. The model's own values last for a run, and those
  /// of a subgraph, which has a higher scope, only until that runs again.
  static constexpr int kModelScope = 0;

  /// A session's inputs and bound outputs, which its caller may change after a run.
  static constexpr int kCallerScope = -1;

  Slot(DataType type, int scope, Environment& environment);
  Slot(const Slot&) = delete;
  ~Slot();

  DataType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int64_t bytes() const { return byteSize(type_, elementCount(dims_)); }

  /// Null while it holds nothing.
  std::byte* data() const { return data_; }
  TensorView view() const;

  const Sequence& sequence() const { return sequence_; }
  bool isAbsent() const { return isAbsent_; }

  /// That of the memory that the tensor is in, which is another slot's if it is borrowed.
  int dataScope() const { return dataScope_; }

  /// Makes room for a tensor. What it held is lost, unless the budget refuses.
  std::byte* allocate(const Dims& dims);

  /// The same, for a size that the budget has already accepted.
  std::byte* resize(const Dims& dims, int64_t bytes);

  /// Changes the shape of a tensor that `allocate` made room for, and keeps its leading bytes.
  void extend(const Dims& dims);

  /// How much `allocate` would add to the session's need.
  int64_t growthFor(int64_t bytes) const { return (isBound_ ? 0 : bytes) - neededBytes_; }

  /// Refers to memory that is never written through it.
  void borrow(const Dims& dims, const void* data);
  void borrow(const Slot& source);

  void hold(const Sequence& sequence);
  void makeAbsent();

  void copyFrom(const Slot& source);

  /// The same, from memory that will be written again before it is next read. If another slot owns
  /// it, the two may exchange their buffers instead, and the source then lies in this one's.
  void takeFrom(const Slot& source);

  /// Takes the value of a slot that stays as it is for as long. It is copied only into bound
  /// memory, and where an output of the model would otherwise lie in the caller's.
  void forward(const Slot& source);

  /// A slot whose memory this one's next tensor may be computed in, as nothing else will need it.
  void setDonor(const Slot* donor) { donor_ = donor; }
  const Slot* donor() const { return donor_; }

  /// A slot whose memory this one's next tensor is bound for. If their shapes agree, it may as well
  /// be computed there.
  void setDestination(const Slot* destination) { destination_ = destination; }
  const Slot* destination() const { return destination_; }

  /// Has `allocate` use the caller's memory. The name must outlive the binding.
  void bind(std::span<std::byte> memory, std::string_view name);
  void bindLike(const Slot& other);
  void unbind() { isBound_ = false; }
  bool isBound() const { return isBound_; }
  std::span<std::byte> boundMemory() const { return isBound_ ? bound_ : std::span<std::byte>(); }

  /// Forgets a tensor of the last run, but keeps its buffer. An input stays.
  void retire();

  /// Frees as much of its buffer as the tensor does not need.
  void trim();

  /// Frees its buffer and holds nothing. A binding stays.
  void release();

  /// Its buffer, whether or not the tensor is there.
  std::span<const std::byte> ownMemory() const;

 private:
  bool usesBuffer() const { return data_ != nullptr && data_ == buffer_.data(); }
  void account(int64_t neededBytes, int64_t spareBytes);

  void watch();

  /// Tells the budget that the buffer is about to hold this much, and has it make room.
  void announce(int64_t bytes);

  DataType type_;
  int scope_;
  int dataScope_;
  Dims dims_;
  std::byte* data_ = nullptr;
  Slot* owner_ = nullptr;  ///< The slot that put the tensor into a buffer of its own, if any did.
  const Slot* donor_ = nullptr;
  const Slot* destination_ = nullptr;
  Sequence sequence_;
  bool isAbsent_ = false;

  Buffer buffer_;
  MemoryBudget& budget_;
  Workers& workers_;
  std::optional<MemoryBudget::SlotEntry> watched_;
  int64_t neededBytes_ = 0;
  int64_t spareBytes_ = 0;

  bool isBound_ = false;
  std::span<std::byte> bound_;
  std::string_view boundName_;
};

Shape toShape(const Dims& dims);
Dims toDims(const Shape& shape);

}  // namespace linnet
