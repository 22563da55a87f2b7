/// What the gathers and scatters share: indices, checked and turned into offsets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/cpu_context.h"
#include "base/function_ref.h"

namespace linnet::cpu {

[[noreturn]] void refuseIndex(int64_t index, int64_t size);

/// A position in [0, size) from an index that may count from the end. Any other is bad input.
inline int64_t checkedPosition(int64_t index, int64_t size) {
  const int64_t position = index < 0 ? index + size : index;
  if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) [[unlikely]] {
    refuseIndex(index, size);
  }
  return position;
}

/// One entry of an input that is int32 or int64.
inline int64_t indexAt(DataType type, const void* indices, int64_t entry) {
  return type == kInt64 ? static_cast<const int64_t*>(indices)[entry]
                        : static_cast<const int32_t*>(indices)[entry];
}

/// The runs of bytes in input 0 that the indices in input 1 pick out, in order.
class Selection {
 public:
  /// Takes the byte offsets of the runs from number `first` on.
  using Visitor = FunctionRef<void(const int64_t* offsets, int64_t first, int64_t count)>;

  /// As Gather picks: whole slices of an axis.
  static Selection ofSlices(const Context& context);

  /// As GatherElements and ScatterElements pick.
  static Selection ofElements(const Context& context);

  /// As GatherND and ScatterND pick.
  static Selection ofTuples(const Context& context, int batchAxes);

  int64_t count() const { return count_; }
  int64_t runBytes() const { return runBytes_; }

  /// All that is left to do when the runs are empty.
  Task planIndexCheck() const;

  /// Works out the offsets of the runs from `begin` up to `end`, in batches.
  void visit(const void* indices, int64_t begin, int64_t end, Visitor visitor) const;

 private:
  explicit Selection(const Context& context);

  /// Runs are numbered by their position in a grid. Each axis of it moves through the data and
  /// through the indices, by bytes and by elements.
  void addGridAxis(int64_t size, int64_t dataStride, int64_t indexStride);
  void addIndexedAxis(int64_t size, int64_t dataStride);

  template <typename Index>
  void resolveRow(const Index* indices, int64_t base, int64_t count, int64_t* offsets) const;

  Dims grid_;
  Dims dataStrides_;
  Dims indexStrides_;

  /// For each index of a tuple.
  Dims indexedSizes_;
  Dims indexedStrides_;

  DataType indexType_;
  int64_t runBytes_;
  int64_t count_ = 1;
};

}  // namespace linnet::cpu
