#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "core/allocation/heap_meter.h"
#include "sample_tokenizer.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using text::Sampler;
using text::SamplingOptions;

constexpr float kEndless = std::numeric_limits<float>::infinity();
constexpr float kNoNumber = std::numeric_limits<float>::quiet_NaN();

/// In eighths, so that there are ties, and mostly far below the highest.
std::vector<float> madeUpScores(size_t count) {
  std::mt19937 random(count);
  std::vector<float> scores(count);
  for (float& score : scores) {
    score = static_cast<float>(random() % 64) / 8;
    score += random() % 16 == 0 ? 0.0F : -6.0F;
  }
  return scores;
}

/// Each token's probability, by sorting.
std::vector<double> plainProbabilities(const std::vector<float>& scores,
                                       const SamplingOptions& options) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t one, size_t other) { return scores[one] > scores[other]; });
  order.resize(options.topK > 0 ? std::min<size_t>(options.topK, order.size()) : order.size());
  const auto weightOf = [&](size_t token) {
    return std::exp(double{scores[token] - scores[order[0]]} / options.temperature);
  };
  double total = 0;
  for (const size_t token : order) {
    total += weightOf(token);
  }
  std::vector<double> probabilities(scores.size());
  double kept = 0;
  for (const size_t token : order) {
    if (kept == 0 || (kept < options.topP * total && weightOf(token) >= options.minP)) {
      kept += probabilities[token] = weightOf(token);
    }
  }
  for (double& probability : probabilities) {
    probability /= kept;
  }
  return probabilities;
}

std::vector<SamplingOptions> samplingCases() {
  return {{.temperature = 1, .topK = 0},
          {.temperature = 0.3F, .topK = 0},
          {.temperature = 2, .topK = 2},
          {.temperature = 2, .topK = 40},
          {.temperature = 1, .topK = 0, .topP = 0.6F},
          {.temperature = 1, .topK = 0, .topP = 0},
          {.temperature = 1, .topK = 0, .minP = 0.2F},
          {.temperature = 1, .topK = 0, .topP = 0.7F, .minP = 0.1F},
          {.temperature = 1.5F, .topK = 20, .topP = 0.8F, .minP = 0.3F}};
}

TEST(Sampler, GreedyTakesTheFirstOfTheHighestWhereverItIs) {
  Sampler sampler = check(Sampler::create({.temperature = 0}));
  for (const int count : {1, 3, 4, 127, 128, 129, 390}) {
    for (int best = 0; best < count; ++best) {
      std::vector<float> scores(count, best % 2 == 0 ? -2 : kNoNumber);
      scores[best] = scores.back() = -1;
      ASSERT_EQ(check(sampler.sample(scores)), best) << count;
    }
  }
}

TEST(Sampler, DrawsWithThePlainProbabilities) {
  constexpr int kDraws = 3000;
  const std::vector<float> scores = madeUpScores(301);
  for (SamplingOptions options : samplingCases()) {
    options.seed = 1;
    Sampler sampler = check(Sampler::create(options));
    std::vector<int> counts(scores.size());
    for (int draw = 0; draw < kDraws; ++draw) {
      ++counts[check(sampler.sample(scores))];
    }
    const std::vector<double> probabilities = plainProbabilities(scores, options);
    for (size_t token = 0; token < scores.size(); ++token) {
      const double expected = kDraws * probabilities[token];
      // Four standard deviations, and room for rare tokens. One that was cut must never come.
      ASSERT_NEAR(counts[token], expected, expected == 0 ? 0 : 4 * std::sqrt(expected) + 2)
          << "token " << token << ", top-k " << options.topK << ", top-p " << options.topP;
    }
  }
}

TEST(Sampler, ASeedGivesTheSameTokensOnEveryPlatform) {
  const std::vector<float> scores = madeUpScores(5000);
  std::vector<text::Token> tokens;
  for (SamplingOptions options : samplingCases()) {
    options.seed = 7;
    Sampler sampler = check(Sampler::create(options));
    tokens.push_back(check(sampler.sample(scores)));
    tokens.push_back(check(sampler.sample(scores)));
  }
  EXPECT_THAT(tokens, testing::ElementsAre(2200, 532, 632, 2786, 632, 632, 3120, 575, 2786, 606,
                                           606, 606, 1647, 4762, 1033, 1470, 1577, 1494));
}

TEST(Sampler, PenalisesEachRecentTokenOnce) {
  const auto choice = [](const std::vector<float>& scores, const std::vector<text::Token>& history,
                         size_t window) {
    const SamplingOptions options = {
        .temperature = 0, .repetitionPenalty = 2, .penaltyWindow = window};
    return check(check(Sampler::create(options)).sample(scores, history));
  };
  EXPECT_EQ(choice({3, 2}, {0}, 0), 1);
  EXPECT_EQ(choice({5, 2}, {0, 0, 0}, 0), 0);
  EXPECT_EQ(choice({-2, -3}, {0}, 0), 1);
  EXPECT_EQ(choice({3, 2}, {0, -1, 9}, 2), 0);
  EXPECT_EQ(choice({3, 2}, {0, -1, 9}, 3), 1);
}

TEST(Sampler, NeverDrawsWhatIsMaskedOrNotANumber) {
  const std::vector<float> scores = {kNoNumber, -kEndless, -3e38F, kNoNumber, -kEndless, -kEndless};
  for (const float temperature : {1e-44F, 1.0F, 3e38F}) {
    for (const int topK : {0, 3}) {
      Sampler sampler = check(Sampler::create({.temperature = temperature, .topK = topK}));
      EXPECT_EQ(check(sampler.sample(scores)), 2);
    }
  }
}

TEST(Sampler, RefusesScoresThatGiveNoChoice) {
  Sampler sampler = check(Sampler::create());
  EXPECT_TRUE(isError(sampler.sample({}), ErrorCode::kBadInput, "0 scores"));
  for (const float score : {kNoNumber, kEndless, -kEndless}) {
    EXPECT_TRUE(isError(sampler.sample(std::vector(9, score)), ErrorCode::kNotFinite, "finite"));
  }
}

TEST(Sampler, RefusesOptionsOutOfRange) {
  const auto refuses = [](const SamplingOptions& options, const std::string& words) {
    return isError(Sampler::create(options), ErrorCode::kBadOption, words);
  };
  EXPECT_TRUE(refuses({.temperature = -1}, "temperature"));
  EXPECT_TRUE(refuses({.temperature = kNoNumber}, "temperature"));
  EXPECT_TRUE(refuses({.topK = -1}, "top-k"));
  EXPECT_TRUE(refuses({.topP = 1.5F}, "top-p"));
  EXPECT_TRUE(refuses({.minP = -0.1F}, "min-p"));
  EXPECT_TRUE(refuses({.repetitionPenalty = 0}, "penalty"));
}

TEST(Sampler, OnlyTheFirstCallAllocates) {
  const std::vector<float> flat(1000, 1);
  const std::vector<float> peaked = madeUpScores(1000);
  const std::vector<text::Token> history = {1, 2};
  for (SamplingOptions options : samplingCases()) {
    options.repetitionPenalty = 1.1F;
    Sampler sampler = check(Sampler::create(options));
    check(sampler.sample(peaked));
    const int64_t before = allocationCount();
    check(sampler.sample(flat, history));
    EXPECT_EQ(allocationCount(), before);
  }
}

}  // namespace
}  // namespace linnet::test
