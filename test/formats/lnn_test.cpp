#include <cmath>
#include <cstring>

#include "formats/lnn/lnn_format.h"
#include "lnn_generated.h"
#include "model_bytes.h"
#include "support/temporary_folder.h"
#include "system/files.h"

namespace linnet::test {
namespace {

class LnnTest : public testing::Test {
 protected:
  LnnTest() {
    const ValueId x = model.input(kFloat32, {-1, 2, 3, 3});
    model.graph().values[x].dimensionNames = {"batch", "", "", ""};
    const ValueId weights = model.constant(randomTensor({3, 2, 2, 2}, 1));
    const ValueId sums = model.add("Conv", {x, weights}, {{"pads", Integers{1, 0, 0, 1}}});
    model.output(model.add("LeakyRelu", {sums}, {{"alpha", 0.3F}}));
  }

  std::string written() {
    writeModel(model.graph(), "tests", {}, path, {});
    const BlobPtr file = InputFile(path).map();
    return {reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()};
  }

  /// Version 1 was laid out as its successor is.
  std::string writtenAsVersion1() {
    std::string bytes = written();
    const auto* root = flatbuffers::GetSizePrefixedRoot<flatbuffers::Table>(bytes.data());
    const auto setField = [&](flatbuffers::voffset_t field, uint32_t value) {
      const auto* place = reinterpret_cast<const char*>(root->GetAddressOf(field));
      std::memcpy(bytes.data() + (place - bytes.data()), &value, sizeof(value));
    };
    setField(lnn::schema::Model::VT_FORMAT_VERSION, 1);
    setField(lnn::schema::Model::VT_OPSET, lnn::kFirstOpset);
    return bytes;
  }

