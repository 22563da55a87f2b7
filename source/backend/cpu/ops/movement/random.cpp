#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <variant>

#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {
namespace {

/// SplitMix64, which can jump to any position. So a draw depends on its element and not on the
/// thread that makes it.
class RandomStream {
 public:
  explicit RandomStream(uint64_t seed) : state_(mixed(seed)) {}

  uint64_t bits(int64_t position) const {
    return mixed(state_ + static_cast<uint64_t>(position) * kIncrement);
  }

  /// In [0, 1), and a multiple of 2^-digits.
  double uniform(int64_t position, int digits = std::numeric_limits<double>::digits) const {
    return static_cast<double>(bits(position) >> (64 - digits)) /
           static_cast<double>(uint64_t{1} << digits);
  }

  /// Box and Muller's transform.
  double normal(int64_t position) const {
    const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * position)));
    return radius * std::cos(2 * std::numbers::pi * uniform(2 * position + 1));
  }

  /// The stream for one run. The next gets another.
  RandomStream split() { return RandomStream(state_ += kIncrement); }

 private:
  static constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;

  static uint64_t mixed(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
  }

  uint64_t state_;
};

/// The seed is a float in most operators, and an integer in Dropout.
uint64_t seedOf(const Node& node, Services& services) {
  const Attribute::Content* seed = node.attributes.find("seed");
  if (seed == nullptr) {
    return services.nextSeed();
  }
  return std::holds_alternative<int64_t>(*seed)
             ? static_cast<uint64_t>(std::get<int64_t>(*seed))
             : std::bit_cast<uint32_t>(node.attributes.real("seed", 0));
}

using RandomPlanner = Task (*)(ResizeContext&, RandomStream&);

/// Keeps one stream going over all the runs and shapes of a session.
class RandomExecution final : public Execution {
 public:
  RandomExecution(RandomPlanner plan, uint64_t seed) : plan_(plan), stream_(seed) {}

  Task resize(ResizeContext& context) override { return plan_(context, stream_); }

 private:
  RandomPlanner plan_;
  RandomStream stream_;
};

template <RandomPlanner kPlan>
std::unique_ptr<Execution> createRandom(const Node& node, Services& services) {
  return std::make_unique<RandomExecution>(kPlan, seedOf(node, services));
}

template <typename Draw>
Task planDraws(const ResizeContext& context, RandomStream& stream, const Draw& draw) {
  const Loop loop{.count = context.output(0).count(), .flopsPerItem = 1024};
  return [&stream, draw, loop, type = context.output(0).type](const RunContext& run) {
    const RandomStream current = stream.split();
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t element = begin; element < end; ++element) {
        writeReal(type, run.output(0), element, draw(current, element));
      }
    });
  };
}

Task planRandomNormal(ResizeContext& context, RandomStream& stream) {
  const double mean = context.attributes().real("mean", 0);
  const double scale = context.attributes().real("scale", 1);
  return planDraws(context, stream, [=](const RandomStream& current, int64_t element) {
    return mean + scale * current.normal(element);
  });
}

int significandDigits(DataType type) {
  switch (type) {
    case kBFloat16:
      return 8;
    case kFloat16:
      return 11;
    case kFloat32:
      return std::numeric_limits<float>::digits;
    default:
      return std::numeric_limits<double>::digits;
  }
}

Task planRandomUniform(ResizeContext& context, RandomStream& stream) {
  const double low = context.attributes().real("low", 0);
  const double high = context.attributes().real("high", 1);
  // With more digits than the type has, a draw from [0, 1) could be rounded up to 1.
  const int digits = significandDigits(context.output(0).type);
  return planDraws(context, stream, [=](const RandomStream& current, int64_t element) {
    return low + (high - low) * current.uniform(element, digits);
  });
}

/// The running sums of the weights whose logarithms are given.
void accumulateWeights(DataType type, const std::byte* logits, int64_t count, double* sums,
                       CancelPoll& poll) {
  double largest = -std::numeric_limits<double>::infinity();
  poll.forEach(count,
               [&](int64_t index) { largest = std::max(largest, readReal(type, logits, index)); });
  double sum = 0;
  poll.forEach(count, [&](int64_t index) {
    sum += std::exp(readReal(type, logits, index) - largest);
    sums[index] = sum;
  });
  if (std::isnan(sum)) {
    fail(ErrorCode::kBadInput, "a row has a NaN or +infinity, or no class with any chance");
  }
}

Task planMultinomial(ResizeContext& context, RandomStream& stream) {
  const int64_t classes = context.input(0).dims[1];
  const Loop loop{.count = context.input(0).dims[0],
                  .flopsPerItem = 256 * static_cast<double>(classes)};
  return [&stream, classes, loop, samples = context.output(0).dims[1],
          type = context.output(0).type, logitType = context.input(0).type,
          scratch = context.workerScratch<double>(classes)](const RunContext& run) {
    const RandomStream current = stream.split();
    forEachItem(run, loop, [&](int64_t row, int worker, CancelPoll& poll) {
      double* const sums = run.scratch(scratch, worker);
      accumulateWeights(logitType, run.input(0) + row * classes * sizeOf(logitType), classes, sums,
                        poll);
      for (int64_t sample = row * samples; sample < (row + 1) * samples; ++sample) {
        poll.step();
        const double point = current.uniform(sample) * sums[classes - 1];
        const int64_t chosen = std::upper_bound(sums, sums + classes - 1, point) - sums;
        writeReal(type, run.output(0), sample, static_cast<double>(chosen));
      }
    });
  };
}

}  // namespace

void addRandomOperators(CreatorRegistry& registry) {
  for (const char* op : {"RandomNormal", "RandomNormalLike"}) {
    registry.add(op, {.create = createRandom<planRandomNormal>});
  }
  for (const char* op : {"RandomUniform", "RandomUniformLike"}) {
    registry.add(op, {.create = createRandom<planRandomUniform>});
  }
  registry.add("Multinomial", {.create = createRandom<planMultinomial>});
}

}  // namespace linnet::cpu
