// Functions of one number, activations among them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "backend/cpu/ops/elementwise/element_operators.h"
#include "ops/elementwise/activations.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;
using kernels::ElementBlock;
using kernels::UnaryFunction;

constexpr double kInfinite = std::numeric_limits<double>::infinity();

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

/// For the activations that have no kernels in float64.
double evaluateInDoubles(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::kNone:
    case Kind::kClamp:
    case Kind::kSigmoid:
    case Kind::kTanh:
      break;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kHardSwish:
      return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kSilu:
      return x * logistic(alpha * x);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Kind::kGeluTanh:
      return x * logistic(2 * kRootOfTwoOverPi * (x + 0.044715 * x * x * x));
  }
  return x;
}

/// The same for the other functions.
double evaluateInDoubles(const UnaryFunction& function, double x) {
  using Kind = UnaryFunction::Kind;
  switch (function.kind) {
    case Kind::kLog1p:
      return std::log1p(x);
    case Kind::kTan:
      return std::tan(x);
    case Kind::kAsin:
      return std::asin(x);
    case Kind::kAcos:
      return std::acos(x);
    case Kind::kAtan:
      return std::atan(x);
    case Kind::kSinh:
      return std::sinh(x);
    case Kind::kCosh:
      return std::cosh(x);
    case Kind::kAsinh:
      return std::asinh(x);
    case Kind::kAcosh:
      return std::acosh(x);
    case Kind::kAtanh:
      return std::atanh(x);
    case Kind::kErf:
      return std::erf(x);
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      return softplus(x);
    case Kind::kMish:
      return x * std::tanh(softplus(x));
    default:
      return x < 0 ? function.alpha * std::expm1(x / function.beta) : function.gamma * x;
  }
}

/// Applies an Activation or a UnaryFunction: to floats by its kernel, and to doubles one by one.
template <typename Function>
Term mapTerm(ElementProgram& program, Term value, const Function& function, double cost,
             void (*kernel)(const float*, float*, int64_t, const Function&)) {
  return program.apply(
      value.type, {value}, value.type, value.type == kFloat32 ? cost : kScalarMathCost,
      [function, kernel](const ElementBlock& block) {
        if (block.type == kFloat64) {
          forEachBlockRow<double>(block, [&](const double* input, double* output, int64_t count) {
            std::transform(input, input + count, output,
                           [&](double x) { return evaluateInDoubles(function, x); });
          });
          return;
        }
        forEachBlockRow<float>(block, [&](const float* input, float* output, int64_t count) {
          kernel(input, output, count, function);
        });
      });
}

Term unaryTerm(ElementProgram& program, Term value, const UnaryFunction& function) {
  const UnaryFunction::Kind kind = function.kind;
  const double cost = kind <= UnaryFunction::Kind::kSign ? kVectorStepCost : kVectorMathCost;
  if (value.type == kFloat32 || kind > UnaryFunction::Kind::kCos) {
    return mapTerm(program, value, function, cost, program.table().unary);
  }
  return program.apply(kFloat64, {value}, kFloat64, 2 * cost,
                       [kernel = program.table().unaryOfDoubles, kind](const ElementBlock& block) {
                         kernel(block, kind);
                       });
}

Term reciprocalTerm(ElementProgram& program, Term value) {
  return program.combine(BinaryFunction::kDivide, program.constant(value.type, 1), value);
}

Term sigmoidOfDoubles(ElementProgram& program, Term value) {
  const Term negated = unaryTerm(program, value, {UnaryFunction::Kind::kNegate});
  const Term power = unaryTerm(program, negated, {UnaryFunction::Kind::kExp});
  return reciprocalTerm(
      program, program.combine(BinaryFunction::kAdd, power, program.constant(kFloat64, 1)));
}

/// n / (n + 2) with n = e^2x - 1, which is 1 long before x reaches 40.
Term tanhOfDoubles(ElementProgram& program, Term value) {
  value = program.combine(BinaryFunction::kMinimum, value, program.constant(kFloat64, 40));
  const Term twice = program.combine(BinaryFunction::kAdd, value, value);
  const Term top = unaryTerm(program, twice, {UnaryFunction::Kind::kExpm1});
  const Term bottom = program.combine(BinaryFunction::kAdd, top, program.constant(kFloat64, 2));
  return program.combine(BinaryFunction::kDivide, top, bottom);
}

