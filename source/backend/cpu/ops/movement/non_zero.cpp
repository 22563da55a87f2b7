#include <algorithm>
#include <array>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/order_keys.h"

namespace linnet::cpu {
namespace {

/// Lists the flat positions of the elements that are not zero, and returns how many there are.
int64_t findNonZeros(DataType type, const std::byte* elements, int64_t count, int64_t* found,
                     CancelPoll& poll) {
  constexpr int64_t kBatch = 256;
  const OrderKeys reader(type);
  std::array<uint64_t, kBatch> keys;
  int64_t hits = 0;
  for (int64_t first = 0; first < count; first += kBatch) {
    const int64_t taken = std::min(kBatch, count - first);
    poll.step(taken);
    reader.read(elements + first * sizeOf(type), 1, taken, keys.data());
    for (int64_t index = 0; index < taken; ++index) {
      found[hits] = first + index;
      hits += keys[index] != reader.zero() ? 1 : 0;
    }
  }
  return hits;
}

Task planNonZero(Context& context) {
  const Operand& input = context.input(0);
  return [input, scratch = context.scratch<int64_t>(input.count())](const RunContext& run) {
    int64_t* const found = run.scratch(scratch);
    CancelPoll poll(run.workers());
    const int64_t hits = findNonZeros(input.type, run.input(0), input.count(), found, poll);
    auto* const output = run.allocateOutput<int64_t>(0, {input.rank(), hits});
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      const int64_t size = input.dims[axis];
      poll.forEach(hits, [&](int64_t hit) {
        output[axis * hits + hit] = found[hit] % size;
        found[hit] /= size;
      });
    }
  };
}

}  // namespace

void addNonZero(CreatorRegistry& registry) {
  registry.add("NonZero", {.plan = planNonZero});
}

}  // namespace linnet::cpu
