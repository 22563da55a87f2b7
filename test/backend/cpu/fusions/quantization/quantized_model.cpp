#include "quantized_model.h"

#include <random>

namespace linnet::test {

Constant randomBytes(DataType type, const Dims& dims, uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<std::byte> bytes(byteSize(type, elementCount(dims)));
  for (std::byte& byte : bytes) {
    byte = static_cast<std::byte>(generator());
  }
  return {type, dims, Blob::copyOf(bytes)};
}

ValueId QuantizedModel::feed(const Dims& dims) {
  return feed(randomTensor(dims, ++seed_, -3, 4));
}

ValueId QuantizedModel::feed(const Constant& values) {
  inputs_.push_back(values);
  return input(values.type(), values.dims());
}

ValueId QuantizedModel::zeroPointOf(int zeroPoint) {
  return scalar(activations_, zeroPoint - (activations_ == kInt8 ? 128 : 0));
}

ValueId QuantizedModel::quantize(ValueId id, float scale, int zeroPoint) {
  return add("QuantizeLinear", {id, scalar(kFloat32, scale), zeroPointOf(zeroPoint)});
}

ValueId QuantizedModel::roundTrip(ValueId id, float scale, int zeroPoint) {
  return add("DequantizeLinear",
             {quantize(id, scale, zeroPoint), scalar(kFloat32, scale), zeroPointOf(zeroPoint)});
}

ValueId QuantizedModel::weights(const Dims& dims, int axis, DataType type) {
  std::vector<double> scales;
  std::vector<double> zeroPoints;
  for (int64_t channel = 0; channel < dims[axis]; ++channel) {
    scales.push_back(channel % 2 == 0 ? 0x1p-9 : 0x1p-10);
    zeroPoints.push_back(type == kUInt8 ? 120.0 + static_cast<double>(channel % 17) : 0);
  }
  return add(
      "DequantizeLinear",
      {constant(randomBytes(type, dims, ++seed_)), constant(tensor(kFloat32, {dims[axis]}, scales)),
       constant(tensor(type, {dims[axis]}, zeroPoints))},
      {{"axis", int64_t{axis}}});
}

Texts QuantizedModel::compare(ValueId result, double tolerance) {
  output(result);
  const Constant fused = run(inputs_)[0];
  EXPECT_TRUE(matches(fused, run(inputs_, {.threads = 1, .optimize = false})[0], tolerance));
  EXPECT_TRUE(matches(fused, run(inputs_, {.threads = 3})[0], 0));
  Texts operators = executedOperators(inputs_);
  std::erase_if(operators, [](const std::string& op) {
    return op == "Transpose" || op == "Reshape" || op == "Flatten" || op == "Identity";
  });
  return operators;
}

}  // namespace linnet::test