/// An operator that is one UnaryFunction, with no parameters and only for floats.
struct PlainFunction {
  const char* op;
  UnaryFunction::Kind kind;
};

constexpr PlainFunction kPlainFunctions[] = {
    {"Acos", UnaryFunction::Kind::kAcos},         {"Acosh", UnaryFunction::Kind::kAcosh},
    {"Asin", UnaryFunction::Kind::kAsin},         {"Asinh", UnaryFunction::Kind::kAsinh},
    {"Atan", UnaryFunction::Kind::kAtan},         {"Atanh", UnaryFunction::Kind::kAtanh},
    {"Ceil", UnaryFunction::Kind::kCeil},         {"Cos", UnaryFunction::Kind::kCos},
    {"Cosh", UnaryFunction::Kind::kCosh},         {"Erf", UnaryFunction::Kind::kErf},
    {"Exp", UnaryFunction::Kind::kExp},           {"Expm1", UnaryFunction::Kind::kExpm1},
    {"Floor", UnaryFunction::Kind::kFloor},       {"Log", UnaryFunction::Kind::kLog},
    {"Log1p", UnaryFunction::Kind::kLog1p},       {"Mish", UnaryFunction::Kind::kMish},
    {"Round", UnaryFunction::Kind::kRound},       {"Sin", UnaryFunction::Kind::kSin},
    {"Sinh", UnaryFunction::Kind::kSinh},         {"Softplus", UnaryFunction::Kind::kSoftplus},
    {"Softsign", UnaryFunction::Kind::kSoftsign}, {"Sqrt", UnaryFunction::Kind::kSqrt},
    {"Tan", UnaryFunction::Kind::kTan},
};

Term translatePlainFunction(ElementProgram& program, const Node& node,
                            std::span<const Term> inputs) {
  return unaryTerm(program, inputs[0],
                   {std::ranges::find(kPlainFunctions, node.op, &PlainFunction::op)->kind});
}

Term translateNeg(ElementProgram& program, const Node& /*node*/, std::span<const Term> inputs) {
  const Term value = inputs[0];
  return kFloatTypes.contains(value.type)
             ? unaryTerm(program, value, {UnaryFunction::Kind::kNegate})
             : program.combine(BinaryFunction::kSubtract, program.constant(value.type, 0), value);
}

Term translateAbs(ElementProgram& program, const Node& /*node*/, std::span<const Term> inputs) {
  const Term value = inputs[0];
  if (kSignedTypes.contains(value.type)) {
    return program.apply(value.type, {value}, value.type, kVectorStepCost,
                         program.table().absolute);
  }
  return kUnsignedTypes.contains(value.type)
             ? value
             : unaryTerm(program, value, {UnaryFunction::Kind::kAbs});
}

Term translateIsNan(ElementProgram& program, const Node& /*node*/, std::span<const Term> inputs) {
  return program.combine(BinaryFunction::kNotEqual, inputs[0], inputs[0]);
}

Term translateIsInf(ElementProgram& program, const Node& node, std::span<const Term> inputs) {
  const bool positive = node.attributes.flag("detect_positive", true);
  const bool negative = node.attributes.flag("detect_negative", true);
  const Term value = positive && negative ? translateAbs(program, node, inputs) : inputs[0];
  // Nothing equals NaN.
  const double wanted = positive ? kInfinite : negative ? -kInfinite : NAN;
  return program.combine(BinaryFunction::kEqual, value, program.constant(value.type, wanted));
}

Term translateThresholdedRelu(ElementProgram& program, const Node& node,
                              std::span<const Term> inputs) {
  const Term threshold = program.constant(inputs[0].type, node.attributes.real("alpha", 1));
  return program.combine(BinaryFunction::kThreshold, inputs[0], threshold);
}

Term translateSign(ElementProgram& program, const Node& /*node*/, std::span<const Term> inputs) {
  const Term value = inputs[0];
  if (kHalfTypes.contains(value.type)) {
    return program.apply(value.type, {value}, value.type, kVectorStepCost,
                         program.table().signOfHalves);
  }
  if (kFloatTypes.contains(value.type)) {
    return unaryTerm(program, value, {UnaryFunction::Kind::kSign});
  }
  const Term lowest = program.constant(value.type, -1);  // It saturates to 0 if there is no sign.
  return program.clamp(value, lowest, program.constant(value.type, 1));
}

