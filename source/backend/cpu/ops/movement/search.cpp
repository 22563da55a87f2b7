// The operators that find elements by their values: TopK, Unique and NonZero.
#include <algorithm>
#include <array>
#include <compare>
#include <cstring>
#include <functional>
#include <limits>
#include <span>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/selection.h"

namespace linnet::cpu {
namespace {

uint64_t infinityBits(DataType type) {
  switch (type) {
    case kFloat16:
      return 0x7C00;
    case kBFloat16:
      return 0x7F80;
    case kFloat32:
      return 0x7F800000;
    case kFloat64:
      return 0x7FF0000000000000;
    default:
      return 0;
  }
}

/// Turns the elements of any type into unsigned keys that sort as they do, so that one sort serves
/// all types. Both zeros have one key. So do all NaNs, which come after infinity.
class OrderKeys {
 public:
  explicit OrderKeys(DataType type)
      : elementBytes_(sizeOf(type)),
        signBit_((kFloatTypes | kSignedTypes).contains(type) ? uint64_t{1} << (bitsOf(type) - 1)
                                                             : 0),
        infinity_(infinityBits(type)) {}

  /// Writes the keys of `count` elements that lie `stride` elements apart.
  void read(const std::byte* elements, int64_t stride, int64_t count, uint64_t* keys) const {
    switch (elementBytes_) {
      case 1:
        return readAs<uint8_t>(elements, stride, count, keys);
      case 2:
        return readAs<uint16_t>(elements, stride, count, keys);
      case 4:
        return readAs<uint32_t>(elements, stride, count, keys);
      default:
        return readAs<uint64_t>(elements, stride, count, keys);
    }
  }

  uint64_t zero() const { return signBit_; }

 private:
  template <typename Bits>
  void readAs(const std::byte* elements, int64_t stride, int64_t count, uint64_t* keys) const {
    const uint64_t signBit = signBit_;
    const uint64_t infinity = infinity_;
    for (int64_t index = 0; index < count; ++index) {
      Bits bits = 0;
      std::memcpy(&bits, elements + index * stride * int64_t{sizeof(Bits)}, sizeof(Bits));
      if (infinity == 0) {
        keys[index] = bits ^ signBit;
        continue;
      }
      // Negates without a branch, as signs are seldom predictable.
      const uint64_t magnitude = bits & (signBit - 1);
      const uint64_t negative = -(uint64_t{bits} >> (std::numeric_limits<Bits>::digits - 1));
      keys[index] = magnitude > infinity ? std::numeric_limits<uint64_t>::max()
                                         : signBit + ((magnitude ^ negative) - negative);
    }
  }

  int64_t elementBytes_;
  uint64_t signBit_;   ///< 0 for an unsigned type.
  uint64_t infinity_;  ///< 0 for an integer type.
};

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
      : split_(AxisSplit::at(context.input(0), context.attributes().integer("axis", -1))),
        keys_(context.input(0).type),
        wanted_(context.integers(1).front()),
        capacity_(std::min(split_.length, 2 * wanted_ + kSpareCandidates)),
        inversion_(context.attributes().flag("largest", true) ? ~uint64_t{0} : 0),
        candidates_(context.workerScratch<RankedElement>(capacity_)) {}

