/// A step of a small model takes 2 ms and ends in 50,000 scores or more, so nothing here sorts, and
/// the passes over all of them use vectors. Probabilities are integer weights: their sums are exact
/// in any order, and they come from plain float arithmetic, not from the platform's exp, so that a
/// seed means the same everywhere. The build keeps the compiler from fusing that arithmetic.

#include <linnet/text/sampler.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

#include "base/boundary.h"

namespace linnet::text {
namespace {

/// The vectors that every 64-bit CPU has. Wider ones would save a few microseconds.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;

/// The scores that share an entry in the list of maxima.
constexpr size_t kBlock = 128;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The weight of the likeliest token is 2 to this power. One that is 2^31 times less likely gets 0.
constexpr int kWeightBits = 30;

/// Gives `right` if `left` is a NaN.
Floats larger(Floats left, Floats right) {
  return left > right ? left : right;
}

/// Lanes past the end are minus infinity.
Floats loadScores(std::span<const float> scores, size_t index) {
  Floats values = Floats{} - kInfinity;
  if (index + kLanes <= scores.size()) {
    std::memcpy(&values, &scores[index], sizeof values);
  } else {
    std::memcpy(&values, &scores[index], (scores.size() - index) * sizeof(float));
  }
  return values;
}

float maximumOfBlock(std::span<const float> block) {
  Floats best = Floats{} - kInfinity;
  if (block.size() == kBlock) {
    // Four chains, so that each comparison need not wait for the last.
    std::array<Floats, 4> chains = {best, best, best, best};
    for (size_t index = 0; index < kBlock; index += kLanes * chains.size()) {
      for (size_t chain = 0; chain < chains.size(); ++chain) {
        Floats values;
        std::memcpy(&values, &block[index + chain * kLanes], sizeof values);
        chains[chain] = larger(values, chains[chain]);
      }
    }
    best = larger(larger(chains[0], chains[1]), larger(chains[2], chains[3]));
  } else {
    for (size_t index = 0; index < block.size(); index += kLanes) {
      best = larger(loadScores(block, index), best);
    }
  }
  return std::max(std::max(best[0], best[1]), std::max(best[2], best[3]));
}

/// 2^(kWeightBits + exponent), for exponents up to 0, to within 3 parts in 10 million.
Integers weightsOf(Floats exponents) {
  exponents = larger(exponents, Floats{} - (kWeightBits + 2));
  const Integers whole = __builtin_convertvector(exponents - 0.5F, Integers);
  const Floats rest =
      (exponents - __builtin_convertvector(whole, Floats)) * std::numbers::ln2_v<float>;
  Floats series = Floats{} + 1.0F / 720;
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * rest + coefficient;
  }
  const auto power = std::bit_cast<Floats>((whole + (kWeightBits + 127)) << 23);
  return __builtin_convertvector(series * power, Integers);
}

struct Candidate {
  float score;
  Token token;
  uint32_t weight;
};

bool isLikelier(const Candidate& one, const Candidate& other) {
  return one.score > other.score || (one.score == other.score && one.token < other.token);
}

uint64_t totalWeight(std::span<const Candidate> candidates) {
  uint64_t total = 0;
  for (const Candidate& candidate : candidates) {
    total += candidate.weight;
  }
  return total;
}

/// The fewest of the likeliest candidates whose weights add up to more than `weight`, or all. They
/// are moved to the front, with the least likely last. Halving takes linear time.
std::span<Candidate> likeliestAbove(std::span<Candidate> candidates, uint64_t weight) {
  auto first = candidates.begin();
  for (auto last = candidates.end(); last - first > 1;) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, isLikelier);
    if (const uint64_t half = totalWeight({first, middle}); half > weight) {
      last = middle;
    } else {
      weight -= half;
      first = middle;
    }
  }
  return {candidates.begin(), first + 1};
}

uint64_t freshSeed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

class Sampler::State {
 public:
  explicit State(const SamplingOptions& options)
      : options_(options),
        random_(options.seed || options.temperature == 0 ? options.seed.value_or(0) : freshSeed()) {
  }

  Token sample(std::span<const float> scores, std::span<const Token> history) {
    if (scores.empty() || scores.size() > static_cast<size_t>(std::numeric_limits<Token>::max())) {
      fail(ErrorCode::kBadInput, "cannot choose from ", scores.size(), " scores");
    }
    if (options_.repetitionPenalty != 1) {
      scores = penalized(scores, history);
    }
    const Token best = findBest(scores);
    return options_.temperature == 0 || options_.topK == 1 ? best : draw(scores, scores[best]);
  }

 private:
  static std::span<const float> blockOf(std::span<const float> scores, size_t block) {
    return scores.subspan(block * kBlock, std::min(kBlock, scores.size() - block * kBlock));
  }

  std::span<const float> penalized(std::span<const float> scores, std::span<const Token> history) {
    const float penalty = options_.repetitionPenalty;
    if (options_.penaltyWindow != 0) {
      history = history.last(std::min(history.size(), options_.penaltyWindow));
    }
    penalized_.assign(scores.begin(), scores.end());
    for (const Token token : history) {
      if (token >= 0 && token < std::ssize(scores)) {
        penalized_[token] = scores[token] > 0 ? scores[token] / penalty : scores[token] * penalty;
      }
    }
    return penalized_;
  }

