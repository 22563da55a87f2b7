/// What the text library adds to a step, and how fast it tokenizes. The tokenizer is that of the
/// model in LINNET_TEXT_MODEL.

#include <benchmark/benchmark.h>
#include <linnet/text/text.h>

#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "expect_success.h"

namespace linnet {
namespace {

/// Scores that are spread as a language model's are: a few hundred tokens hold nearly all of the
/// probability.
void sample(benchmark::State& state, const text::SamplingOptions& options) {
  std::mt19937 random(0);
  std::normal_distribution<float> normal(0, 4);
  std::vector<float> scores(state.range(0));
  for (float& score : scores) {
    score = normal(random);
  }
  const std::vector<text::Token> history(64, 1);
  text::Sampler sampler = expectSuccess(text::Sampler::create(options));
  for ([[maybe_unused]] const auto step : state) {
    benchmark::DoNotOptimize(sampler.sample(scores, history));
  }
}

void encode(benchmark::State& state, const std::string& unit) {
  const char* const path = std::getenv("LINNET_TEXT_MODEL");
  if (path == nullptr) {
    state.SkipWithError("LINNET_TEXT_MODEL names no model");
    return;
  }
  static const text::Tokenizer tokenizer = expectSuccess(text::LanguageModel::open(path)).tokenizer;
  std::string megabyte;
  while (megabyte.size() < size_t{1} << 20) {
    megabyte += unit;
  }
  for ([[maybe_unused]] const auto step : state) {
    benchmark::DoNotOptimize(expectSuccess(tokenizer.encode(megabyte)));
  }
}

void onVocabularies(benchmark::internal::Benchmark* cases) {
  cases->Arg(49'152)->Arg(151'936)->Unit(benchmark::kMicrosecond);
}

using Options = text::SamplingOptions;
BENCHMARK_CAPTURE(sample, greedy, Options{.temperature = 0})->Apply(onVocabularies);
BENCHMARK_CAPTURE(sample, top_k, Options{})->Apply(onVocabularies);
BENCHMARK_CAPTURE(sample, top_k_top_p_penalty, Options{.topP = 0.9F, .repetitionPenalty = 1.1F})
    ->Apply(onVocabularies);
BENCHMARK_CAPTURE(sample, top_p, Options{.topK = 0, .topP = 0.9F})->Apply(onVocabularies);

BENCHMARK_CAPTURE(encode, prose, "A linnet sings from the hedge, 12 times before breakfast.\n")
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(encode, one_word, "linnet")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(encode, spaces, " ")->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace linnet