  void operator()(const RunContext& run) const {
    const auto size = static_cast<double>(split_.length);
    const Loop loop{.count = split_.outer * split_.inner,
                    .flopsPerItem = 64 * size,
                    .bytesPerItem = size * static_cast<double>(split_.elementBytes)};
    forEachItem(run, loop, [&](int64_t line, int worker, CancelPoll& poll) {
      selectLine(run, line / split_.inner, line % split_.inner, run.scratch(candidates_, worker),
                 poll);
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
    for (int64_t first = 0; first < split_.length; first += kBatch) {
      const int64_t count = std::min(kBatch, split_.length - first);
      poll.step(count);
      keys_.read(line + first * split_.rowBytes(), split_.inner, count, keys.data());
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
        run.input(0) + outer * split_.length * split_.rowBytes() + inner * split_.elementBytes;
    rank(line, candidates, poll);
    poll.forEach(wanted_, [&](int64_t place) {
      const int64_t target = (outer * wanted_ + place) * split_.inner + inner;
      const int64_t position = candidates[place].position;
      std::memcpy(run.output(0) + target * split_.elementBytes, line + position * split_.rowBytes(),
                  split_.elementBytes);
      run.output<int64_t>(1)[target] = position;
    });
  }

  AxisSplit split_;
  OrderKeys keys_;
  int64_t wanted_;
  int64_t capacity_;
  uint64_t inversion_;
  Scratch<RankedElement> candidates_;
};

Task planTopK(Context& context) {
  return context.output(0).count() > 0 ? Task(TopK(context)) : Task();
}

/// The input of a Unique, which is one flat list unless an axis is named.
Operand uniqueInput(const Context& context) {
  const Operand& input = context.input(0);
  return context.attributes().has("axis") ? input : Operand{input.type, {input.count()}};
}

/// Works on the slices along one axis, which are single elements if the input is flattened.
class Unique {
 public:
  explicit Unique(Context& context)
      : split_(AxisSplit::at(uniqueInput(context), context.attributes().integer("axis", 0))),
        dims_(uniqueInput(context).dims),
        axis_(normalizeAxis(context.attributes().integer("axis", 0), dims_.size())),
        sorted_(context.attributes().flag("sorted", true)),
        wanted_{true, context.hasOutput(1), context.hasOutput(2), context.hasOutput(3)},
        reader_(context.input(0).type),
        kernels_(&context.kernels()),
        keys_(context.scratch<uint64_t>(context.input(0).count())),
        order_(context.scratch<int64_t>(split_.length)),
        groups_(context.scratch<Group>(split_.length)) {}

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
    const size_t copied = split_.outer * split_.inner > 0 ? groups.size() : 0;
    poll.forEach(static_cast<int64_t>(copied), [&](int64_t group) {
      offsets[group] = order[groups[group].start] * split_.rowBytes();
    });
    Dims dims = dims_;
    dims[axis_] = std::ssize(groups);
    gatherAlongAxis(*kernels_, run.workers(), split_, run.input(0), {offsets, copied},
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
    const int64_t length = split_.outer * split_.inner;
    for (int64_t part = 0; length > 0 && part < split_.outer * split_.length; ++part) {
      const std::byte* elements = run.input(0) + part * split_.rowBytes();
      uint64_t* const partKeys =
          keys + part % split_.length * length + part / split_.length * split_.inner;
      poll.forEachStretch(split_.inner, [&](int64_t begin, int64_t end) {
        reader_.read(elements + begin * split_.elementBytes, 1, end - begin, partKeys + begin);
      });
    }
    const auto compare = [keys, length, &poll](int64_t left, int64_t right) {
      poll.step(1 + length);
      return std::lexicographical_compare_three_way(
          keys + left * length, keys + (left + 1) * length, keys + right * length,
          keys + (right + 1) * length);
    };
    int64_t* const order = run.scratch(order_);
    poll.forEach(split_.length, [order](int64_t place) { order[place] = place; });
    std::sort(order, order + split_.length, [&](int64_t left, int64_t right) {
      const std::strong_ordering ordering = compare(left, right);
      return std::is_eq(ordering) ? left < right : std::is_lt(ordering);
    });
    Group* const groups = run.scratch(groups_);
    size_t count = 0;
    for (int64_t place = 0; place < split_.length; ++place) {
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
    int64_t* const inverse = allocate(kInverse, split_.length);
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

  AxisSplit split_;
  Dims dims_;
  int64_t axis_;
  bool sorted_;
  std::array<bool, 4> wanted_;
  OrderKeys reader_;
  const kernels::Kernels* kernels_;
  Scratch<uint64_t> keys_;  ///< Slice by slice. Once they are sorted, it holds offsets instead.
  Scratch<int64_t> order_;
  Scratch<Group> groups_;
};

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

void addSearches(CreatorRegistry& registry) {
  registry.add("TopK", {.plan = planTopK});
  registry.add("Unique", {.plan = [](Context& context) -> Task { return Unique(context); }});
  registry.add("NonZero", {.plan = planNonZero});
}

}  // namespace linnet::cpu
