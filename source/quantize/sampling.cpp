#include "quantize/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/boundary.h"
#include "quantize/relative_error.h"

namespace linnet::quantizer {
namespace {

/// Errors settle long before ranges do, so only the first samples measure them.
constexpr size_t kMostErrorSamples = 16;

constexpr size_t kHistogramBins = 4096;

std::span<const float> floatsOf(const Session& session, size_t output) {
  return unwrap(session.output(output)).values<float>();
}

/// How many bins from `first` hold no more than `count` values.
template <typename Iterator>
float binsWithin(Iterator first, Iterator last, double count) {
  Iterator bin = first;
  for (; bin != last && (count -= static_cast<double>(*bin)) >= 0; ++bin) {
  }
  return static_cast<float>(bin - first);
}

}  // namespace

Interpreter loadLike(const Model& original, Graph graph) {
  ModelFile file{std::move(graph), original.summary().format, original.summary().producer};
  file.properties = original.properties();
  file.readAccess = original.readAccess();
  for (const auto* tensors : {&original.inputs(), &original.outputs()}) {
    for (const TensorInfo& tensor : *tensors) {
      if (tensor.channelsLast) {
        file.channelsLast.push_back(tensor.name);
      }
    }
  }
  return makeInterpreter([file = std::move(file)](const OperatorRegistry&) { return file; },
                         original.loadOptions());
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

Session Sampler::watch(Graph graph, const std::vector<ValueId>& values) const {
  graph.outputs = values;
  graph.outputNames.assign(values.size(), "");
  return unwrap(loadLike(original_, std::move(graph)).createSession({.runtime = runtime_}));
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
    fail(failure.error().code(), "sample ", index, ": ", failure.error().message());
  }
  ++runsDone_;
  if (options_.progress) {
    options_.progress(runsDone_, runCount_);
  }
}

std::map<ValueId, Range> Sampler::measureRanges(const Graph& graph,
                                                const std::vector<ValueId>& values) {
  if (values.empty()) {
    return {};
  }
  Session session = watch(graph, values);
  std::vector<Range> ranges(values.size());
  for (size_t sample = 0; sample < options_.sampleCount; ++sample) {
    runSample(sample, {&session});
    for (size_t index = 0; index < values.size(); ++index) {
      Range& range = ranges[index];
      for (const float value : floatsOf(session, index)) {
        if (!std::isfinite(value)) {
          fail(ErrorCode::kBadInput, "sample ", sample, " gives a NaN or an infinity in ",
               quote(graph.values[values[index]].name));
        }
        range = {std::min(range.low, value), std::max(range.high, value)};
      }
    }
  }
  if (options_.calibration == Calibration::kPercentile) {
    trimRanges(session, ranges);
  }
  std::map<ValueId, Range> byValue;
  for (size_t index = 0; index < values.size(); ++index) {
    byValue[values[index]] = ranges[index];
  }
  return byValue;
}

void Sampler::trimRanges(Session& session, std::vector<Range>& ranges) {
  const auto binWidth = [](const Range& range) {
    return (range.high - range.low) / kHistogramBins;
  };
  std::vector histograms(ranges.size(), std::vector<int64_t>(kHistogramBins));
  for (size_t sample = 0; sample < options_.sampleCount; ++sample) {
    runSample(sample, {&session});
    for (size_t index = 0; index < ranges.size(); ++index) {
      const float binsPerUnit = 1 / binWidth(ranges[index]);
      for (const float value : floatsOf(session, index)) {
        const auto bin = saturate<size_t>((value - ranges[index].low) * binsPerUnit);
        ++histograms[index][std::min(bin, kHistogramBins - 1)];
      }
    }
  }
  for (size_t index = 0; index < ranges.size(); ++index) {
    const std::vector<int64_t>& bins = histograms[index];
    const double rare =
        std::accumulate(bins.begin(), bins.end(), 0.0) * (100 - options_.percentile) / 100;
    const float width = binWidth(ranges[index]);
    const auto [low, high] = ranges[index];
    ranges[index] = {std::min(low + width * binsWithin(bins.begin(), bins.end(), rare), 0.0F),
                     std::max(high - width * binsWithin(bins.rbegin(), bins.rend(), rare), 0.0F)};
  }
}

std::vector<std::optional<double>> Sampler::measureErrors(const Graph& exact, const Graph& changed,
                                                          const std::vector<ValueId>& values) {
  Session exactSession = watch(exact, values);
  Session changedSession = watch(changed, values);
  std::vector<std::optional<RelativeError>> errors(values.size(), RelativeError());
  for (size_t sample = 0; sample < std::min(options_.sampleCount, kMostErrorSamples); ++sample) {
    runSample(sample, {&exactSession, &changedSession});
    for (size_t index = 0; index < values.size(); ++index) {
      const std::span<const float> expected = floatsOf(exactSession, index);
      const std::span<const float> actual = floatsOf(changedSession, index);
      if (exact.values[values[index]].type != kFloat32 || expected.size() != actual.size()) {
        errors[index].reset();
      }
      for (size_t element = 0; errors[index] && element < expected.size(); ++element) {
        errors[index]->add(expected[element], actual[element]);
      }
    }
  }
  std::vector<std::optional<double>> results;
  results.reserve(errors.size());
  for (const std::optional<RelativeError>& error : errors) {
    results.push_back(error ? std::optional(error->value()) : std::nullopt);
  }
  return results;
}

}  // namespace linnet::quantizer