Term translateReciprocal(ElementProgram& program, const Node& /*node*/,
                         std::span<const Term> inputs) {
  return reciprocalTerm(program, inputs[0]);
}

UnaryFunction exponentialUnitOf(const Node& node) {
  constexpr float kSeluAlpha = 1.67326324f;
  constexpr float kSeluGamma = 1.05070099f;
  if (node.op == "Selu") {
    const float gamma = node.attributes.real("gamma", kSeluGamma);
    return {UnaryFunction::Kind::kElu, gamma * node.attributes.real("alpha", kSeluAlpha), 1, gamma};
  }
  const float alpha = node.attributes.real("alpha", 1);
  return {UnaryFunction::Kind::kElu, alpha, node.op == "Celu" ? alpha : 1, 1};
}

Term translateExponentialUnit(ElementProgram& program, const Node& node,
                              std::span<const Term> inputs) {
  return unaryTerm(program, inputs[0], exponentialUnitOf(node));
}

Term translateActivation(ElementProgram& program, const Node& node, std::span<const Term> inputs) {
  return activateTerm(program, inputs[0],
                      activationOf(node.op, node.attributes).value_or(Activation()));
}

/// activation(gate) * values
Term translateGatedUnit(ElementProgram& program, const Node& node, std::span<const Term> inputs) {
  const Term gate = activateTerm(program, inputs[0], gateActivationOf(node));
  return program.combine(BinaryFunction::kMultiply, gate, inputs[1]);
}

Term translateClip(ElementProgram& program, const Node& /*node*/, std::span<const Term> inputs) {
  const auto bound = [&](size_t index, double absent) {
    const bool isGiven = index < inputs.size() && inputs[index].type != kUndefined;
    return isGiven ? inputs[index] : program.constant(inputs[0].type, absent);
  };
  const Term low = bound(1, -kInfinite);
  return program.clamp(inputs[0], low, bound(2, kInfinite));
}

}  // namespace

Term activateTerm(ElementProgram& program, Term value, const Activation& activation) {
  const bool clamps = activation.kind == Activation::Kind::kClamp;
  if (value.type != kFloat32 && clamps) {
    const Term low = program.constant(value.type, activation.alpha);
    return program.clamp(value, low, program.constant(value.type, activation.beta));
  }
  if (value.type == kFloat64 && activation.kind == Activation::Kind::kSigmoid) {
    return sigmoidOfDoubles(program, value);
  }
  if (value.type == kFloat64 && activation.kind == Activation::Kind::kTanh) {
    return tanhOfDoubles(program, value);
  }
  return mapTerm(program, value, activation, clamps ? kVectorStepCost : kVectorMathCost,
                 program.table().activate);
}

void addUnaryOperators(ElementOperators& operators) {
  constexpr TypeSet kReals{kFloat32, kFloat64};
  constexpr TypeSet kNumbers = kReals | kIntegerTypes;
  operators.insert({
      {"Abs", {translateAbs, kNumbers}},
      {"Clip", {translateClip, kNumbers}},
      {"Neg", {translateNeg, kNumbers}},
      {"Sign", {translateSign, kNumbers | kHalfTypes}},
      {"Relu", {translateActivation, kNumbers}},
      {"Reciprocal", {translateReciprocal, kReals}},
      {"IsInf", {translateIsInf, kReals}},
      {"IsNaN", {translateIsNan, kReals}},
      {"ThresholdedRelu", {translateThresholdedRelu, kReals}},
      {"GeGLU", {translateGatedUnit, kReals}},
      {"SwiGLU", {translateGatedUnit, kReals}},
  });
  for (const PlainFunction& function : kPlainFunctions) {
    operators.insert({function.op, {translatePlainFunction, kReals}});
  }
  for (const char* op : {"Celu", "Elu", "Selu"}) {
    operators.insert({op, {translateExponentialUnit, kReals}});
  }
  for (const char* op :
       {"Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Sigmoid", "Swish", "Tanh"}) {
    operators.insert({op, {translateActivation, kReals}});
  }
}

}  // namespace linnet::cpu
