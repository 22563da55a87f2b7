#include "backend/cpu/ops/elementwise/binary.h"

#include <cmath>
#include <functional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "backend/cpu/product/product_node.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;
using PlainKernel = void (*)(const kernels::ElementBlock&);

template <typename Function, typename... Types>
PlainKernel plainKernel(DataType type) {
  return dispatchType<Types...>(
      type, []<typename T>(T) -> PlainKernel { return combineElements<T, T, Function>; });
}

template <typename Function>
PlainKernel plainArithmetic(DataType type) {
  return plainKernel<Function, double, int32_t, int64_t, uint64_t>(type);
}

PlainKernel plainBinary(DataType type, BinaryFunction function) {
  switch (function) {
    case BinaryFunction::kAdd:
      return plainArithmetic<scalar::Add>(type);
    case BinaryFunction::kSubtract:
      return plainArithmetic<scalar::Subtract>(type);
    case BinaryFunction::kMultiply:
      return plainArithmetic<scalar::Multiply>(type);
    case BinaryFunction::kDivide:
      return plainArithmetic<scalar::Divide>(type);
    case BinaryFunction::kMinimum:
      return plainArithmetic<scalar::Minimum>(type);
    case BinaryFunction::kMaximum:
      return plainArithmetic<scalar::Maximum>(type);
    default:
      return plainArithmetic<scalar::PRelu>(type);
  }
}

BlockKernel activatedKernel(const kernels::ElementwiseKernels& table, BinaryFunction function,
                            const Activation& activation) {
  return [&table, function, activation](const kernels::ElementBlock& block) {
    table.binary(block, function);
    const bool isDense = block.outputStride == block.columns;
    for (int64_t row = 0; row < (isDense ? 1 : block.rows); ++row) {
      float* results = static_cast<float*>(block.output) + row * block.outputStride;
      table.activate(results, results, block.columns * (isDense ? block.rows : 1), activation);
    }
  };
}

Task planBinaryFunction(Context& context, BinaryFunction function) {
  const DataType type = context.input(0).type;
  const Activation activation = fusedActivation(context.attributes());
  if (activation.kind == Activation::Kind::kNone) {
    return planElementwise(context, 2, type == kFloat32 ? kVectorStepCost : kScalarStepCost,
                           binaryKernel(context.kernels(), type, function));
  }
  require(type == kFloat32, "an activation is fused into an operator on ", type);
  const bool isCheap = activation.kind == Activation::Kind::kClamp;
  return planElementwise(context, 2, isCheap ? 3 * kVectorStepCost : kVectorMathCost,
                         activatedKernel(context.kernels().elementwise, function, activation));
}

template <BinaryFunction kFunction>
Task planBinary(Context& context) {
  return planBinaryFunction(context, kFunction);
}

Task planMod(Context& context) {
  const DataType type = context.input(0).type;
  return planElementwise(
      context, 2, kScalarMathCost,
      context.attributes().flag("fmod")
          ? plainKernel<scalar::Remainder, float, double, int64_t, uint64_t>(type)
          : plainKernel<scalar::Modulo, float, double, int64_t, uint64_t>(type));
}

/// Bits do not care about signs, so only the width chooses the loop.
template <typename Function>
Task planBitwise(Context& context) {
  const int64_t bytes = sizeOf(context.input(0).type);
  const DataType wide = bytes == 4 ? kUInt32 : kUInt64;
  return planElementwise(
      context, 2, kScalarStepCost,
      plainKernel<Function, uint8_t, uint32_t, uint64_t>(bytes == 1 ? kUInt8 : wide));
}

/// A distance that is negative or too long shifts every bit out. Only a right shift keeps the sign.
template <bool kLeft>
struct ShiftBits {
  template <typename T>
  T operator()(T bits, T distance) const {
    if (static_cast<uint64_t>(distance) >= 64) {
      return static_cast<T>(!kLeft && scalar::isBelowZero(bits) ? -1 : 0);
    }
    return kLeft ? bits << distance : bits >> distance;
  }
};

Task planBitShift(Context& context) {
  const DataType type = context.input(0).type;
  return planElementwise(context, 2, kScalarStepCost,
                         context.attributes().text("direction", "") == "LEFT"
                             ? plainKernel<ShiftBits<true>, uint64_t>(kUInt64)
                             : plainKernel<ShiftBits<false>, int64_t, uint64_t>(type));
}

/// Wraps round on overflow. A negative exponent gives the truncated quotient.
int64_t integerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? square : 1;
    square *= square;
  }
  return static_cast<int64_t>(result);
}

template <typename T>
T raiseElement(T base, DataType exponentType, const void* exponents, int64_t index) {
  const double exponent = readReal(exponentType, exponents, index);
  const bool isWhole = !kFloatTypes.contains(exponentType);
  if constexpr (std::is_integral_v<T>) {
    return isWhole ? static_cast<T>(integerPower(base, readInteger(exponentType, exponents, index)))
                   : saturate<T>(std::pow(static_cast<double>(base), exponent));
  } else if (isWhole) {
    // No float is odd past its precision, so the sign comes from the integer itself.
    const double size = std::pow(std::abs(static_cast<double>(base)), exponent);
    const bool isOdd = (readInteger(exponentType, exponents, index) & 1) != 0;
    return static_cast<T>(isOdd ? std::copysign(size, base) : size);
  } else {
    return exponentType == kFloat64 ? static_cast<T>(std::pow(static_cast<double>(base), exponent))
                                    : std::pow(base, static_cast<T>(exponent));
  }
}

