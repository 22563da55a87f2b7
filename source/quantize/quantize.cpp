/// Writes a quantised model with ONNX's own QuantizeLinear, DequantizeLinear and Cast, which the
/// backend's passes then fuse as they would in any other file.
#include <linnet/quantize.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "api/boundary.h"
#include "graph/weights.h"
#include "passes/cleanup.h"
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

std::vector<Layer> chooseLayers(Graph& graph, const QuantizeOptions& options) {
  std::vector<Layer> layers = findLayers(graph);
  requireSupported(!layers.empty(), "the model has no layer with float32 weights to quantise");
  for (const std::string& name : options.keepFloat) {
    requireValid(std::ranges::count(layers, name, &Layer::name) > 0,
                 "the model has no layer named ", quote(name));
  }
  for (Layer& layer : layers) {
    layer.keepsFloat = std::ranges::count(options.keepFloat, layer.name) > 0;
  }
  // Codes beside the floats would only make the model larger, unless they also make it faster.
  if (options.type != Quantization::kInt8) {
    keepTiedLayersFloat(graph, layers);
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

/// Values keep their ids, so that the two graphs can be compared.
class GraphQuantizer {
 public:
  GraphQuantizer(Graph& graph, const OperatorRegistry& registry, const QuantizeOptions& options,
                 const BytePlan* plan, std::map<ValueId, Range> ranges)
      : builder_(graph, registry), options_(options), plan_(plan), ranges_(std::move(ranges)) {}

  std::vector<QuantizedLayer> rewrite(std::span<const Layer> layers) {
    std::vector<QuantizedLayer> report;
    std::vector<Node> nodes = builder_.takeNodes();
    for (size_t index = 0; index < nodes.size(); ++index) {
      Node& node = nodes[index];
      builder_.nameNodes(node.name);
      if (report.size() < layers.size() && layers[report.size()].node == index) {
        report.push_back(quantizeLayer(node, layers[report.size()]));
      }
      for (ValueId& input : node.inputs) {
        if (plan_ != nullptr && input >= 0 && input < std::ssize(plan_->stored) &&
            plan_->stored[input]) {
          input = rounded(input);
        }
      }
      builder_.keep(std::move(node));
    }
    return report;
  }

 private:
  struct EncodedWeights {
    std::optional<WeightCodes> codes;
    ValueId widened = kNoValue;
  };

  QuantizedLayer quantizeLayer(Node& node, const Layer& layer) {
    QuantizedLayer report{.name = layer.name, .op = node.op};
    if (layer.keepsFloat) {
      return report;
    }
    ValueId& weights = node.inputs[layer.weightInput];
    const Constant given = *builder_.graph().constant(layer.weights);
    const auto [entry, isNew] = weights_.try_emplace(
        {weightIdOf(given), Integers(given.dims().begin(), given.dims().end()), layer.channelAxis});
    auto& [codes, widened] = entry->second;
    if (isNew) {
      codes = encode(given.leased(), layer, options_);
      widened = codes ? codes->widen(builder_) : kNoValue;
    }
    if (!codes) {
      return report;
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

  float scaleOf(ValueId id) const {
    // The backend leaves scales outside 1e-12 to 1e12 to float operators.
    const Range& range = ranges_.at(plan_->rangeSource[id]);
    return std::max((range.high - range.low) / 255, 1e-10F);
  }

  /// The value after a round trip through bytes.
  ValueId rounded(ValueId id) {
    const auto [entry, isNew] = rounded_.try_emplace(id);
    if (isNew) {
      const float low = ranges_.at(plan_->rangeSource[id]).low;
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
  const BytePlan* plan_;
  std::map<ValueId, Range> ranges_;
  std::map<ValueId, ValueId> rounded_;
  std::map<std::tuple<WeightId, Integers, int>, EncodedWeights> weights_;
};

QuantizedModel quantizeModel(const Model& model, const QuantizeOptions& options) {
  checkQuantizeOptions(options);
  Graph exact = model.graph();
  foldLayerWeights(exact, model.operators().registry());
  foldBatchNorms(exact);
  passes::removeDeadNodes(exact);
  const std::vector<Layer> layers = chooseLayers(exact, options);

  Sampler sampler(model, options);
  std::optional<BytePlan> plan;
  std::map<ValueId, Range> ranges;
  if (options.type == Quantization::kInt8) {
    plan.emplace(exact, layers);
    ranges = sampler.measureRanges(exact, plan->measured);
  }
  Graph graph = exact;
  std::vector<QuantizedLayer> report =
      GraphQuantizer(graph, model.operators().registry(), options, plan ? &*plan : nullptr, ranges)
          .rewrite(layers);
  passes::removeDeadNodes(graph);

  std::vector<std::optional<double>> errors;
  if (options.sampleCount > 0) {
    std::vector<ValueId> compared = exact.outputs;
    for (const Layer& layer : layers) {
      compared.push_back(exact.nodes[layer.node].outputs[0]);
    }
    errors = sampler.measureErrors(exact, graph, compared);
    for (size_t index = 0; index < report.size(); ++index) {
      report[index].outputError = errors[exact.outputs.size() + index];
    }
    errors.resize(exact.outputs.size());
  }
  return {loadLike(model, std::move(graph)), std::move(report), std::move(errors)};
}

}  // namespace
}  // namespace linnet::quantizer

namespace linnet {

Result<QuantizedModel> quantize(const Interpreter& model, const QuantizeOptions& options) noexcept {
  return guarded([&] { return quantizer::quantizeModel(*ApiAccess::state(model), options); });
}

}  // namespace linnet
