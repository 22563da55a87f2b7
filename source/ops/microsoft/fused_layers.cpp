/// ONNX Runtime's activations, and the float layers that its optimiser fuses with their neighbours.

#include <algorithm>
#include <numeric>

#include "ops/composite.h"
#include "ops/conv/window.h"
#include "ops/lowering_steps.h"

namespace linnet {
namespace {

/// Each of the GELUs takes a bias as its last input, or none.
std::vector<ValueId> lowerBiasedGelu(const Node& node, GraphBuilder& builder) {
  const bool multiplies = node.op.ends_with("GemmFastGelu");
  const ValueId bias = node.input(multiplies ? 2 : 1);
  requireRank(builder, bias, 1, "the bias");
  const ValueId input =
      addIfPresent(builder, "MatMul", node.inputs[0], multiplies ? node.inputs[1] : kNoValue);
  const char* approximation = node.op.ends_with("FastGelu") ? "tanh" : "none";
  return {builder.add("Gelu", {addIfPresent(builder, "Add", input, bias)},
                      {{"approximate", std::string(approximation)}})};
}

std::vector<ValueId> lowerQuickGelu(const Node& node, GraphBuilder& builder) {
  return {builder.add("Swish", node.inputs, {{"alpha", node.attributes.real("alpha", 1.702F)}})};
}

/// The attributes of a fused layer that do not describe its activation.
Attributes withoutActivation(const Node& node) {
  Attributes kept;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.starts_with("activation")) {
      kept.set(attribute.name, attribute.content);
    }
  }
  return kept;
}

/// Adds the operator that the attribute `activation` names, if it names one.
ValueId addNamedActivation(const Node& node, GraphBuilder& builder, ValueId input,
                           const Attributes& parameters) {
  constexpr std::string_view kActivations[] = {
      "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",           "Selu",
      "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  const std::string_view op = node.attributes.text("activation", "");
  requireSupported(op.empty() || std::ranges::count(kActivations, op) > 0, "the activation ",
                   quote(op), " is not supported");
  const std::string_view applied = op.empty() ? "Identity" : op;
  checkAttributes(parameters, builder.registry().at(applied).attributes);
  return builder.add(applied, {input}, parameters);
}

std::vector<ValueId> lowerFusedConv(const Node& node, GraphBuilder& builder) {
  const ValueId convolved =
      builder.add("Conv", {node.inputs[0], node.inputs[1], node.input(2)}, withoutActivation(node));
  const ValueId sum = addIfPresent(builder, "Add", convolved, node.input(3));
  const std::span<const float> numbers = node.attributes.reals("activation_params");
  require(numbers.size() <= 2, "activation_params has ", numbers.size(), " values");
  if (node.attributes.text("activation", "") == "Clip") {
    require(numbers.size() == 2, "Clip needs both its bounds in activation_params");
    const DataType type = builder.type(sum);
    return {builder.add("Clip",
                        {sum, builder.scalar(type, numbers[0]), builder.scalar(type, numbers[1])})};
  }
  Attributes parameters;
  for (size_t index = 0; index < numbers.size(); ++index) {
    parameters.set(index == 0 ? "alpha" : "beta", numbers[index]);
  }
  return {addNamedActivation(node, builder, sum, parameters)};
}

std::vector<ValueId> lowerFusedGemm(const Node& node, GraphBuilder& builder) {
  constexpr std::string_view kPrefix = "activation_";
  Attributes parameters;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name.starts_with(kPrefix)) {
      parameters.set(std::string_view(attribute.name).substr(kPrefix.size()), attribute.content);
    }
  }
  const ValueId product = builder.add("Gemm", node.inputs, withoutActivation(node));
  return {addNamedActivation(node, builder, product, parameters)};
}

/// `movesBatch` says that the first axis belongs to the matrices, and goes just before the last.
/// `transposes` then swaps the last two. A vector has nothing to swap.
ValueId orientedMatrices(GraphBuilder& builder, ValueId id, bool transposes, bool movesBatch) {
  if (!transposes && !movesBatch) {
    return id;
  }
  Integers order(knownRank(builder, {id}));
  std::iota(order.begin(), order.end(), 0);
  if (movesBatch) {
    require(order.size() >= 3, "transBatchA and transBatchB need at least 3 dimensions");
    std::iota(order.begin(), order.end() - 1, 1);
    order.end()[-2] = 0;
  }
  if (transposes && order.size() >= 2) {
    std::swap(order.end()[-2], order.back());
  }
  return builder.transpose(id, order);
}