template <typename T>
void raiseBlock(const kernels::ElementBlock& block, DataType exponentType) {
  const kernels::ElementBlock::Input& bases = block.inputs[0];
  const kernels::ElementBlock::Input& exponents = block.inputs[1];
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* baseRow = static_cast<const T*>(bases.data) + row * bases.rowStride;
    T* output = static_cast<T*>(block.output) + row * block.outputStride;
    for (int64_t index = 0; index < block.columns; ++index) {
      output[index] = raiseElement(baseRow[index * bases.step], exponentType, exponents.data,
                                   row * exponents.rowStride + index * exponents.step);
    }
  }
}

/// Whether a few multiplications and at most one square root give the power.
bool isSmallMultipleOfHalf(double exponent) {
  constexpr double kLargestExponent = 4;
  return exponent != 0 && std::abs(exponent) <= kLargestExponent && std::fmod(exponent, 0.5) == 0;
}

Task planPower(Context& context) {
  const DataType type = context.input(0).type;
  const Constant* exponent = context.constant(1);
  if (type == kFloat32 && exponent != nullptr && exponent->count() == 1 &&
      isSmallMultipleOfHalf(exponent->real(0))) {
    return planUnaryKernel(
        context, {kernels::UnaryFunction::Kind::kPower, static_cast<float>(exponent->real(0))});
  }
  const auto raise = dispatchType<float, double, int32_t, int64_t>(
      type, []<typename T>(T) { return &raiseBlock<T>; });
  return planElementwise(context, 2, kScalarMathCost,
                         [raise, exponentType = context.input(1).type](
                             const kernels::ElementBlock& block) { raise(block, exponentType); });
}

/// Max and Min of exactly two inputs.
constexpr std::string_view kPairMaximum = "Maximum";
constexpr std::string_view kPairMinimum = "Minimum";

std::vector<ValueId> lowerToPairs(const Node& node, GraphBuilder& builder) {
  ValueId result = node.inputs[0];
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    result =
        builder.add(node.op == "Max" ? kPairMaximum : kPairMinimum, {result, node.inputs[index]});
  }
  return {result};
}

}  // namespace

BlockKernel binaryKernel(const kernels::Kernels& kernels, DataType type, BinaryFunction function) {
  if (type != kFloat32) {
    return plainBinary(type, function);
  }
  return [binary = kernels.elementwise.binary, function](const kernels::ElementBlock& block) {
    binary(block, function);
  };
}

void addBinaryCreators(CreatorRegistry& registry) {
  const auto add = [&](std::string_view op, Task (*plan)(Context&), TypeSet types) {
    registry.add(op, {.plan = plan, .types = types, .stridedRows = true});
  };
  constexpr TypeSet kNumbers{kFloat32, kFloat64, kInt32, kInt64, kUInt64};
  add("Add", planBinary<BinaryFunction::kAdd>, kNumbers);
  add("Sub", planBinary<BinaryFunction::kSubtract>, kNumbers);
  add("Mul", planBinary<BinaryFunction::kMultiply>, kNumbers);
  add("Div", planBinary<BinaryFunction::kDivide>, kNumbers);
  add(kPairMinimum, planBinary<BinaryFunction::kMinimum>, kNumbers);
  add(kPairMaximum, planBinary<BinaryFunction::kMaximum>, kNumbers);
  add("PRelu", planBinary<BinaryFunction::kPRelu>, kNumbers);
  add("Mod", planMod, {kFloat32, kFloat64, kInt64, kUInt64});
  add("BitShift", planBitShift, {kInt64, kUInt64});

  registry.define(kPairMaximum, builtinOperators().at("Max"));
  registry.define(kPairMinimum, builtinOperators().at("Min"));
  registry.lower("Max", lowerToPairs);
  registry.lower("Min", lowerToPairs);

  constexpr TypeSet kWords{kInt8, kUInt8, kInt32, kUInt32, kInt64, kUInt64};
  add("BitwiseAnd", planBitwise<std::bit_and<>>, kWords);
  add("BitwiseOr", planBitwise<std::bit_or<>>, kWords);
  add("BitwiseXor", planBitwise<std::bit_xor<>>, kWords);
  add("And", planBitwise<std::bit_and<>>, {kBool});
  add("Or", planBitwise<std::bit_or<>>, {kBool});
  add("Xor", planBitwise<std::bit_xor<>>, {kBool});
  registry.add(
      "Pow",
      {.plan = planPower, .types = {kFloat32, kFloat64, kInt32, kInt64}, .stridedRows = true});
}

}  // namespace linnet::cpu
