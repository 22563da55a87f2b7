// Functions of one number, activations among them.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/binary.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "ops/elementwise/activations.h"

namespace linnet::cpu {
namespace {

using kernels::UnaryFunction;

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

/// For float64, which has no kernels.
double evaluateInDoubles(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::kNone:
      break;
    case Kind::kClamp:
      return std::min(std::max(x, alpha), beta);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kHardSwish:
      return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kSigmoid:
      return logistic(x);
    case Kind::kSilu:
      return x * logistic(alpha * x);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Kind::kGeluTanh:
      return x * logistic(2 * kRootOfTwoOverPi * (x + 0.044715 * x * x * x));
  }
  return x;
}

double evaluateInDoubles(const UnaryFunction& function, double x) {
  using Kind = UnaryFunction::Kind;
  switch (function.kind) {
    case Kind::kAbs:
      return std::abs(x);
    case Kind::kNegate:
      return -x;
    case Kind::kFloor:
      return std::floor(x);
    case Kind::kCeil:
      return std::ceil(x);
    case Kind::kRound:
      return std::nearbyint(x);
    case Kind::kSqrt:
      return std::sqrt(x);
    case Kind::kPower:
      return std::pow(x, function.alpha);
    case Kind::kExp:
      return std::exp(x);
    case Kind::kLog:
      return std::log(x);
    case Kind::kSin:
      return std::sin(x);
    case Kind::kCos:
      return std::cos(x);
    case Kind::kErf:
      return std::erf(x);
    case Kind::kSoftplus:
      return softplus(x);
    case Kind::kMish:
      return x * std::tanh(softplus(x));
    case Kind::kElu:
      return x < 0 ? function.alpha * std::expm1(x / function.beta) : function.gamma * x;
  }
  return x;
}

using RealFunction = double (*)(double);

/// The operators that are too rare to earn a kernel in every build.
const std::map<std::string_view, RealFunction>& libraryFunctions() {
  static const std::map<std::string_view, RealFunction> kFunctions{
      {"Acos", [](double x) { return std::acos(x); }},
      {"Acosh", [](double x) { return std::acosh(x); }},
      {"Asin", [](double x) { return std::asin(x); }},
      {"Asinh", [](double x) { return std::asinh(x); }},
      {"Atan", [](double x) { return std::atan(x); }},
      {"Atanh", [](double x) { return std::atanh(x); }},
      {"Cosh", [](double x) { return std::cosh(x); }},
      {"Expm1", [](double x) { return std::expm1(x); }},
      {"Log1p", [](double x) { return std::log1p(x); }},
      {"Sinh", [](double x) { return std::sinh(x); }},
      {"Tan", [](double x) { return std::tan(x); }},
  };
  return kFunctions;
}

template <typename Function>
Task planInDoubles(Context& context, Function function) {
  return planElementwise(
      context, 1, kScalarMathCost, [function](const kernels::ElementBlock& block) {
        mapElements<double>(block, [&](double x) { return evaluateInDoubles(function, x); });
      });
}

/// Abs, Neg and Relu keep the integers on one side of zero, and scale the others.
Task planIntegerSlopes(Context& context, int64_t below, int64_t above) {
  if (context.input(0).type == kUInt64) {
    below = above;
  }
  return planElementwise(context, 1, kScalarStepCost, [=](const kernels::ElementBlock& block) {
    mapElements<int64_t>(block,
                         [=](int64_t x) { return scalar::Multiply()(x, x < 0 ? below : above); });
  });
}

void activateBlock(const kernels::ElementwiseKernels& table, const kernels::ElementBlock& block,
                   const Activation& activation) {
  forEachBlockRow<float>(block, [&](const float* input, float* output, int64_t count) {
    table.activate(input, output, count, activation);
  });
}

Task planActivation(Context& context) {
  const Activation activation =
      activationOf(context.node().op, context.attributes()).value_or(Activation());
  switch (context.input(0).type) {
    case kFloat32:
      return planElementwise(
          context, 1,
          activation.kind == Activation::Kind::kClamp ? kVectorStepCost : kVectorMathCost,
          [&table = context.kernels().elementwise, activation](const kernels::ElementBlock& block) {
            activateBlock(table, block, activation);
          });
    case kFloat64:
      return planInDoubles(context, activation);
    default:
      return planIntegerSlopes(context, 0, 1);
  }
}

/// activation(gate) * values. The output overwrites neither, as it is written twice.
Task planGatedUnit(Context& context) {
  const std::array operands{context.input(0), context.input(1)};
  const DataType type = operands[0].type;
  const Activation activation = gateActivationOf(context.node());
  const auto kernel =
      [=, &table = context.kernels().elementwise,
       multiply = binaryKernel(context.kernels(), type, kernels::BinaryFunction::kMultiply)](
          kernels::ElementBlock block) {
        if (type == kFloat32) {
          activateBlock(table, block, activation);
        } else {
          mapElements<double>(block, [&](double x) { return evaluateInDoubles(activation, x); });
        }
        block.inputs[0] = {block.output, block.outputStride};
        multiply(block);
      };
  return [kernel,
          loop = ElementLoop(context.output(0), operands, kVectorMathCost)](const RunContext& run) {
    loop.run({run.input(0), run.input(1)}, run.output(0), run.workers(), kernel);
  };
}

UnaryFunction withParameters(UnaryFunction::Kind kind, const Node& node) {
  constexpr float kSeluAlpha = 1.67326324f;
  constexpr float kSeluGamma = 1.05070099f;
  if (node.op == "Reciprocal") {
    return {kind, -1};
  }
  if (node.op == "Selu") {
    const float gamma = node.attributes.real("gamma", kSeluGamma);
    return {kind, gamma * node.attributes.real("alpha", kSeluAlpha), 1, gamma};
  }
  const float alpha = node.attributes.real("alpha", 1);
  return {kind, alpha, node.op == "Celu" ? alpha : 1, 1};
}

Task planUnaryFunction(Context& context, UnaryFunction::Kind kind) {
  const UnaryFunction function = withParameters(kind, context.node());
  switch (context.input(0).type) {
    case kFloat32:
      return planUnaryKernel(context, function);
    case kFloat64:
      return planInDoubles(context, function);
    default:
      return planIntegerSlopes(context, -1, kind == UnaryFunction::Kind::kAbs ? 1 : -1);
  }
}

template <UnaryFunction::Kind kKind>
Task planUnary(Context& context) {
  return planUnaryFunction(context, kKind);
}

Task planLibraryFunction(Context& context) {
  const RealFunction function = libraryFunctions().at(context.node().op);
  return dispatchType<float, double>(context.input(0).type, [&]<typename T>(T) {
    return planElementwise(
        context, 1, kScalarMathCost,
        [function](const kernels::ElementBlock& block) { mapElements<T>(block, function); });
  });
}

template <typename T>
Task planClipOf(Context& context) {
  using Limits = std::numeric_limits<T>;
  return [&table = context.kernels().elementwise,
          loop = planElementLoop(context, 1, kVectorStepCost)](const RunContext& run) {
    T low = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    T high = Limits::has_infinity ? Limits::infinity() : Limits::max();
    low = run.input(1) != nullptr ? *run.input<T>(1) : low;
    high = run.input(2) != nullptr ? *run.input<T>(2) : high;
    loop.run({run.input(0)}, run.output(0), run.workers(), [&](const kernels::ElementBlock& block) {
      if (std::is_same_v<T, float>) {
        activateBlock(
            table, block,
            {Activation::Kind::kClamp, static_cast<float>(low), static_cast<float>(high)});
      } else {
        mapElements<T>(block, [&](T x) { return std::min(std::max(x, low), high); });
      }
    });
  };
}

Task planClip(Context& context) {
  return dispatchType<float, double, int64_t, uint64_t>(
      context.input(0).type, [&]<typename T>(T) { return planClipOf<T>(context); });
}

}  // namespace

