/// The container. test/command/gguf_test.py checks the results of the models in it.
#include <filesystem>
#include <limits>

#include "formats/model_limits.h"
#include "gguf_builder.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

class GgufHeaderTest : public testing::Test {
 protected:
  std::string textOf(const GgufValue& value) {
    file.keys["any"] = value;
    return loadBytes(file.bytes()).properties().metadata.at("any");
  }

  Constant logits() const { return runModel(loadBytes(file.bytes()), file.inputs()).front(); }

  testing::AssertionResult isInvalid(const std::string& words) const {
    return isRefused(file.bytes(), ErrorCode::kInvalidModel, words);
  }

  GgufFile file;
};

TEST_F(GgufHeaderTest, ANumberBecomesItsShortestExactText) {
  EXPECT_EQ(textOf({GgufType::kUInt8, "\xff"}), "255");
  EXPECT_EQ(textOf({GgufType::kInt8, "\xff"}), "-1");
  EXPECT_EQ(textOf({GgufType::kUInt16, ggufBytes<uint16_t>(65'535)}), "65535");
  EXPECT_EQ(textOf({GgufType::kInt16, ggufBytes<int16_t>(-300)}), "-300");
  EXPECT_EQ(textOf(ggufInteger(1'000'000)), "1000000");
  EXPECT_EQ(textOf({GgufType::kInt32, ggufBytes(INT32_MIN)}), "-2147483648");
  EXPECT_EQ(textOf({GgufType::kUInt64, ggufBytes(UINT64_MAX)}), "18446744073709551615");
  EXPECT_EQ(textOf({GgufType::kInt64, ggufBytes(INT64_MIN + 1)}), "-9223372036854775807");
  EXPECT_EQ(textOf(ggufReal(0.1F)), "0.1");
  EXPECT_EQ(textOf({GgufType::kFloat64, ggufBytes(0.1 + 0.2)}), "0.30000000000000004");
  EXPECT_EQ(textOf({GgufType::kBool, ggufBytes(true)}), "true");
  EXPECT_EQ(textOf({GgufType::kBool, ggufBytes(false)}), "false");
}

TEST_F(GgufHeaderTest, AnArrayBecomesJsonAndATextStaysAsItIs) {
  using namespace std::string_literals;
  const std::string awkward = "\"\\\n\0\xc3\xa9"s;
  EXPECT_EQ(textOf(ggufText(awkward)), awkward);
  EXPECT_EQ(textOf(ggufArray(GgufType::kString, {ggufText(awkward), ggufText("")})),
            "[\"\\\"\\\\\\u000a\\u0000\xc3\xa9\",\"\"]");
  const GgufValue reals = ggufArray(
      GgufType::kFloat32, {ggufReal(-1.5F), ggufReal(std::numeric_limits<float>::infinity())});
  EXPECT_EQ(textOf(ggufArray(GgufType::kArray, {reals, ggufArray(GgufType::kBool, {})})),
            "[[-1.5,null],[]]");
}

TEST_F(GgufHeaderTest, ALargeFileIsReadInPartsThatEndAnywhere) {
  std::vector<GgufValue> tokens;
  std::string expected;
  for (int index = 0; index < 30'000; ++index) {
    tokens.push_back(ggufText(concat(index)));
    expected += concat(index == 0 ? "[\"" : ",\"", index, "\"");
  }
  const Constant before = logits();
  file.keys["tokens"] = ggufArray(GgufType::kString, tokens);
  file.keys["long"] = ggufText(std::string(9 << 20, 'a'));
  const TemporaryFolder folder;
  const std::string path = folder.write("model.gguf", file.bytes());
  for (const bool mapped : {false, true}) {
    const Interpreter first = check(Interpreter::fromFile(path, {.mapFiles = mapped}));
    const Interpreter again = check(first.reload({}));
    EXPECT_TRUE(again.properties().metadata.at("tokens") == expected + "]");
    EXPECT_EQ(again.properties().metadata.at("long").size(), 9 << 20);
    EXPECT_EQ(runModel(again, file.inputs()).front(), before);
  }
}

TEST_F(GgufHeaderTest, TheVersionTheAlignmentAndUnitAxesChangeNoResult) {
  const Constant expected = logits();
  file.version = 2;
  file.tensors["output_norm.weight"].sizes = {4};
  file.tensors["token_embd.weight"].sizes = {4, 4, 1, 1};
  for (const uint32_t alignment : {1, 8, 256}) {
    file.alignment = alignment;
    file.keys["general.alignment"] = ggufInteger(alignment);
    EXPECT_EQ(logits(), expected);
  }
}

TEST_F(GgufHeaderTest, OtherVersionsAreRefused) {
  for (const auto& [version, words] :
       {std::pair{1U, "version 1"}, {4U, "version 4"}, {3U << 24, "big-endian"}}) {
    file.version = version;
    EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kUnsupported, words));
  }
}

TEST_F(GgufHeaderTest, ACutFileIsNamedWhereverItEnds) {
  file.keys["tokens"] = ggufArray(GgufType::kString, {ggufText("a"), ggufText("b")});
  const std::string bytes = file.bytes();
  for (size_t length = 4; length < bytes.size(); ++length) {
    EXPECT_TRUE(isRefused(Interpreter::fromBuffer(std::as_bytes(std::span(bytes).first(length))),
                          ErrorCode::kInvalidModel, "cut short"))
        << length;
  }
}

TEST_F(GgufHeaderTest, FaultyKeysAreRefused) {
  file.keys["any"] = {GgufType{13}, ""};
  EXPECT_TRUE(isInvalid("unknown type 13"));
  file.keys["any"] = {GgufType::kString, ggufBytes(UINT64_MAX)};
  EXPECT_TRUE(isInvalid("impossible size"));
  file.keys["any"] = {GgufType::kArray, ggufBytes(GgufType::kUInt8) + ggufBytes(INT64_MAX)};
  EXPECT_TRUE(isInvalid("cut short or damaged"));

  file.keys["any"] = file.keys["anz"] = ggufInteger(1);
  std::string twice = file.bytes();
  twice.replace(twice.find("anz"), 3, "any");
  EXPECT_TRUE(isRefused(twice, ErrorCode::kInvalidModel, "key 'any' twice"));

  for (const GgufValue& alignment : {ggufInteger(0), ggufInteger(24), ggufText("32")}) {
    file.keys["general.alignment"] = alignment;
    EXPECT_TRUE(isInvalid("expected a power of two"));
  }
}

TEST_F(GgufHeaderTest, FaultyTensorsAreRefused) {
  const std::pair<GgufTensor, const char*> faults[] = {
      {{{4, 1, 1, 1, 1}}, "5 dimensions"},
      {{{4, 0}}, "is empty"},
      {{{INT64_MAX, 2}}, "overflows"},
      {{{48}, GgmlType::kQ8_0}, "a block of Q8_0 holds 32"},
      {{.sizes = {4}, .offset = 0}, "misplaced"},
      {{.sizes = {4}, .offset = 4}, "misplaced"},
      {{{400}}, "overlap"},
      {{.sizes = {4}, .offset = 1 << 20}, "cut short"},
  };
  for (auto [tensor, words] : faults) {
    tensor.bytes.resize(16);
    file.tensors["output_norm.weight"] = tensor;
    EXPECT_TRUE(isInvalid(words));
  }
}

TEST_F(GgufHeaderTest, LimitsAreRefusedByName) {
  const auto start = [](uint64_t tensors, uint64_t keys) {
    return "GGUF" + ggufBytes(3) + ggufBytes(tensors) + ggufBytes(keys);
  };
  EXPECT_TRUE(isRefused(start(65'537, 0), ErrorCode::kUnsupported, "65536 GGUF tensors"));
  EXPECT_TRUE(isRefused(start(0, 65'537), ErrorCode::kUnsupported, "65536 GGUF keys"));

  GgufValue nested = ggufArray(GgufType::kUInt8, {});
  for (int depth = 1; depth < kGgufArrayDepthLimit.most; ++depth) {
    nested = ggufArray(GgufType::kArray, {nested});
  }
  EXPECT_EQ(textOf(nested), "[[[[[[[[]]]]]]]]");
  file.keys["any"] = ggufArray(GgufType::kArray, {nested});
  EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kUnsupported, "8 levels of arrays"));

  const TemporaryFolder folder;
  const std::string path =
      folder.write("model.gguf", start(0, 1) + ggufBytes(kGgufHeaderLimit.most));
  std::filesystem::resize_file(path, 2 * kGgufHeaderLimit.most);
  EXPECT_TRUE(
      isRefused(Interpreter::fromFile(path), ErrorCode::kUnsupported, "bytes of GGUF header"));
}

TEST_F(GgufHeaderTest, SurvivesDamage) {
  file.keys["llama.rope.scaling.type"] = ggufText("yarn");
  file.keys["llama.rope.scaling.factor"] = ggufReal(2);
  file.keys["tokens"] = ggufArray(GgufType::kString, {ggufText("a")});
  expectToSurviveDamage(file.bytes(), file.inputs());
}

}  // namespace
}  // namespace linnet::test
