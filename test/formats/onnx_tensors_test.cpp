#include <gmock/gmock.h>

#include "onnx_builder.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

Constant decode(const std::string& bytes) {
  return readOnnxTensor(blobOf(bytes));
}

/// The value of a sparse initializer of shape [2, 3].
Constant decodeSparse(const Constant& values, const Constant& indices) {
  const std::string sparse = bytesField(1, tensorProto("y", values)) +
                             bytesField(2, tensorProto("", indices)) + integerField(3, 2) +
                             integerField(3, 3);
  const std::string model = integerField(1, 10) +
                            bytesField(7, graphProto({}) + bytesField(15, sparse)) +
                            bytesField(8, integerField(2, 21));
  const Graph graph = readBytes(model).graph;
  return *graph.constant(graph.outputs[0]);
}

TEST(OnnxTensors, WeightsStayInTheFile) {
  const BlobPtr file = blobOf(modelProto({.initializers = {tensorProto("y", counting({100}))}}));
  const Graph graph = readModel(file, {}, builtinOperators()).graph;
  const Constant& weights = *graph.constant(graph.outputs[0]);
  EXPECT_EQ(weights, counting({100}));
  EXPECT_GT(weights.blob()->bytes().data(), file->bytes().data());
  EXPECT_LT(weights.blob()->bytes().data(), &file->bytes().back());
}

TEST(OnnxTensors, ReadsTheTypedFields) {
  const std::string twoFloats = bytesField(4, contentOf(floats({2}, {1, 2})));
  EXPECT_EQ(decode(tensorHeader("", kFloat32, {2, 2}) + twoFloats + twoFloats),
            floats({2, 2}, {1, 2, 1, 2}));
  EXPECT_EQ(decode(tensorHeader("", kFloat64, {}) +
                   bytesField(10, contentOf(tensor(kFloat64, {}, {0.1})))),
            tensor(kFloat64, {}, {0.1}));
  EXPECT_EQ(decode(tensorHeader("", kInt8, {2}) + integerField(5, -7) + integerField(5, 9)),
            tensor(kInt8, {2}, {-7, 9}));
  EXPECT_EQ(decode(tensorHeader("", kInt64, {}) + integerField(7, INT64_MIN)),
            int64s({}, {INT64_MIN}));
  EXPECT_EQ(decode(tensorHeader("", kUInt32, {}) + integerField(11, UINT32_MAX)),
            tensor(kUInt32, {}, {UINT32_MAX}));
  EXPECT_EQ(decode(tensorHeader("", kBool, {}) + integerField(5, 256)), tensor(kBool, {}, {1}));
  EXPECT_EQ(decode(tensorHeader("", kFloat16, {}) + integerField(5, 0xc000)),
            tensor(kFloat16, {}, {-2}));
  EXPECT_EQ(decode(tensorHeader("", kFloat32, {0, 3})), floats({0, 3}, {}));
  const Constant nibbles = decode(tensorHeader("", kInt4, {2}) + integerField(5, 0xf3));
  EXPECT_EQ(nibbles.integer(0), 3);
  EXPECT_EQ(nibbles.integer(1), -1);
}

TEST(OnnxTensors, RefusesImpossibleShapes) {
  const auto refusalOf = [](const Dims& dims) {
    return refusal([&] { decode(tensorHeader("", kFloat32, dims) + bytesField(9, "1234")); });
  };
  EXPECT_THAT(refusalOf({-1, -1}), HasSubstr("negative shape"));
  EXPECT_THAT(refusalOf({INT64_MAX, 4}), HasSubstr("overflows"));
  EXPECT_THAT(refusalOf({2}), HasSubstr("bytes"));
  EXPECT_TRUE(isRefused(
      modelProto({.initializers = {tensorHeader("y", kBool, {}) + bytesField(9, "\x02")}}),
      ErrorCode::kInvalidModel, "neither 0 nor 1"));
}

TEST(OnnxTensors, ExpandsSparseInitializers) {
  const Constant values = floats({2}, {7, 8});
  const Constant expected = floats({2, 3}, {0, 7, 0, 0, 0, 8});
  EXPECT_EQ(decodeSparse(values, int64s({2}, {1, 5})), expected);
  EXPECT_EQ(decodeSparse(values, int64s({2, 2}, {0, 1, 1, 2})), expected);
  EXPECT_THAT(refusal([&] {
                decodeSparse(values, int64s({2}, {1, 6}));
              }),
              HasSubstr("sparse index 6"));
}

}  // namespace
}  // namespace linnet::test
