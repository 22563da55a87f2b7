#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/gather.h"
#include "backend/cpu/ops/movement/order_keys.h"

namespace linnet::cpu {
namespace {

/// Sorts best first, and among equals in the order of the input.
struct RankedElement {
  uint64_t key;
  int64_t position;

  bool operator<(const RankedElement& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

class TopK {
 public:
  explicit TopK(Context& context)
      : runs_(context.input(0), context.attributes().integer("axis", -1)),
        keys_(context.input(0).type),
        elementBytes_(sizeOf(context.input(0).type)),
        wanted_(context.integers(1).front()),
        capacity_(std::min(runs_.size, 2 * wanted_ + kSpareCandidates)),
        inversion_(context.attributes().flag("largest", true) ? ~uint64_t{0} : 0),
        candidates_(context.workerScratch<RankedElement>(capacity_)) {}

  void operator()(const RunContext& run) const {
    const auto size = static_cast<double>(runs_.size);
    const Loop loop{.count = runs_.outer * runs_.inner,
                    .flopsPerItem = 64 * size,
                    .bytesPerItem = size * static_cast<double>(elementBytes_)};
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      CancelPoll poll(run.workers());
      for (int64_t line = begin; line < end; ++line) {
        selectLine(run, line / runs_.inner, line % runs_.inner, run.scratch(candidates_, worker),
                   poll);
      }
    });
  }

 private:
  static constexpr int64_t kSpareCandidates = 32;
  static constexpr int64_t kBatch = 256;

  /// Collects what beats the worst of the best so far, and thins that out whenever it fills the
  /// buffer. So the time is linear, and most elements cost one comparison.
  void rank(const std::byte* line, RankedElement* candidates, CancelPoll& poll) const {
    const auto isBetter = poll.counting(std::less<RankedElement>());
    std::array<uint64_t, kBatch> keys;
    uint64_t worst = ~uint64_t{0};
    int64_t held = 0;
    for (int64_t first = 0; first < runs_.size; first += kBatch) {
      const int64_t count = std::min(kBatch, runs_.size - first);
      poll.step(count);
      keys_.read(line + first * runs_.runBytes, runs_.inner, count, keys.data());
      for (int64_t index = 0; index < count; ++index) {
        const uint64_t key = keys[index] ^ inversion_;
        if (key >= worst && held >= wanted_) {
          continue;
        }
        candidates[held++] = {key, first + index};
        if (held == capacity_) {
          std::nth_element(candidates, candidates + wanted_ - 1, candidates + held, isBetter);
          worst = candidates[wanted_ - 1].key;
          held = wanted_;
        }
      }
    }
    std::nth_element(candidates, candidates + wanted_ - 1, candidates + held, isBetter);
    std::sort(candidates, candidates + wanted_, isBetter);
  }

  void selectLine(const RunContext& run, int64_t outer, int64_t inner, RankedElement* candidates,
                  CancelPoll& poll) const {
    const std::byte* line =
        run.input(0) + outer * runs_.size * runs_.runBytes + inner * elementBytes_;
    rank(line, candidates, poll);
    poll.forEach(wanted_, [&](int64_t place) {
      const int64_t target = (outer * wanted_ + place) * runs_.inner + inner;
      const int64_t position = candidates[place].position;
      std::memcpy(run.output(0) + target * elementBytes_, line + position * runs_.runBytes,
                  elementBytes_);
      run.output<int64_t>(1)[target] = position;
    });
  }

  AxisRuns runs_;
  OrderKeys keys_;
  int64_t elementBytes_;
  int64_t wanted_;
  int64_t capacity_;
  uint64_t inversion_;
  Scratch<RankedElement> candidates_;
};

Task planTopK(Context& context) {
  return context.output(0).count() > 0 ? Task(TopK(context)) : Task();
}

}  // namespace

void addTopK(CreatorRegistry& registry) {
  registry.add("TopK", {.plan = planTopK});
}

}  // namespace linnet::cpu
