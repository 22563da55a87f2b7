/// A product can finish its sums while they are still in registers: it computes
/// activation(scale * sums + bias + addend). This pass merges into that epilogue the Mul and Add
/// that batch norm becomes, a residual Add and an activation, so that none of them needs a pass
/// over memory. It also merges an activation into the binary operator before it.
///
/// A merge must change nothing but the rounding. A scale is multiplied into the weights when they
/// are packed, so it stays out if any weight would then overflow or vanish. Products also flush
/// denormals to zero, so nothing is merged where the model gives a denormal a meaning.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/ops/conv/lone_window.h"
#include "backend/cpu/ops/conv/planar_depthwise.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/elementwise/activations.h"
#include "passes/operands.h"

namespace linnet::cpu {
namespace {

bool isProduct(const Node& node) {
  return node.op == kChannelsLastConv || node.op == kFusedMatMul || node.op == kQuantizedConv ||
         node.op == kQuantizedMatMul || multipliesNarrowWeights(node) ||
         node.op == kPlanarDepthwise;
}

/// The axis of a product's output that has its channels, counted from the end.
int channelAxisOf(const Graph& graph, const Node& product) {
  return product.op == kPlanarDepthwise ? 1 - *graph.rank(product.outputs[0]) : -1;
}

bool isFusableBinary(const Node& node) {
  return node.op == "Add" || node.op == "Sub" || node.op == "Mul" || node.op == "Div";
}

/// The channels of a product's output, if it has an axis of them and their number is known.
std::optional<int64_t> productChannels(const Graph& graph, const Node& node) {
  const bool hasColumns =
      isProduct(node) && graph.rank(node.inputs[kProductWeights]).value_or(0) >= 2;
  const std::optional<SymbolicShape>& shape = graph.values[node.outputs[0]].shape;
  if (!hasColumns || !shape) {
    return std::nullopt;
  }
  const Dim& channels = (*shape)[shape->size() + channelAxisOf(graph, node)];
  return channels.known() ? std::optional(channels.value()) : std::nullopt;
}

/// A product flushes denormals, so one that the model means, such as a floor before Log, stays out.
bool isDenormal(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL;
}

bool holdsDenormals(const Constant* constant) {
  return constant != nullptr && std::ranges::any_of(constant->values<float>(), isDenormal);
}

/// Marks the values on their way to a function that tells a denormal from zero, such as Log. They
/// stay out of products too, as a floor may be known only in a run.
std::vector<bool> findMagnified(const Graph& graph, const OperatorRegistry& registry) {
  std::vector<bool> magnified(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::string_view op = node->op;
    const bool magnifies = op == "Log" || op == "Pow" || op == "Reciprocal" || op == "Sqrt";
    const bool passesOn = node->output(0) != kNoValue && magnified[node->outputs[0]] &&
                          (registry.at(op).elementwise || op == "Reshape" || op == "Transpose");
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      if (node->inputs[input] != kNoValue &&
          (magnifies || passesOn || (op == "Div" && input == 1))) {
        magnified[node->inputs[input]] = true;
      }
    }
  }
  return magnified;
}

/// Whether `value * factor` neither overflows nor vanishes.
bool survivesScaling(float value, float factor) {
  return value == 0 || factor == 0 || std::isnormal(value * factor);
}

/// The same for every block's scale. Which channel a block belongs to is not looked into.
bool blockScalesSurviveScaling(const Constant& blockScales, Reals scales) {
  std::erase(scales, 0.0F);
  if (scales.empty()) {
    return true;
  }
  const auto [least, most] = std::ranges::minmax(scales, {}, [](float x) { return std::abs(x); });
  for (int64_t index = 0; index < blockScales.count(); ++index) {
    const auto blockScale = static_cast<float>(blockScales.real(index));
    if (!survivesScaling(blockScale, least) || !survivesScaling(blockScale, most)) {
      return false;
    }
  }
  return true;
}

/// The same for whatever packing multiplies by the scale of a channel.
bool weightsSurviveScaling(const Graph& graph, const Node& product, const Reals& scales) {
  // Scales and weights of 16 bits would be rounded again.
  if (product.op == kHalfMatMul || product.attributes.has("format")) {
    return false;
  }
  if (product.op == kBlockMatMul) {
    return blockScalesSurviveScaling(graph.constant(product.inputs[kBlockScales])->leased(),
                                     scales);
  }
  const Constant& weights = *graph.constant(product.inputs[kProductWeights]);
  if (weights.type() != kFloat32) {
    return true;  // The scale meets their sums.
  }
  const int last = weights.dims().size() - 1;
  // How many neighbouring weights belong to one channel.
  const int64_t together = product.op == kChannelsLastConv || product.op == kPlanarDepthwise
                               ? elementCount(weights.dims(), 1, last + 1)
                           : product.attributes.flag("transposed") ? weights.dims()[last]
                                                                   : 1;
  const BlobPtr lease = weights.blob()->lease();
  const std::byte* next = lease->address();
  bool survive = true;
  for (int64_t first = 0; first < weights.count(); first += together * std::ssize(scales)) {
    for (const float scale : scales) {
      for (int64_t step = 0; step < together; ++step, next += sizeof(float)) {
        float weight = 0;
        std::memcpy(&weight, next, sizeof(float));
        survive &= survivesScaling(weight, scale) || isDenormal(weight);
      }
    }
  }
  return survive;
}

/// A constant as one finite value for each channel, if it varies along no other axis. An absent
/// one is `fallback` throughout.
std::optional<Reals> perChannel(const Graph& graph, ValueId id, int64_t channels, float fallback,
                                int axis = -1) {
  if (id == kNoValue) {
    return Reals(channels, fallback);
  }
  const Constant* constant = graph.constant(id);
  const int place = constant != nullptr ? constant->dims().size() + axis : -1;
  const bool isList =
      place >= 0 && constant->dims()[place] == channels && constant->count() == channels;
  if (constant == nullptr || (constant->count() != 1 && !isList)) {
    return std::nullopt;
  }
  const std::span<const float> given = constant->values<float>();
  const Reals values =
      given.size() == 1 ? Reals(channels, given[0]) : Reals(given.begin(), given.end());
  const auto isFinite = [](float value) { return std::isfinite(value); };
  return std::all_of(values.begin(), values.end(), isFinite) ? std::optional(values) : std::nullopt;
}

/// Merges `reader`, which adds, subtracts, multiplies or divides by `operand`, into the bias and
/// the scale.
bool absorbAffine(Graph& graph, Node& product, const Node& reader, ValueId operand,
                  int64_t channels) {
  const bool scales = reader.op == "Mul" || reader.op == "Div";
  const bool commutes = reader.op == "Mul" || reader.op == "Add";
  if ((!commutes && reader.inputs[1] != operand) ||
      (scales && (product.input(kProductAddend) != kNoValue ||
                  graph.constant(product.inputs[kProductWeights]) == nullptr))) {
    return false;
  }
  const std::optional<Reals> values =
      perChannel(graph, operand, channels, 0, channelAxisOf(graph, product));
  std::optional<Reals> bias = perChannel(graph, product.input(kProductBias), channels, 0);
  std::optional<Reals> scale = perChannel(graph, product.input(kProductScale), channels, 1);
  if (!values || !bias || !scale) {
    return false;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float value = (*values)[channel];
    if (!scales) {
      (*bias)[channel] += commutes ? value : -value;
      if (!std::isfinite((*bias)[channel])) {
        return false;
      }
      continue;
    }
    const float factor = commutes ? value : 1 / value;
    if (!survivesScaling(1, factor) || !survivesScaling((*bias)[channel], factor) ||
        !survivesScaling((*scale)[channel], factor)) {
      return false;
    }
    (*bias)[channel] *= factor;
    (*scale)[channel] *= factor;
  }
  if (scales && !weightsSurviveScaling(graph, product, *scale)) {
    return false;
  }
  setInput(product, kProductBias, graph.addConstant(Constant::of({channels}, *bias)));
  if (scales) {
    setInput(product, kProductScale, graph.addConstant(Constant::of({channels}, *scale)));
  }
  return true;
}

/// The depthwise kernels take none.
bool takesAddend(const Graph& graph, const Node& product) {
  const std::optional<Dims> weights =
      toConcrete(*graph.values[product.inputs[kProductWeights]].shape);
  return product.op != kPlanarDepthwise && !isDepthwiseConv(graph, product) &&
         !(product.op == kChannelsLastConv && weights &&
           isDepthwiseFilter(*weights, product.attributes));
}

bool absorbBinary(Graph& graph, Node& product, const Node& reader) {
  const std::optional<int64_t> channels = productChannels(graph, product);
  const std::optional<SymbolicShape> shape = graph.values[product.outputs[0]].shape;
  if (!channels || !isFusableBinary(reader) || hasActivation(reader) ||
      graph.values[reader.outputs[0]].shape != shape) {
    return false;
  }
  const ValueId operand = passes::otherOperand(reader, product.outputs[0]);
  if (holdsDenormals(graph.constant(operand))) {
    return false;
  }
  if (absorbAffine(graph, product, reader, operand, *channels)) {
    return true;
  }
  if (reader.op != "Add" || graph.values[operand].shape != shape ||
      product.input(kProductAddend) != kNoValue || !takesAddend(graph, product)) {
    return false;
  }
  setInput(product, kProductAddend, operand);
  return true;
}

/// Makes a QuantizedAdd the product that gives its input number `side`, if it can.
bool absorbByteResidual(const Graph& graph, const UseIndex& uses, Node& add, int side) {
  const Node* product = uses.privateProducer(add.inputs[side]);
  const ValueId addend = add.inputs[1 - side];
  const std::optional<SymbolicShape>& shape = graph.values[addend].shape;
  const std::span<const int64_t> zeroPoints = add.attributes.integers("zero_points");
  if (product == nullptr || (product->op != kQuantizedConv && product->op != kQuantizedMatMul) ||
      product->input(kProductAddend) != kNoValue || isDepthwiseConv(graph, *product) || !shape ||
      shape != graph.values[add.inputs[side]].shape ||
      product->attributes.integers("range")[0] != zeroPoints[side]) {
    return false;
  }
  const std::span<const float> factors = add.attributes.reals("factors");
  Node merged = *product;
  setInput(merged, kProductAddend, addend);
  merged.outputs = add.outputs;
  merged.attributes.set("factors", Reals{factors[side], factors[1 - side]});
  merged.attributes.set("zero_points", Integers{zeroPoints[side], zeroPoints[1 - side]});
  merged.attributes.set("sum_range", *add.attributes.find("range"));
  add = std::move(merged);
  return true;
}

void fuseEpilogues(Graph& graph, const PassContext& context) {
  const std::vector<bool> magnified = findMagnified(graph, context.operators);
  const UseIndex uses(graph);
  // A merged node takes its reader's place, after all its inputs, and is met again there.
  for (Node& node : graph.nodes) {
    if (node.op == kQuantizedAdd && !absorbByteResidual(graph, uses, node, 0)) {
      absorbByteResidual(graph, uses, node, 1);
    }
    if (!isProduct(node) && node.op != kChannelsLastConvTranspose &&
        node.op != kPlanarDepthwiseTranspose && !isFusableBinary(node)) {
      continue;
    }
    Node* reader = uses.onlyReader(node.outputs[0]);
    if (reader == nullptr || graph.values[node.outputs[0]].type != kFloat32 ||
        hasActivation(node)) {
      continue;
    }
    const bool flushes = !isFusableBinary(node);
    if (flushes && reader->output(0) != kNoValue && magnified[reader->outputs[0]]) {
      continue;
    }
    Node merged = node;
    if (const std::optional<Activation> activation = activationOf(*reader, graph)) {
      if (flushes && (isDenormal(activation->alpha) || isDenormal(activation->beta))) {
        continue;
      }
      setFusedActivation(merged.attributes, *activation);
    } else if (!absorbBinary(graph, merged, *reader)) {
      continue;
    }
    merged.outputs = reader->outputs;
    *reader = std::move(merged);
  }
}

}  // namespace

void addEpilogueFusion(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseEpilogues);
}

}  // namespace linnet::cpu