void addUnaryCreators(CreatorRegistry& registry) {
  constexpr TypeSet kNumbers{kFloat32, kFloat64, kInt64, kUInt64};
  const auto add = [&](std::string_view op, Task (*plan)(Context&),
                       TypeSet types = {kFloat32, kFloat64}) {
    registry.add(op, {.plan = plan, .types = types, .stridedRows = true});
  };
  for (const char* op :
       {"Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Sigmoid", "Swish", "Tanh"}) {
    add(op, planActivation);
  }
  for (const auto& [op, function] : libraryFunctions()) {
    add(op, planLibraryFunction);
  }
  using Kind = UnaryFunction::Kind;
  add("GeGLU", planGatedUnit);
  add("SwiGLU", planGatedUnit);
  add("Relu", planActivation, kNumbers);
  add("Clip", planClip, kNumbers);
  add("Abs", planUnary<Kind::kAbs>, kNumbers);
  add("Neg", planUnary<Kind::kNegate>, kNumbers);
  add("Floor", planUnary<Kind::kFloor>);
  add("Ceil", planUnary<Kind::kCeil>);
  add("Round", planUnary<Kind::kRound>);
  add("Sqrt", planUnary<Kind::kSqrt>);
  add("Reciprocal", planUnary<Kind::kPower>);
  add("Exp", planUnary<Kind::kExp>);
  add("Log", planUnary<Kind::kLog>);
  add("Sin", planUnary<Kind::kSin>);
  add("Cos", planUnary<Kind::kCos>);
  add("Erf", planUnary<Kind::kErf>);
  add("Softplus", planUnary<Kind::kSoftplus>);
  add("Mish", planUnary<Kind::kMish>);
  for (const char* op : {"Celu", "Elu", "Selu"}) {
    add(op, planUnary<Kind::kElu>);
  }
}

}  // namespace linnet::cpu