  TemporaryFolder folder;
  std::string path = folder.path() + "/model.lnn";
  TestModel model;
  Constant input = randomTensor({2, 2, 3, 3}, 2);
};

TEST_F(LnnTest, ARoundTripGivesEqualBits) {
  const Interpreter original = model.load();
  check(original.save(path));
  const Interpreter copy = check(Interpreter::fromFile(path));
  EXPECT_EQ(runModel(copy, {input}), runModel(original, {input}));
  EXPECT_EQ(copy.summary().format, "lnn");
  EXPECT_EQ(copy.inputs()[0].name, "input_0");
  EXPECT_EQ(copy.outputs()[0].name, "output_0");
  const Dimension batch = copy.inputs()[0].shape.value_or(std::vector<Dimension>(1))[0];
  EXPECT_EQ(batch.name, "batch");
  EXPECT_FALSE(batch.size.has_value());
}

TEST_F(LnnTest, WritingWhatWasReadGivesTheSameFile) {
  const std::string first = written();
  model.graph() = readBytes(first).graph;
  EXPECT_EQ(written(), first);
}

TEST_F(LnnTest, KeepsEveryKindOfAttribute) {
  Attributes attributes{{"integer", INT64_MIN},
                        {"real", -0.0F},
                        {"text", std::string("a\0b", 3)},
                        {"integers", Integers{}},
                        {"reals", Reals{1.5F}},
                        {"texts", Texts{"", "c"}},
                        {"tensor", Constant(kInt4, {3}, blobOf("\x21\x03"))}};
  const auto subgraph = std::make_shared<Graph>(model.graph());
  model.graph().nodes[0].attributes = attributes;
  model.graph().nodes[1].attributes.set("graph", GraphPtr(subgraph));
  const Graph copy = lnn::readLnn(blobOf(written()), builtinOperators()).graph;
  EXPECT_EQ(copy.nodes[0].attributes, attributes);
  EXPECT_TRUE(std::signbit(copy.nodes[0].attributes.real("real", 1)));
  EXPECT_EQ(copy.nodes[1].attributes.graph("graph")->nodes[0].attributes,
            subgraph->nodes[0].attributes);
}

TEST_F(LnnTest, WeightsAreAlignedSharedAndLeftInTheFile) {
  const Constant shared = randomTensor({1001}, 3);
  model.output(model.constant(shared));
  model.output(model.constant(shared.reshaped({7, 143})));
  const BlobPtr file = blobOf(written());
  EXPECT_LT(file->bytes().size(), 2 * shared.blob()->bytes().size());
  const Graph copy = readModel(file, {}, builtinOperators()).graph;
  const Constant& stored = *copy.constant(copy.outputs[2]);
  EXPECT_EQ(stored, shared.reshaped({7, 143}));
  const ptrdiff_t offset = stored.blob()->bytes().data() - file->bytes().data();
  EXPECT_LT(static_cast<size_t>(offset), file->bytes().size());
  EXPECT_EQ(offset % lnn::kWeightAlignment, 0);
}

TEST_F(LnnTest, ANewerVersionIsRefusedByNumberWhateverElseItHolds) {
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(lnn::schema::CreatePreamble(builder, lnn::kFormatVersion + 6),
                             lnn::schema::ModelIdentifier());
  const std::string bytes(reinterpret_cast<const char*>(builder.GetBufferPointer()),
                          builder.GetSize());
  EXPECT_TRUE(isRefused(bytes, ErrorCode::kUnsupported,
                        concat("format version ", lnn::kFormatVersion + 6)));
}

TEST_F(LnnTest, AnUnknownAttributeIsRefusedUnlessVersion1IgnoredIt) {
  const std::vector<Constant> expected = model.run({input});
  model.graph().nodes[1].attributes.set("temperature", 2.0F);
  EXPECT_TRUE(isRefused(written(), ErrorCode::kUnsupported, "'temperature'"));
  EXPECT_EQ(runModel(loadBytes(writtenAsVersion1()), {input}), expected);
}

TEST_F(LnnTest, Version1LosesAttributesThatHaveGainedAMeaning) {
  const ValueId x = model.graph().inputs[0];
  model.output(model.add("Attention", {x, x, x}, {{"is_causal", int64_t{1}}}));
  const std::vector<Constant> expected = model.run({input});
  model.graph().nodes.back().attributes = {{"is_causal", int64_t{2}},
                                           {"left_window_size", int64_t{0}}};
  EXPECT_EQ(runModel(loadBytes(writtenAsVersion1()), {input}), expected);
}

TEST_F(LnnTest, AnOlderOpsetKeepsItsDefaults) {
  model.output(model.add("HammingWindow", {model.scalar(kInt64, 2)}));
  EXPECT_TRUE(matches(runModel(loadBytes(written()), {input})[1], floats({2}, {0.08F, 1})));
  model.graph().nodes.back().attributes.set("alpha", 7.0F);
  EXPECT_TRUE(
      matches(runModel(loadBytes(writtenAsVersion1()), {input})[1], floats({2}, {2.0F / 23, 1})));
}

TEST_F(LnnTest, Version1KeepsTheSizesThatResizeGave) {
  model.output(model.add("Resize", {model.constant(randomTensor({90, 27}, 1)), kNoValue,
                                    model.constant(floats({2}, {0.7F, 7.0F / 3}))}));
  EXPECT_EQ(runModel(loadBytes(written()), {input})[1].dims(), Dims({62, 63}));
  EXPECT_EQ(runModel(loadBytes(writtenAsVersion1()), {input})[1].dims(), Dims({63, 62}));
}

TEST_F(LnnTest, Version1LosesPadsThatAutoPadOverrode) {
  model.graph().nodes[0].attributes.set("auto_pad", std::string("VALID"));
  EXPECT_TRUE(isRefused(written(), ErrorCode::kInvalidModel, "both auto_pad and pads"));
  EXPECT_EQ(runModel(loadBytes(writtenAsVersion1()), {input})[0].dims(), Dims({2, 3, 2, 2}));
}

TEST_F(LnnTest, Version1IsMigratedInSubgraphsButNotInCustomOperators) {
  const Attributes odd{{"temperature", 2.0F}};
  model.graph().nodes[1].attributes = odd;
  model.graph().nodes[0].op = "acme.Warp";
  model.graph().nodes[0].attributes = odd;
  model.graph().nodes[1] = {"Loop", {}, {}, {{"body", std::make_shared<Graph>(model.graph())}}};
  OperatorRegistry registry = builtinOperators();
  registry.add("acme.Warp", {.customRule = [](ShapeContext&) {}});
  const Graph copy = lnn::readLnn(blobOf(writtenAsVersion1()), registry).graph;
  EXPECT_EQ(copy.nodes[0].attributes, odd);
  const Graph& body = *copy.nodes[1].attributes.graph("body");
  EXPECT_EQ(body.nodes[0].attributes, odd);
  EXPECT_EQ(body.nodes[1].attributes, Attributes());
}

TEST_F(LnnTest, ACutFileIsNamed) {
  const std::string bytes = written();
  EXPECT_TRUE(isRefused(bytes.substr(0, 100), ErrorCode::kInvalidModel, "cut short"));
  EXPECT_TRUE(isRefused(bytes.substr(0, bytes.size() - 1), ErrorCode::kInvalidModel,
                        "end within its weights"));
}

TEST_F(LnnTest, SurvivesDamage) {
  expectToSurviveDamage(written(), {input});
}

}  // namespace
}  // namespace linnet::test
