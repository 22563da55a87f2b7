#include "backend/cpu/ops/elementwise/binary.h"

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

/// Bits do not care about signs, so only the width picks the loop.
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
}

}  // namespace linnet::cpu
