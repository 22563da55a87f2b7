/// Protobuf's rules for a field that occurs more than once.
#include <gmock/gmock.h>

#include "onnx_builder.h"

namespace linnet::test {
namespace {

std::string withAttribute(const std::string& op, const Texts& inputs, const std::string& fields) {
  return nodeProto(op, inputs, {"y"}) + bytesField(5, fields);
}

Constant outputOf(const GraphParts& parts) {
  return runModel(loadBytes(modelProto(parts)), {})[0];
}

/// A model whose input has these occurrences of the field `type`.
std::string modelOfTypes(const Texts& types) {
  std::string input = bytesField(1, "y");
  for (const std::string& type : types) {
    input += bytesField(2, type);
  }
  return modelProto({.inputs = {input}});
}

std::string tensorTypeOf(int64_t element, const Texts& dimensions) {
  std::string shape;
  for (const std::string& dimension : dimensions) {
    shape += bytesField(1, dimension);
  }
  return bytesField(1, integerField(1, element) + bytesField(2, shape));
}

TEST(OnnxMerging, GraphsMerge) {
  const std::string first = modelProto({.initializers = {tensorProto("w", floats({2}, {1, 2}))},
                                        .nodes = {nodeProto("Neg", {"w"}, {"y"})}});
  const std::string second =
      graphProto({.nodes = {nodeProto("Abs", {"y"}, {"z"})}, .outputs = {"z"}});
  EXPECT_THAT(runModel(loadBytes(first + bytesField(7, second) + bytesField(7, "")), {}),
              testing::ElementsAre(floats({2}, {-1, -2}), floats({2}, {1, 2})));
}

TEST(OnnxMerging, TheGraphsOfAnAttributeMerge) {
  const std::string nodes = graphProto({.nodes = {nodeProto("Neg", {"w"}, {"r"})}, .outputs = {}});
  const std::string outputs = graphProto({.outputs = {"r"}});
  const std::string split =
      bytesField(1, "then_branch") + bytesField(6, nodes) + bytesField(6, outputs);
  EXPECT_EQ(outputOf({.initializers = {tensorProto("w", floats({1}, {3})),
                                       tensorProto("c", tensor(kBool, {}, {1}))},
                      .nodes = {withAttribute("If", {"c"}, split) +
                                graphAttribute("else_branch", nodes + outputs)}}),
            floats({1}, {-3}));
}

TEST(OnnxMerging, TensorsMergeAndTheirListsJoin) {
  const std::string packedDims = bytesField(1, "\x02");
  const std::string first = tensorHeader("", kInt32, {1}) + bytesField(7, "\x05");
  const std::string second = packedDims + integerField(2, 7) + integerField(7, 6);
  // The stated kind picks among the attribute's fields, whichever comes last.
  const std::string value = bytesField(1, "value") + bytesField(5, first) + bytesField(5, second) +
                            bytesField(4, "unused") + integerField(20, 4);
  EXPECT_EQ(outputOf({.nodes = {withAttribute("Constant", {}, value)}}), int64s({1, 2}, {5, 6}));
}

TEST(OnnxMerging, ThePartsOfASparseTensorMerge) {
  const std::string values = bytesField(1, tensorHeader("", kFloat32, {1})) +
                             bytesField(1, bytesField(9, contentOf(floats({1}, {7}))));
  const std::string indices =
      bytesField(2, tensorHeader("", kInt64, {1})) + bytesField(2, integerField(7, 2));
  const std::string value = bytesField(1, "sparse_value") + bytesField(22, values) +
                            bytesField(22, indices + integerField(3, 3));
  EXPECT_EQ(outputOf({.nodes = {withAttribute("Constant", {}, value)}}), floats({3}, {0, 0, 7}));
}

TEST(OnnxMerging, TypesAndShapesMergeAndADimensionKeepsItsLastForm) {
  constexpr int64_t kString = 8;
  const std::string size = integerField(1, 5);
  const std::string name = bytesField(2, "n");
  const Interpreter model =
      loadBytes(modelOfTypes({tensorTypeOf(kString, {size + name}),
                              tensorTypeOf(1, {name + size, size + integerField(1, -1)})}));
  EXPECT_EQ(model.inputs()[0].type, kFloat32);
  EXPECT_THAT(model.inputs()[0].shape.value_or(std::vector<Dimension>()),
              testing::ElementsAre(testing::FieldsAre(std::nullopt, "n"), testing::FieldsAre(5, ""),
                                   testing::FieldsAre(std::nullopt, "")));
}

TEST(OnnxMerging, ATypeKeepsItsLastKind) {
  const std::string vector = tensorTypeOf(1, {integerField(1, 5)});
  const std::string sequence = bytesField(4, "");
  EXPECT_TRUE(isRefused(modelOfTypes({vector, sequence}), ErrorCode::kUnsupported, "sequence"));
  const Interpreter model = loadBytes(modelOfTypes({vector, sequence + vector}));
  EXPECT_THAT(model.inputs()[0].shape, testing::Optional(testing::SizeIs(1)));
}

}  // namespace
}  // namespace linnet::test
