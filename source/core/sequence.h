/// Sequences of tensors, as a run holds them.
///
/// A sequence is a range of the entries of a list, and sequences share both lists and tensors. To
/// add at either end of one that spans its whole list, we simply lengthen the list: the others that
/// share it still see only their own entries. So a Loop builds a sequence of n tensors, forwards or
/// backwards, in time linear in n. Any other change copies the entries, but never a tensor.
///
/// Lists and tensors count their references, and go back to the session's store after the last one.
/// The store hands them out in the same order in each run, so a run that repeats an earlier one's
/// shapes finds buffers that fit, and allocates nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/dims.h"
#include "base/element_type.h"

namespace linnet {

struct Environment;

/// It must outlive its sequences.
class SequenceStore {
 public:
  explicit SequenceStore(Environment& environment);
  SequenceStore(const SequenceStore&) = delete;
  ~SequenceStore();

  /// Frees all that it keeps for reuse. No sequence may be left.
  void release();

 private:
  friend class Sequence;
  struct Element;
  struct List;
  struct Pools;

  Environment& environment_;
  std::unique_ptr<Pools> pools_;
};

/// A value that is cheap to copy. It begins empty.
class Sequence {
 public:
  Sequence() = default;
  Sequence(const Sequence& other);
  Sequence& operator=(const Sequence& other);
  ~Sequence();

  int64_t size() const { return size_; }
  const Dims& dims(int64_t index) const;
  const std::byte* data(int64_t index) const;

  /// The first `count` tensors.
  Sequence prefix(int64_t count) const;

  /// These add a tensor, within the memory limit, and return its memory for the caller to fill.
  std::byte* append(DataType type, const Dims& dims, SequenceStore& store);
  std::byte* prepend(DataType type, const Dims& dims, SequenceStore& store);

  /// Adds the tensors of another sequence, from `first` up to `end`.
  void append(const Sequence& source, int64_t first, int64_t end);

 private:
  enum class End : uint8_t { kFront, kBack };

  SequenceStore::Element& at(int64_t index) const;
  std::byte* add(End end, DataType type, const Dims& dims, SequenceStore& store);

  /// Makes sure that the sequence spans its whole list.
  void takeWholeList(SequenceStore& store);
  void addShared(End end, SequenceStore::Element& element);
  void dropList();

  SequenceStore::List* list_ = nullptr;  ///< Null if it is empty.
  int64_t first_ = 0;                    ///< The number of its first entry in the list.
  int64_t size_ = 0;
};

}  // namespace linnet
