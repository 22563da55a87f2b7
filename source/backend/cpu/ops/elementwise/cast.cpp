// The kernels convert between some pairs of types. Any other cast takes a few such steps, by way of
// types that lose nothing.
#include "backend/cpu/ops/elementwise/element_operators.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;

/// One step, between a pair of types that the kernel takes.
Term convertTerm(ElementProgram& program, Term value, DataType target) {
  if (value.type == target) {
    return value;
  }
  return program.apply(target, {value}, value.type, 2 * kVectorStepCost,
                       [convert = program.table().convert,
                        target](const kernels::ElementBlock& block) { convert(block, target); });
}

/// Only widening looks at the sign.
Term castInteger(ElementProgram& program, Term value, DataType target) {
  const int bits = bitsOf(target);
  if (bitsOf(value.type) == bits) {
    return value.as(target);
  }
  if (bitsOf(value.type) > bits && bitsOf(value.type) >= 32) {
    value = value.as(bitsOf(value.type) == 64 ? kInt64 : kInt32);
  }
  if (bits == 16 || bitsOf(value.type) == 16 || value.type == kInt8) {
    value = convertTerm(program, value, kInt32);
  }
  const DataType narrow = bits == 8 ? kUInt8 : kUInt16;
  const DataType wide = bits == 32 ? kInt32 : kInt64;
  return convertTerm(program, value, bits < 32 ? narrow : wide).as(target);
}

/// From float32 or float64.
Term castFloatToInteger(ElementProgram& program, Term value, DataType target) {
  if (target == kUInt32) {
    const Term lowest = program.constant(kInt64, 0);
    const Term highest = program.constant(kInt64, UINT32_MAX);
    return castInteger(program, program.clamp(convertTerm(program, value, kInt64), lowest, highest),
                       target);
  }
  return convertTerm(program, target == kUInt64 ? convertTerm(program, value, kFloat64) : value,
                     target);
}

/// To float32 or float64.
Term castIntegerToFloat(ElementProgram& program, Term value, DataType target) {
  if (value.type == kUInt32) {
    value = convertTerm(program, value, kInt64);
  } else if (bitsOf(value.type) == 16 || (value.type == kInt8 && target == kFloat64)) {
    value = convertTerm(program, value, kInt32);
  }
  return convertTerm(program, value, target);
}

/// Cuts a double to 13 bits, and sets the last if anything was lost. A float holds that exactly,
/// and rounding it to 16 bits gives what one rounding of the double would have.
Term roundToOdd(ElementProgram& program, Term value) {
  constexpr double kLastBit = 0x1p40;
  const Term lowBits = program.constant(kInt64, kLastBit - 1);
  const Term lost = program.combine(BinaryFunction::kAnd, lowBits, value);
  const Term carry = program.combine(BinaryFunction::kAdd, lost, lowBits);
  const Term marked = program.combine(BinaryFunction::kOr, value, carry);
  return program.combine(BinaryFunction::kAnd, marked, program.constant(kInt64, -kLastBit));
}

Term castToHalf(ElementProgram& program, Term value, DataType target) {
  // An integer that float32 cannot hold is infinite as a float16 anyway.
  const bool isLongInteger = kIntegerTypes.contains(value.type) && bitsOf(value.type) > 16;
  if (value.type == kFloat64 || (isLongInteger && target == kBFloat16)) {
    value = roundToOdd(program, castTerm(program, value, kFloat64));
  }
  return convertTerm(program, castTerm(program, value, kFloat32), target);
}

Term translateCast(ElementProgram& program, const Node& node, std::span<const Term> inputs) {
  const DataType target = node.attributes.type("to", kUndefined);
  return castTerm(program, inputs[0], bitsOf(target) == 4 ? kInt8 : target);
}

}  // namespace

Term castTerm(ElementProgram& program, Term value, DataType target) {
  if (value.type == target) {
    return value;
  }
  if (value.type == kBool) {
    value = value.as(kUInt8);
  } else if (kHalfTypes.contains(value.type) && target == kBool) {
    // Only zeros have no bit set but the sign.
    value = program.combine(BinaryFunction::kAnd, program.constant(kUInt16, INT16_MAX), value);
  } else if (kHalfTypes.contains(value.type)) {
    value = convertTerm(program, value, kFloat32);
  }
  if (target == kBool) {
    return program.combine(BinaryFunction::kNotEqual, value, program.constant(value.type, 0));
  }
  if (kHalfTypes.contains(target)) {
    return castToHalf(program, value, target);
  }
  const bool makesFloats = kFloatTypes.contains(target);
  if (kFloatTypes.contains(value.type)) {
    return (makesFloats ? convertTerm : castFloatToInteger)(program, value, target);
  }
  return (makesFloats ? castIntegerToFloat : castInteger)(program, value, target);
}

void addCastOperator(ElementOperators& operators) {
  operators.insert({"Cast", {translateCast, kAllTypes}});
}

}  // namespace linnet::cpu