  /// Also fills `maxima_`.
  Token findBest(std::span<const float> scores) {
    maxima_.resize((scores.size() + kBlock - 1) / kBlock);
    for (size_t block = 0; block < maxima_.size(); ++block) {
      maxima_[block] = maximumOfBlock(blockOf(scores, block));
    }
    const auto highest = std::max_element(maxima_.begin(), maxima_.end());
    if (!std::isfinite(*highest)) {
      fail(ErrorCode::kNotFinite, "the model's highest score is not a finite number");
    }
    const std::span<const float> block = blockOf(scores, highest - maxima_.begin());
    return static_cast<Token>(&*std::find(block.begin(), block.end(), *highest) - scores.data());
  }

  Token draw(std::span<const float> scores, float best) {
    best_ = best;
    scale_ = std::min(std::numbers::log2e_v<float> / options_.temperature,
                      std::numeric_limits<float>::max());
    candidates_.clear();
    candidates_.reserve(scores.size());
    const bool cutsByCount = options_.topK > 0 && options_.topK < std::ssize(scores);
    const uint64_t total = cutsByCount ? gatherLikeliest(scores) : gatherAll(scores);

    std::span<Candidate> kept = candidates_;
    if (options_.topP < 1) {
      const double wanted = std::ceil(double{options_.topP} * static_cast<double>(total));
      kept = likeliestAbove(kept, static_cast<uint64_t>(std::max(wanted - 1, 0.0)));
    }
    uint64_t place = random_() % totalWeight(kept);
    if (cutsByCount || options_.topP < 1) {
      // Their order is now the standard library's own, so the draw must not depend on it.
      return likeliestAbove(kept, place).back().token;
    }
    auto chosen = kept.begin();
    for (; place >= chosen->weight; ++chosen) {
      place -= chosen->weight;
    }
    return chosen->token;
  }

  Integers weigh(Floats scores) const { return weightsOf((scores - best_) * scale_); }

  uint32_t leastWeight() const {
    return std::max(static_cast<uint32_t>(options_.minP * (1 << kWeightBits)), uint32_t{1});
  }

  // These two gather the candidates that pass top-k and min-p. They return the weight of all that
  // pass top-k, since that is what top-p takes its share of.

  uint64_t gatherLikeliest(std::span<const float> scores) {
    // k blocks each hold a score as high as the kth of the maxima, so no lower one is needed.
    const auto count = static_cast<size_t>(options_.topK);
    float bound = std::numeric_limits<float>::lowest();
    if (count <= maxima_.size()) {
      rankedMaxima_ = maxima_;
      const auto kth = rankedMaxima_.begin() + options_.topK - 1;
      std::nth_element(rankedMaxima_.begin(), kth, rankedMaxima_.end(), std::greater<>());
      bound = std::max(bound, *kth);
    }
    for (size_t block = 0; block < maxima_.size(); ++block) {
      if (maxima_[block] < bound) {
        continue;
      }
      for (const float& score : blockOf(scores, block)) {
        if (score >= bound) {
          candidates_.push_back({score, static_cast<Token>(&score - scores.data()), 0});
        }
      }
    }
    if (candidates_.size() > count) {
      std::nth_element(candidates_.begin(), candidates_.begin() + options_.topK, candidates_.end(),
                       isLikelier);
      candidates_.resize(count);
    }
    for (Candidate& candidate : candidates_) {
      candidate.weight = weigh(Floats{} + candidate.score)[0];
    }
    const uint64_t total = totalWeight(candidates_);
    std::erase_if(candidates_, [&](const Candidate& each) { return each.weight < leastWeight(); });
    return total;
  }

  uint64_t gatherAll(std::span<const float> scores) {
    weights_.resize(scores.size() + kLanes);
    for (size_t index = 0; index < scores.size(); index += kLanes) {
      const Integers weights = weigh(loadScores(scores, index));
      std::memcpy(&weights_[index], &weights, sizeof weights);
    }
    uint64_t total = 0;
    for (size_t index = 0; index < scores.size(); ++index) {
      total += weights_[index];
    }
    // Tokens below this weight hold less than top-p leaves out, even if all are such.
    const uint64_t mean = total / scores.size();
    const auto negligible =
        static_cast<uint32_t>((1 - double{options_.topP}) * static_cast<double>(mean));
    const uint32_t least = std::max(leastWeight(), negligible);
    for (size_t index = 0; index < scores.size(); ++index) {
      if (weights_[index] >= least) {
        candidates_.push_back({scores[index], static_cast<Token>(index), weights_[index]});
      }
    }
    return total;
  }

  SamplingOptions options_;
  std::mt19937_64 random_;  ///< The standard fixes its numbers, but not those of distributions.
  float best_ = 0;
  float scale_ = 1;  ///< From scores to powers of 2.
  std::vector<float> penalized_;
  std::vector<float> maxima_;
  std::vector<float> rankedMaxima_;
  std::vector<uint32_t> weights_;
  std::vector<Candidate> candidates_;
};

Sampler::Sampler(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Result<Sampler> Sampler::create(const SamplingOptions& options) noexcept {
  return guarded([&] {
    requireOption(options.temperature >= 0 && options.temperature < kInfinity,
                  "the temperature must be a number from 0 up");
    requireOption(options.topK >= 0, "top-k must not be negative");
    requireOption(options.topP >= 0 && options.topP <= 1, "top-p must be from 0 to 1");
    requireOption(options.minP >= 0 && options.minP <= 1, "min-p must be from 0 to 1");
    requireOption(options.repetitionPenalty > 0 && options.repetitionPenalty < kInfinity,
                  "the repetition penalty must be a number above 0");
    return Sampler(std::make_unique<State>(options));
  });
}

Result<Token> Sampler::sample(std::span<const float> scores,
                              std::span<const Token> history) noexcept {
  return guarded([&] {
    requireOption(state_ != nullptr, "the sampler has been moved from");
    return state_->sample(scores, history);
  });
}

}  // namespace linnet::text
