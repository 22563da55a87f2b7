#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/unary.h"

namespace linnet::cpu {
namespace {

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

}  // namespace

void addPower(CreatorRegistry& registry) {
  registry.add(
      "Pow",
      {.plan = planPower, .types = {kFloat32, kFloat64, kInt32, kInt64}, .stridedRows = true});
}

}  // namespace linnet::cpu