std::vector<ValueId> lowerScaledMatMul(const Node& node, GraphBuilder& builder) {
  const Attributes& given = node.attributes;
  const ValueId left =
      orientedMatrices(builder, node.inputs[0], given.flag("transA"), given.flag("transBatchA"));
  const auto orientedRight = [&](ValueId matrices) {
    return orientedMatrices(builder, matrices, given.flag("transB"), given.flag("transBatchB"));
  };
  const ValueId right = orientedRight(node.inputs[1]);
  const DataType type = builder.type(left);
  require(kFloatTypes.contains(type), "the input is ", type, "; expected ", kFloatTypes);
  const float alpha = given.real("alpha", 1);
  if (alpha == 1) {
    return {builder.add("MatMul", {left, right})};
  }
  // A constant takes the factor in for nothing. Other products are as a rule those of attention,
  // whose queries are fewer than its scores, and whose scores might overflow 16 bits unscaled. Keys
  // of the same shape as the queries are the better choice, as packing can scale them.
  if (builder.graph().constant(node.inputs[1]) != nullptr) {
    return {addWithScalar(builder, "Mul", builder.add("MatMul", {left, right}), alpha)};
  }
  if (const auto& shape = builder.graph().values[node.inputs[0]].shape;
      shape && shape == builder.graph().values[node.inputs[1]].shape) {
    const ValueId scaled = addWithScalar(builder, "Mul", node.inputs[1], alpha);
    return {builder.add("MatMul", {left, orientedRight(scaled)})};
  }
  return {builder.add("MatMul", {addWithScalar(builder, "Mul", left, alpha), right})};
}

/// An experimental operator of ONNX's first opsets, which ONNX Runtime has kept.
std::vector<ValueId> lowerImageScaler(const Node& node, GraphBuilder& builder) {
  const ValueId images = node.inputs[0];
  requireRank(builder, images, 4, "the input");
  const ValueId scaled = addWithScalar(builder, "Mul", images, node.attributes.real("scale", 1));
  const std::span<const float> bias = node.attributes.reals("bias");
  if (bias.empty()) {
    return {scaled};
  }
  const ValueId perChannel = floatConstant(builder, {std::ssize(bias), 1, 1}, bias);
  requireSameSize(builder, images, 1, perChannel, 0, "the channels and the biases");
  return {builder.add("Add", {scaled, builder.cast(perChannel, builder.type(images))})};
}

}  // namespace

void defineFusedLayers(OperatorRegistry& registry) {
  constexpr AttributeDeclaration kAlpha = attr::real("alpha");
  constexpr AttributeDeclaration kTransA = attr::integer("transA");
  constexpr AttributeDeclaration kTransB = attr::integer("transB");
  defineComposite(registry, "com.microsoft.Gelu", {1}, {1}, {}, lowerBiasedGelu);
  defineComposite(registry, "com.microsoft.BiasGelu", {2}, {1}, {}, lowerBiasedGelu);
  defineComposite(registry, "com.microsoft.FastGelu", {1, 2}, {1}, {}, lowerBiasedGelu);
  defineComposite(registry, "com.microsoft.GemmFastGelu", {2, 3}, {1}, {}, lowerBiasedGelu);
  defineComposite(registry, "com.microsoft.QuickGelu", {1}, {1}, {kAlpha}, lowerQuickGelu);
  defineComposite(registry, "com.microsoft.FusedConv", {2, 4}, {1},
                  windowAttributes({attr::text("activation"), attr::reals("activation_params"),
                                    attr::integer("group")}),
                  lowerFusedConv);
  defineComposite(
      registry, "com.microsoft.FusedGemm", {2, 3}, {1},
      {attr::text("activation"), attr::real("activation_alpha"), attr::real("activation_beta"),
       attr::real("activation_gamma"), kAlpha, attr::real("beta"), kTransA, kTransB},
      lowerFusedGemm);
  defineComposite(
      registry, "com.microsoft.FusedMatMul", {2}, {1},
      {kAlpha, kTransA, kTransB, attr::integer("transBatchA"), attr::integer("transBatchB")},
      lowerScaledMatMul);
  defineComposite(registry, "com.microsoft.TransposeMatMul", {2}, {1}, {kAlpha, kTransA, kTransB},
                  lowerScaledMatMul);
  defineComposite(registry, "ImageScaler", {1}, {1}, {attr::reals("bias"), attr::real("scale")},
                  lowerImageScaler);
}

}  // namespace linnet
