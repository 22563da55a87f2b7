#include "quantize/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/boundary.h"
#include "quantize/relative_error.h"

namespace linnet::quantizer {
namespace {

/// Errors settle long before ranges do, so only the first samples measure them.
constexpr size_t kMostErrorSamples = 16;

constexpr size_t kHistogramBins = 4096;

/// The errors in a loop's body are those of its first iterations, as the exact values must be kept.
constexpr size_t kMostComparedIterations = 64;

/// Compares the values at one place, in the order that two runs compute them.
class PlaceComparison {
 public:
  void beginSample() {
    expected_.clear();
    compared_ = 0;
  }

  void expect(std::span<const float> values) {
    if (expected_.size() < kMostComparedIterations) {
      expected_.emplace_back(values.begin(), values.end());
    }
  }

  void compare(std::span<const float> values) {
    if (compared_ == expected_.size()) {
      return;
    }
    const std::vector<float>& expected = expected_[compared_++];
    wasReached_ = true;
    sizesAgree_ = sizesAgree_ && expected.size() == values.size();
    for (size_t element = 0; sizesAgree_ && element < values.size(); ++element) {
      error_.add(expected[element], values[element]);
    }
  }

  std::optional<double> error() const {
    return wasReached_ && sizesAgree_ ? std::optional(error_.value()) : std::nullopt;
  }

 private:
  std::vector<std::vector<float>> expected_;
  size_t compared_ = 0;
  RelativeError error_;
  bool wasReached_ = false;
  bool sizesAgree_ = true;
};

/// How many bins from `first` hold no more than `count` values.
template <typename Iterator>
float binsWithin(Iterator first, Iterator last, double count) {
  Iterator bin = first;
  for (; bin != last && (count -= static_cast<double>(*bin)) >= 0; ++bin) {
  }
  return static_cast<float>(bin - first);
}

}  // namespace

Interpreter loadLike(const Model& original, Graph graph, const LoadOptions& options) {
  // The reader is copied, and may be called again, so it only points to the file.
  const auto file = std::make_shared<ModelFile>();
  file->graph = std::move(graph);
  file->format = original.summary().format;
  file->producer = original.summary().producer;
  file->properties = original.properties();
  file->readAccess = original.readAccess();
  for (const auto* tensors : {&original.inputs(), &original.outputs()}) {
    for (const TensorInfo& tensor : *tensors) {
      if (tensor.channelsLast) {
        file->channelsLast.push_back(tensor.name);
      }
    }
  }
  return makeInterpreter([file](const OperatorRegistry&) { return *file; }, options);
}

Sampler::Sampler(const Model& original, const QuantizeOptions& options)
    : original_(original),
      options_(options),
      runtime_(options.runtime ? options.runtime : unwrap(Runtime::create())),
      runCount_(std::min(options.sampleCount, kMostErrorSamples)) {
  if (options.type == Quantization::kInt8) {
    runCount_ += options.sampleCount * (options.calibration == Calibration::kMinMax ? 1 : 2);
  }
}

Session Sampler::watch(Graphs graphs, std::span<const Place> places, ProbeReader reader) const {
  addProbes(graphs, places);
  LoadOptions options = original_.loadOptions();
  options.customOperators.push_back(makeProbeOperator(std::move(reader)));
  const Interpreter probed = loadLike(original_, nest(std::move(graphs)), options);
  return unwrap(probed.createSession({.runtime = runtime_}));
}

void Sampler::runSample(size_t index, std::initializer_list<Session*> sessions) {
  const std::vector<Tensor> inputs = unwrap(options_.sample(index));
  try {
    if (inputs.size() != original_.inputs().size()) {
      fail(ErrorCode::kBadInput, "it has ", inputs.size(), " inputs; expected ",
           original_.inputs().size());
    }
    for (Session* session : sessions) {
      for (size_t input = 0; input < inputs.size(); ++input) {
        unwrap(session->setInput(input, inputs[input]));
      }
      unwrap(session->run());
    }
  } catch (const Failure& failure) {
    failWithin(failure, "sample ", index);
  }
  ++runsDone_;
  if (options_.progress) {
    options_.progress(runsDone_, runCount_);
  }
}

std::map<Place, Range> Sampler::measureRanges(const Graphs& graphs, std::span<const Place> places) {
  std::map<Place, Range> ranges;
  if (places.empty()) {
    return ranges;
  }
  const Place* notFinite = nullptr;
  std::optional session = watch(graphs, places, [&](size_t index, std::span<const float> values) {
    Range range = ranges[places[index]];
    for (const float value : values) {
      if (!std::isfinite(value) && notFinite == nullptr) {
        notFinite = &places[index];
      }
      range = {std::min(range.low, value), std::max(range.high, value)};
    }
    ranges[places[index]] = range;
  });
  for (size_t sample = 0; sample < options_.sampleCount; ++sample) {
    runSample(sample, {&*session});
    if (notFinite != nullptr) {
      fail(ErrorCode::kBadInput, "sample ", sample, " gives a NaN or an infinity in ",
           quote(graphs[notFinite->graph].values[notFinite->value].name));
    }
  }
  if (options_.calibration == Calibration::kPercentile) {
    session.reset();
    trimRanges(graphs, places, ranges);
  }
  return ranges;
}

void Sampler::trimRanges(const Graphs& graphs, std::span<const Place> places,
                         std::map<Place, Range>& ranges) {
  const auto binWidth = [](const Range& range) {
    return (range.high - range.low) / kHistogramBins;
  };
  std::map<Place, std::vector<int64_t>> histograms;
  Session session = watch(graphs, places, [&](size_t index, std::span<const float> values) {
    const Range range = ranges[places[index]];
    const float binsPerUnit = 1 / binWidth(range);
    std::vector<int64_t>& bins = histograms[places[index]];
    bins.resize(kHistogramBins);
    for (const float value : values) {
      ++bins[std::min(saturate<size_t>((value - range.low) * binsPerUnit), kHistogramBins - 1)];
    }
  });
  for (size_t sample = 0; sample < options_.sampleCount; ++sample) {
    runSample(sample, {&session});
  }
  for (const auto& [place, bins] : histograms) {
    const double rare =
        std::accumulate(bins.begin(), bins.end(), 0.0) * (100 - options_.percentile) / 100;
    const float width = binWidth(ranges[place]);
    const auto [low, high] = ranges[place];
    ranges[place] = {std::min(low + width * binsWithin(bins.begin(), bins.end(), rare), 0.0F),
                     std::max(high - width * binsWithin(bins.rbegin(), bins.rend(), rare), 0.0F)};
  }
}

std::vector<std::optional<double>> Sampler::measureErrors(const Graphs& exact,
                                                          const Graphs& changed,
                                                          std::span<const Place> places) {
  std::vector<PlaceComparison> comparisons(places.size());
  Session exactSession = watch(exact, places, [&](size_t index, std::span<const float> values) {
    comparisons[index].expect(values);
  });
  Session changedSession = watch(changed, places, [&](size_t index, std::span<const float> values) {
    comparisons[index].compare(values);
  });
  for (size_t sample = 0; sample < std::min(options_.sampleCount, kMostErrorSamples); ++sample) {
    std::ranges::for_each(comparisons, &PlaceComparison::beginSample);
    runSample(sample, {&exactSession, &changedSession});
  }
  std::vector<std::optional<double>> errors(places.size());
  std::ranges::transform(comparisons, errors.begin(), &PlaceComparison::error);
  return errors;
}

}  // namespace linnet::quantizer
