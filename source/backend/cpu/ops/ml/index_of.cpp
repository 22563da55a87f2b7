/// Finds each element among some constant keys, in a hash table with open addressing.

#include <bit>
#include <cmath>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "ops/ml/scores.h"

namespace linnet::cpu {
namespace {

class KeyTable {
 public:
  explicit KeyTable(const Constant& keys)
      : holdsReals_(keys.type() == kFloat64),
        absent_(keys.count()),
        // At most a quarter full, so that most searches end at their first slot.
        slots_(std::bit_ceil(static_cast<size_t>(4 * absent_ + 2)), {0, absent_}),
        shift_(std::countl_zero(slots_.size() - 1)) {
    for (int64_t index = 0; index < absent_; ++index) {
      const uint64_t key = keyAt(keys.data(), index);
      slots_[slotOf(key)] = {key, index};
    }
  }

  /// The positions are `__restrict` so that the table's members can stay in registers.
  void find(const std::byte* elements, int64_t begin, int64_t end,
            int64_t* __restrict positions) const {
    for (int64_t index = begin; index < end; ++index) {
      positions[index] = slots_[slotOf(keyAt(elements, index))].position;
    }
  }

 private:
  struct Slot {
    uint64_t key;
    int64_t position;
  };

  /// The bits of an element, which are the same for both zeros and for every NaN.
  uint64_t keyAt(const std::byte* elements, int64_t index) const {
    if (!holdsReals_) {
      return reinterpret_cast<const uint64_t*>(elements)[index];
    }
    const double real = reinterpret_cast<const double*>(elements)[index];
    return std::isnan(real) ? UINT64_MAX : std::bit_cast<uint64_t>(real + 0.0);
  }

  /// The key's slot, or the empty one that it would take.
  size_t slotOf(uint64_t key) const {
    // 2^64 over the golden ratio spreads neighbouring keys most evenly.
    size_t slot = key * 0x9E3779B97F4A7C15 >> shift_;
    while (slots_[slot].key != key && slots_[slot].position != absent_) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  bool holdsReals_;
  int64_t absent_;
  std::vector<Slot> slots_;
  int shift_;
};

Task planIndexOf(Context& context) {
  const Constant* keys = context.takeConstant(1);
  require(keys != nullptr, "the keys must be constant");
  const Loop loop{.count = context.input(0).count(), .flopsPerItem = 64};
  return [table = KeyTable(*keys), loop](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      table.find(run.input(0), begin, end, run.output<int64_t>(0));
    });
  };
}

}  // namespace

void addIndexOf(CreatorRegistry& registry) {
  registry.add(kIndexOf, {.plan = planIndexOf, .types = {kFloat64, kInt64}});
}

}  // namespace linnet::cpu
