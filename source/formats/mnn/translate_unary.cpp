#include <string>

#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

using schema::UnaryKind;

ValueId addUnary(Translation& translation, UnaryKind kind, ValueId x) {
  const auto number = [&](double value) { return translation.scalarLike(value, x); };
  switch (kind) {
    case UnaryKind::Square:
      return translation.add("Mul", {x, x});
    case UnaryKind::Rsqrt:
      return translation.add("Reciprocal", {translation.add("Sqrt", {x})});
    case UnaryKind::Log1p:
      return translation.add("Log", {translation.add("Add", {x, number(1)})});
    case UnaryKind::Expm1:
      return translation.add("Sub", {translation.add("Exp", {x}), number(1)});
    case UnaryKind::Erfc:
      return translation.add("Sub", {number(1), translation.add("Erf", {x})});
    case UnaryKind::Round: {
      // Halves go away from zero. The float below one half keeps the sum from rounding up.
      const ValueId raised =
          translation.add("Add", {translation.add("Abs", {x}), number(0x1.fffffep-2)});
      return translation.add("Mul",
                             {translation.add("Sign", {x}), translation.add("Floor", {raised})});
    }
    case UnaryKind::TanhGelu:
      return translation.add("Gelu", {x}, {{"approximate", std::string("tanh")}});
    case UnaryKind::Silu:
      return translation.add("Mul", {x, translation.add("Sigmoid", {x})});
    case UnaryKind::ErfInverse:
      fail(ErrorCode::kUnsupported, "ERFINV is not supported");
    default:
      if (kind < UnaryKind::MIN || kind > UnaryKind::MAX) {
        refuseNumber("the operation", kind);
      }
      // The schema names the rest after Linnet's operators.
      return translation.add(schema::EnumNameUnaryKind(kind), {x});
  }
}

}  // namespace

Outputs translateUnary(Translation& translation) {
  return {addUnary(translation, translation.parameters<schema::Unary>().kind(),
                   translation.numberInput(0))};
}

Outputs translateRelu(Translation& translation) {
  const auto* relu = translation.optionalParameters<schema::Relu>();
  if (relu == nullptr || relu->slope() == 0) {
    return {translation.add("Relu", {translation.numberInput(0)})};
  }
  return {translation.add("LeakyRelu", {translation.input(0)}, {{"alpha", relu->slope()}})};
}

Outputs translateRelu6(Translation& translation) {
  const auto* clip = translation.optionalParameters<schema::Clip>();
  const ValueId x = translation.numberInput(0);
  return {
      translation.add("Clip", {x, translation.scalarLike(clip != nullptr ? clip->lowest() : 0, x),
                               translation.scalarLike(clip != nullptr ? clip->highest() : 6, x)})};
}

Outputs translateSigmoid(Translation& translation) {
  return {translation.add("Sigmoid", {translation.input(0)})};
}

Outputs translateTanh(Translation& translation) {
  return {translation.add("Tanh", {translation.input(0)})};
}

Outputs translateCast(Translation& translation) {
  const schema::ElementType target = translation.parameters<schema::Cast>().target();
  const ValueId x = target == schema::ElementType::Bool
                        ? translation.cast(translation.input(0), kBool)
                        : translation.input(0);
  return {translation.cast(x, runningType(target))};
}

}  // namespace linnet::mnn
