#include "backend/cpu/ops/elementwise/scalar_functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace linnet::cpu::scalar {
namespace {

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace

double evaluate(const Activation& activation, double x) {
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

double evaluate(const kernels::UnaryFunction& function, double x) {
  using Kind = kernels::UnaryFunction::Kind;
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

}  // namespace linnet::cpu::scalar
