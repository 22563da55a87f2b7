/// Writes a quantised model with ONNX's own QuantizeLinear, DequantizeLinear and Cast, which the
/// backend's passes then fuse as they would in any other file.
#include <linnet/quantize.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/boundary.h"
#include "graph/weights.h"
#include "quantize/byte_plan.h"
#include "quantize/sampling.h"
#include "quantize/weight_codes.h"

namespace linnet::quantizer {
namespace {

template <typename... Pieces>
void requireValid(bool condition, const Pieces&... message) {
  if (!condition) {
    fail(ErrorCode::kBadOption, message...);
  }
}

void checkQuantizeOptions(const QuantizeOptions& options) {
  requireValid(options.sampleCount == 0 || options.sample != nullptr, "no function gives samples");
  requireValid(options.type != Quantization::kInt8 || options.sampleCount > 0,
               "int8 activations need samples to calibrate their ranges");
  requireValid(options.percentile > 50 && options.percentile <= 100,
               "the percentile must be above 50, and at most 100");
  requireValid(options.blockSize >= 16 && options.blockSize <= 256 &&
                   std::has_single_bit(static_cast<unsigned>(options.blockSize)),
               "the block size is ", options.blockSize, "; expected a power of two from 16 to 256");
}

LayersByGraph chooseLayers(Graphs& graphs, const QuantizeOptions& options) {
  LayersByGraph layers;
  std::set<std::string> names;
  for (Graph& graph : graphs) {
    for (Layer& layer : layers.emplace_back(findLayers(graph))) {
      layer.keepsFloat = std::ranges::count(options.keepFloat, layer.name) > 0;
      names.insert(layer.name);
    }
  }
  requireSupported(!names.empty(), "the model has no layer with float32 weights to quantise");
  for (const std::string& name : options.keepFloat) {
    requireValid(names.contains(name), "the model has no layer named ", quote(name));
  }
  // Codes beside the floats would only make the model larger, unless they also make it faster.
  if (options.type != Quantization::kInt8) {
    keepTiedLayersFloat(graphs, layers);
  }
  return layers;
}

std::optional<WeightCodes> encode(const Constant& weights, const Layer& layer,
                                  const QuantizeOptions& options) {
  if (options.type == Quantization::kFp16Weights) {
    return toFp16Codes(weights);
  }
  // Tables, first layers and depthwise ones keep 8 bits: they lose the most, or have no blocks.
  if (options.type == Quantization::kInt4Weights && layer.multipliesBytes &&
      weights.dims()[layer.depthAxis] >= options.blockSize) {
    return toInt4Codes(weights, layer.depthAxis, options.blockSize);
  }
  return toInt8Codes(weights, layer.channelAxis);
}

/// The codes of all the model's weights so far, by their bytes, shape and channel axis. Graphs that
/// share weights thus share the codes.
using CodesByWeight = std::map<std::tuple<WeightId, Integers, int>, std::optional<WeightCodes>>;

/// Which activations of a graph become bytes, and their ranges on the samples.
struct Activations {
  BytePlan plan;
  std::map<ValueId, Range> ranges{};
};

/// Values keep their ids, so that the two graphs can be compared.
class GraphQuantizer {
 public:
  /// Without ranges, only the weights are quantised.
  GraphQuantizer(Graph& graph, const OperatorRegistry& registry, const QuantizeOptions& options,
                 CodesByWeight& codes, const Activations* activations)
      : builder_(graph, registry), options_(options), codes_(codes) {
    if (activations != nullptr && !activations->ranges.empty()) {
      plan_ = &activations->plan;
      ranges_ = activations->ranges;
    }
  }

  void rewrite(std::span<const Layer> layers, std::vector<QuantizedLayer>& report) {
    std::vector<Node> nodes = builder_.takeNodes();
    for (size_t index = 0; index < nodes.size(); ++index) {
      Node& node = nodes[index];
      builder_.nameNodes(node.name);
      if (!layers.empty() && layers.front().node == index) {
        report.push_back(quantizeLayer(node, layers.front()));
        layers = layers.subspan(1);
      }
      for (ValueId& input : node.inputs) {
        if (plan_ != nullptr && input >= 0 && input < std::ssize(plan_->stored) &&
            plan_->stored[input]) {
          input = rounded(input);
        }
      }
      builder_.keep(std::move(node));
    }
  }

 private:
  QuantizedLayer quantizeLayer(Node& node, const Layer& layer) {
    QuantizedLayer report{.name = layer.name, .op = node.op};
    if (layer.keepsFloat) {
      return report;
    }
    ValueId& weights = node.inputs[layer.weightInput];
    const Constant given = *builder_.graph().constant(layer.weights);
    const auto [entry, isNew] = codes_.try_emplace(
        {weightIdOf(given), Integers(given.dims().begin(), given.dims().end()), layer.channelAxis});
    std::optional<WeightCodes>& codes = entry->second;
    if (isNew) {
      codes = encode(given.leased(), layer, options_);
    }
    if (!codes) {
      return report;
    }
    ValueId& widened = widened_.try_emplace(&*codes, kNoValue).first->second;
    if (widened == kNoValue) {
      widened = codes->widen(builder_);
    }
    weights = weights == layer.weights ? widened : builder_.transpose(widened, {1, 0});
    if (plan_ != nullptr && layer.multipliesBytes) {
      roundBias(node, *codes->scales);
      node.inputs[0] = rounded(node.inputs[0]);
    }
    report.weightType = codes->codes.type();
    report.weightError = codes->error;
    return report;
  }

