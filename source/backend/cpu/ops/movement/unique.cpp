#include <algorithm>
#include <array>
#include <compare>
#include <optional>
#include <span>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/gather.h"
#include "backend/cpu/ops/movement/order_keys.h"

namespace linnet::cpu {
namespace {

std::optional<int64_t> uniqueAxis(const Context& context) {
  if (!context.attributes().has("axis")) {
    return std::nullopt;
  }
  return normalizeAxis(context.attributes().integer("axis"), context.input(0).rank());
}

/// Works on the slices along one axis, which are single elements if the input is flattened.
class Unique {
 public:
  explicit Unique(Context& context)
      : runs_(context.input(0), uniqueAxis(context)),
        dims_(uniqueAxis(context) ? context.input(0).dims : Dims{runs_.size}),
        axis_(uniqueAxis(context).value_or(0)),
        sorted_(context.attributes().flag("sorted", true)),
        wanted_{true, context.hasOutput(1), context.hasOutput(2), context.hasOutput(3)},
        elementBytes_(sizeOf(context.input(0).type)),
        reader_(context.input(0).type),
        kernels_(&context.kernels()),
        keys_(context.scratch<uint64_t>(context.input(0).count())),
        order_(context.scratch<int64_t>(runs_.size)),
        groups_(context.scratch<Group>(runs_.size)) {}

  void operator()(const RunContext& run) const {
    int64_t* const order = run.scratch(order_);
    CancelPoll poll(run.workers());
    const std::span<Group> groups = findGroups(run, poll);
    if (!sorted_) {
      std::sort(groups.begin(), groups.end(),
                poll.counting([order](const Group& left, const Group& right) {
                  return order[left.start] < order[right.start];
                }));
    }
    writeLists(run, groups, poll);
    int64_t* const offsets = reinterpret_cast<int64_t*>(run.scratch(keys_));
    const size_t copied = runs_.outer * runs_.inner > 0 ? groups.size() : 0;
    poll.forEach(static_cast<int64_t>(copied), [&](int64_t group) {
      offsets[group] = order[groups[group].start] * runs_.runBytes;
    });
    Dims dims = dims_;
    dims[axis_] = std::ssize(groups);
    gatherAlongAxis(*kernels_, run.workers(), runs_, run.input(0), {offsets, copied},
                    run.allocateOutput(0, dims));
  }

 private:
  /// Equal slices, as a range of the sorted order.
  struct Group {
    int64_t start;
    int64_t count;
  };

  enum Output { kFirsts = 1, kInverse, kCounts };

  std::span<Group> findGroups(const RunContext& run, CancelPoll& poll) const {
    uint64_t* const keys = run.scratch(keys_);
    const int64_t length = runs_.outer * runs_.inner;
    for (int64_t part = 0; length > 0 && part < runs_.outer * runs_.size; ++part) {
      const std::byte* elements = run.input(0) + part * runs_.runBytes;
      uint64_t* const partKeys =
          keys + part % runs_.size * length + part / runs_.size * runs_.inner;
      poll.forEachStretch(runs_.inner, [&](int64_t begin, int64_t end) {
        reader_.read(elements + begin * elementBytes_, 1, end - begin, partKeys + begin);
      });
    }
    const auto compare = [keys, length, &poll](int64_t left, int64_t right) {
      poll.step(1 + length);
      return std::lexicographical_compare_three_way(
          keys + left * length, keys + (left + 1) * length, keys + right * length,
          keys + (right + 1) * length);
    };
    int64_t* const order = run.scratch(order_);
    poll.forEach(runs_.size, [order](int64_t place) { order[place] = place; });
    std::sort(order, order + runs_.size, [&](int64_t left, int64_t right) {
      const std::strong_ordering ordering = compare(left, right);
      return std::is_eq(ordering) ? left < right : std::is_lt(ordering);
    });
    Group* const groups = run.scratch(groups_);
    size_t count = 0;
    for (int64_t place = 0; place < runs_.size; ++place) {
      if (place == 0 || std::is_neq(compare(order[place - 1], order[place]))) {
        groups[count++] = {place, 0};
      }
      ++groups[count - 1].count;
    }
    return {groups, count};
  }

  void writeLists(const RunContext& run, std::span<const Group> groups, CancelPoll& poll) const {
    const auto allocate = [&](Output output, int64_t count) {
      return wanted_[output] ? run.allocateOutput<int64_t>(output, {count}) : nullptr;
    };
    int64_t* const firsts = allocate(kFirsts, std::ssize(groups));
    int64_t* const inverse = allocate(kInverse, runs_.size);
    int64_t* const counts = allocate(kCounts, std::ssize(groups));
    for (int64_t group = 0; group < std::ssize(groups); ++group) {
      const int64_t* members = run.scratch(order_) + groups[group].start;
      if (firsts != nullptr) {
        firsts[group] = members[0];
      }
      if (counts != nullptr) {
        counts[group] = groups[group].count;
      }
      poll.step();
      if (inverse != nullptr) {
        poll.forEach(groups[group].count,
                     [&](int64_t member) { inverse[members[member]] = group; });
      }
    }
  }

  AxisRuns runs_;
  Dims dims_;
  int64_t axis_;
  bool sorted_;
  std::array<bool, 4> wanted_;
  int64_t elementBytes_;
  OrderKeys reader_;
  const kernels::Kernels* kernels_;
  Scratch<uint64_t> keys_;  ///< Slice by slice. Once they are sorted, it holds offsets instead.
  Scratch<int64_t> order_;
  Scratch<Group> groups_;
};

}  // namespace

void addUnique(CreatorRegistry& registry) {
  registry.add("Unique", {.plan = [](Context& context) -> Task { return Unique(context); }});
}

}  // namespace linnet::cpu
