/// Translates MNN's elementwise operators.
#include <numbers>
#include <string>

#include "formats/mnn/translation.h"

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

using schema::BinaryKind;

/// The operator of the same meaning, but for giving bool where MNN gives int32. Otherwise null.
const char* plainBinaryOperator(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::Add:
      return "Add";
    case BinaryKind::Sub:
      return "Sub";
    case BinaryKind::Mul:
      return "Mul";
    case BinaryKind::Div:
    case BinaryKind::RealDiv:
      return "Div";
    case BinaryKind::Pow:
      return "Pow";
    case BinaryKind::Min:
    case BinaryKind::OldMin:
      return "Min";
    case BinaryKind::Max:
    case BinaryKind::OldMax:
      return "Max";
    case BinaryKind::Greater:
      return "Greater";
    case BinaryKind::GreaterOrEqual:
      return "GreaterOrEqual";
    case BinaryKind::Less:
      return "Less";
    case BinaryKind::LessOrEqual:
      return "LessOrEqual";
    case BinaryKind::Equal:
      return "Equal";
    case BinaryKind::BitwiseAnd:
      return "BitwiseAnd";
    case BinaryKind::BitwiseOr:
      return "BitwiseOr";
    case BinaryKind::BitwiseXor:
      return "BitwiseXor";
    default:
      return nullptr;
  }
}

ValueId addFloorDivision(Translation& translation, ValueId left, ValueId right) {
  if (translation.type(left) == kFloat32) {
    return translation.add("Floor", {translation.add("Div", {left, right})});
  }
  return translation.add(
      "Div", {translation.add("Sub", {left, translation.add("Mod", {left, right})}), right});
}

ValueId addAtan2(Translation& translation, ValueId y, ValueId x) {
  const ValueId zero = translation.scalar(kFloat32, 0);
  const ValueId slope = translation.add(
      "Where", {translation.add("Equal", {y, zero}), y, translation.add("Div", {y, x})});
  const ValueId halfTurn = translation.add(
      "Where", {translation.add("Less", {y, zero}), translation.scalar(kFloat32, -std::numbers::pi),
                translation.scalar(kFloat32, std::numbers::pi)});
  return translation.add(
      "Add", {translation.add("Atan", {slope}),
              translation.add("Where", {translation.add("Less", {x, zero}), halfTurn, zero})});
}

ValueId addBinary(Translation& translation, BinaryKind kind, ValueId left, ValueId right) {
  if (const char* op = plainBinaryOperator(kind)) {
    return translation.add(op, {left, right});
  }
  const bool isFloat = translation.type(left) == kFloat32;
  switch (kind) {
    case BinaryKind::FloorDiv:
      return addFloorDivision(translation, left, right);
    // On int32 MNN has the signs of these two the other way round, and its converter relies on it.
    case BinaryKind::Mod:
      return translation.add("Mod", {left, right}, {{"fmod", int64_t{isFloat ? 1 : 0}}});
    case BinaryKind::FloorMod:
      return isFloat ? translation.add(
                           "Sub",
                           {left, translation.add(
                                      "Mul", {addFloorDivision(translation, left, right), right})})
                     : translation.add("Mod", {left, right}, {{"fmod", int64_t{1}}});
    case BinaryKind::SquaredDifference: {
      const ValueId difference = translation.add("Sub", {left, right});
      return translation.add("Mul", {difference, difference});
    }
    case BinaryKind::Atan2:
      return addAtan2(translation, left, right);
    case BinaryKind::NotEqual:
      return translation.add("Not", {translation.add("Equal", {left, right})});
    case BinaryKind::Or:
    case BinaryKind::Xor:
      return translation.add(kind == BinaryKind::Or ? "Or" : "Xor",
                             {translation.cast(left, kBool), translation.cast(right, kBool)});
    case BinaryKind::MulSilu:
      return translation.add(
          "Mul", {left, translation.add("Mul", {right, translation.add("Sigmoid", {right})})});
    case BinaryKind::ShiftLeft:
    case BinaryKind::ShiftRight:
      fail(ErrorCode::kUnsupported, "bit shifts are not supported");
    default:
      refuseNumber("the operation", kind);
  }
}

const char* eltwiseOperator(schema::EltwiseKind kind) {
  switch (kind) {
    case schema::EltwiseKind::Product:
      return "Mul";
    case schema::EltwiseKind::Sum:
      return "Add";
    case schema::EltwiseKind::Max:
      return "Max";
    case schema::EltwiseKind::Difference:
      return "Sub";
    default:
      refuseNumber("the operation", kind);
  }
}

Outputs translateBinary(Translation& translation) {
  const auto& binary = translation.parameters<schema::Binary>();
  const ValueId left = translation.numberInput(0);
  const ValueId right = translation.numberInput(1);
  translation.setOutputLayout(
      translation.layout(translation.graph().rank(right) > translation.graph().rank(left) ? 1 : 0));
  ValueId result = addBinary(translation, binary.kind(), left, right);
  if (translation.type(result) == kBool) {
    result = translation.cast(result, kInt32);
  }
  return {binary.activation() == 1 ? translation.add("Relu", {result}) : result};
}

Outputs translateEltwise(Translation& translation) {
  const auto& eltwise = translation.parameters<schema::Eltwise>();
  ValueId result = translation.numberInput(0);
  if (const std::span<const float> factors = elementsOf(eltwise.coefficients());
      factors.size() >= 2) {
    requireSupported(factors[0] == 1 && factors[1] == 0, "coefficients are not supported");
    return {result};
  }
  for (size_t index = 1; index < translation.inputCount(); ++index) {
    result =
        translation.add(eltwiseOperator(eltwise.kind()), {result, translation.numberInput(index)});
  }
  return {result};
}

Outputs translateSelect(Translation& translation) {
  translation.setOutputLayout(translation.layout(1));
  return {translation.add("Where", {translation.cast(translation.input(0), kBool),
                                    translation.input(1), translation.input(2)})};
}

}  // namespace

std::span<const Translator> elementwiseTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::BinaryOp, translateBinary}, {OpType::Cast, translateCast},
      {OpType::Eltwise, translateEltwise}, {OpType::ReLU, translateRelu},
      {OpType::ReLU6, translateRelu6},     {OpType::Select, translateSelect},
      {OpType::Sigmoid, translateSigmoid}, {OpType::TanH, translateTanh},
      {OpType::UnaryOp, translateUnary},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