  float scaleOf(ValueId id) {
    // The backend leaves scales outside 1e-12 to 1e12 to float operators.
    const Range& range = ranges_[plan_->rangeSource[id]];
    return std::max((range.high - range.low) / 255, 1e-10F);
  }

  /// The value after a round trip through bytes.
  ValueId rounded(ValueId id) {
    const auto [entry, isNew] = rounded_.try_emplace(id);
    if (isNew) {
      const float low = ranges_[plan_->rangeSource[id]].low;
      const ValueId scale = builder_.scalar(kFloat32, scaleOf(id));
      const ValueId zeroPoint = builder_.scalar(kUInt8, std::nearbyint(-low / scaleOf(id)));
      const ValueId bytes = builder_.add("QuantizeLinear", {id, scale, zeroPoint});
      entry->second = builder_.add("DequantizeLinear", {bytes, scale, zeroPoint});
    }
    return entry->second;
  }

  /// To whole steps of a convolution's sums, which lets it give bytes.
  void roundBias(Node& node, const Constant& weightScales) {
    const Constant* given = builder_.graph().constant(node.input(2));
    if (node.op != "Conv" || given == nullptr) {
      return;
    }
    std::vector<float> bias(given->count());
    for (int64_t channel = 0; channel < std::ssize(bias); ++channel) {
      const double step = static_cast<float>(weightScales.real(channel) * scaleOf(node.inputs[0]));
      const double steps = std::nearbyint(given->real(channel) / step);
      bias[channel] =
          static_cast<float>(std::isfinite(steps) ? steps * step : given->real(channel));
    }
    node.inputs[2] = builder_.constant(Constant::of(given->dims(), bias));
  }

  GraphBuilder builder_;
  const QuantizeOptions& options_;
  CodesByWeight& codes_;
  const BytePlan* plan_ = nullptr;
  std::map<ValueId, Range> ranges_;  ///< A value that was always empty has no entry.
  std::map<ValueId, ValueId> rounded_;
  std::map<const WeightCodes*, ValueId> widened_;
};

/// For each graph. One that no sample reaches gets no ranges.
std::vector<Activations> calibrate(Graphs& graphs, const LayersByGraph& layers, Sampler& sampler) {
  std::vector<Activations> activations;
  std::vector<Place> measured;
  for (size_t index = 0; index < graphs.size(); ++index) {
    activations.push_back({BytePlan(graphs[index], layers[index])});
    for (const ValueId id : activations.back().plan.measured) {
      measured.push_back({index, id});
    }
  }
  for (const auto& [place, range] : sampler.measureRanges(graphs, measured)) {
    activations[place.graph].ranges[place.value] = range;
  }
  return activations;
}

/// The model's outputs, and then the layers'.
std::vector<Place> comparedPlaces(const Graphs& graphs, const LayersByGraph& layers) {
  std::vector<Place> places;
  for (const ValueId id : graphs.front().outputs) {
    places.push_back({0, id});
  }
  for (size_t index = 0; index < graphs.size(); ++index) {
    for (const Layer& layer : layers[index]) {
      places.push_back({index, graphs[index].nodes[layer.node].outputs[0]});
    }
  }
  return places;
}

QuantizedModel quantizeModel(const Model& model, const QuantizeOptions& options) {
  checkQuantizeOptions(options);
  const OperatorRegistry& registry = model.operators().registry();
  Graphs exact = unnest(model.graph());
  for (Graph& graph : exact) {
    foldLayerWeights(graph, registry);
    foldBatchNorms(graph);
  }
  exact = unnest(nest(std::move(exact)));
  const LayersByGraph layers = chooseLayers(exact, options);

  Sampler sampler(model, options);
  std::vector<Activations> activations;
  if (options.type == Quantization::kInt8) {
    activations = calibrate(exact, layers, sampler);
  }
  Graphs graphs = exact;
  CodesByWeight codes;
  std::vector<QuantizedLayer> report;
  for (size_t index = 0; index < graphs.size(); ++index) {
    GraphQuantizer(graphs[index], registry, options, codes,
                   activations.empty() ? nullptr : &activations[index])
        .rewrite(layers[index], report);
  }

  std::vector<std::optional<double>> errors;
  if (options.sampleCount > 0) {
    errors = sampler.measureErrors(exact, graphs, comparedPlaces(exact, layers));
    for (size_t index = 0; index < report.size(); ++index) {
      report[index].outputError = errors[model.outputs().size() + index];
    }
    errors.resize(model.outputs().size());
  }
  return {loadLike(model, nest(std::move(graphs)), model.loadOptions()), std::move(report),
          std::move(errors)};
}

}  // namespace
}  // namespace linnet::quantizer

namespace linnet {

Result<QuantizedModel> quantize(const Interpreter& model, const QuantizeOptions& options) noexcept {
  return guarded([&] { return quantizer::quantizeModel(*ApiAccess::state(model), options); });
}

}  // namespace linnet
