/// The decoder that a GGUF file becomes, and the models that are refused.
#include <gmock/gmock.h>

#include <limits>

#include "gguf_builder.h"
#include "graph/weights.h"

namespace linnet::test {
namespace {

using testing::ElementsAre;

testing::AssertionResult refusesKey(const std::string& key, const GgufValue& value, ErrorCode code,
                                    const std::string& words) {
  GgufFile file;
  file.keys[key] = value;
  return isRefused(file.bytes(), code, words);
}

Texts namesOf(const std::vector<TensorInfo>& tensors) {
  Texts names;
  for (const TensorInfo& tensor : tensors) {
    names.push_back(tensor.name);
  }
  return names;
}

TEST(GgufModel, HasTheInterfaceOfAnExportedDecoder) {
  for (const char* architecture : {"llama", "qwen2", "qwen3"}) {
    for (const GgmlType type : {GgmlType::kF16, GgmlType::kQ8_0}) {
      const GgufFile file(architecture, 32, type);
      const Interpreter model = loadBytes(file.bytes());
      EXPECT_EQ(model.summary().format, "gguf");
      EXPECT_EQ(model.properties().metadata.at("linnet.cache_precision"), "fp16");
      EXPECT_THAT(namesOf(model.inputs()),
                  ElementsAre("input_ids", "past_key_values.0.key", "past_key_values.0.value"));
      EXPECT_THAT(namesOf(model.outputs()),
                  ElementsAre("logits", "present.0.key", "present.0.value"));
      const std::vector<Constant> outputs = runModel(model, file.inputs());
      EXPECT_EQ(outputs[0].dims(), (Dims{1, 2, 4}));
      EXPECT_EQ(outputs[1].dims(), (Dims{1, 1, 3, 16}));
    }
  }
}

TEST(GgufModel, GivesItsHiddenStatesAsExtraOutputs) {
  const GgufFile file;
  Session session =
      check(loadBytes(file.bytes())
                .createSession(
                    {.threads = 1, .extraOutputs = {"blk.0.hidden_state", "last_hidden_state"}}));
  const std::vector<Constant> outputs = run(session, file.inputs());
  const Constant scale(kFloat32, {4}, blobOf(file.tensors.at("output_norm.weight").bytes));
  EXPECT_TRUE(matches(outputs.at(4), runOperator("RMSNormalization", {outputs.at(3), scale})));
}

TEST(GgufModel, ViewsEachMatrixOnceWhereItLies) {
  const BlobPtr bytes = blobOf(GgufFile("llama", 64, GgmlType::kQ8_0).bytes());
  int count = 0;
  forEachWeight(readModel(bytes, {}, builtinOperators()).graph, [&](const Constant& weights) {
    EXPECT_GE(weights.blob()->address(), bytes->address());
    EXPECT_LT(weights.blob()->address(), bytes->address() + bytes->size());
    ++count;
  });
  EXPECT_EQ(count, 8);
}

TEST(GgufModel, RefusesATokenOutsideItsVocabulary) {
  for (const GgmlType type : {GgmlType::kF32, GgmlType::kF16, GgmlType::kQ8_0}) {
    const GgufFile file("llama", 32, type);
    std::vector<Constant> inputs = file.inputs();
    inputs[0] = int64s({1, 2}, {0, 4});
    EXPECT_THAT(refusal([&] { runModel(loadBytes(file.bytes()), inputs); }),
                testing::HasSubstr("token_embd"));
  }
}

TEST(GgufModel, AcceptsKeysThatAskForNothing) {
  GgufFile file;
  const std::vector<Constant> expected = runModel(loadBytes(file.bytes()), file.inputs());
  file.keys.insert({{"general.type", ggufText("model")},
                    {"split.count", {GgufType::kUInt16, ggufBytes<uint16_t>(0)}},
                    {"llama.vocab_size", ggufInteger(4)},
                    {"llama.expert_count", ggufInteger(0)},
                    {"llama.expert_used_count", ggufInteger(0)},
                    {"llama.tensor_data_layout", ggufText("Meta AI original pth")},
                    {"llama.attention.causal", {GgufType::kBool, ggufBytes(true)}},
                    {"llama.attention.max_alibi_bias", ggufReal(0)},
                    {"llama.attention.sliding_window", ggufInteger(64)},
                    {"llama.rope.scaling.original_context_length", ggufInteger(16)},
                    {"qwen2.attention.sliding_window", ggufInteger(1)}});
  EXPECT_EQ(runModel(loadBytes(file.bytes()), file.inputs()), expected);
}

TEST(GgufModel, RefusesWhatItCannotHonourByName) {
  const auto refuses = [](const char* key, const GgufValue& value, const char* words) {
    return refusesKey(key, value, ErrorCode::kUnsupported, words);
  };
  EXPECT_TRUE(refuses("general.architecture", ggufText("gemma3"), "architecture 'gemma3'"));
  EXPECT_TRUE(refuses("general.type", ggufText("adapter"), "LoRA adapter"));
  EXPECT_TRUE(refuses("split.count", ggufInteger(3), "split model"));
  EXPECT_TRUE(refuses("llama.expert_count", ggufInteger(8), "8 experts"));
  EXPECT_TRUE(refuses("llama.rope.scaling.type", ggufText("longrope"), "'longrope'"));
  EXPECT_TRUE(refuses("llama.attention.sliding_window", ggufInteger(63), "window of 63"));
  EXPECT_TRUE(refuses("llama.block_count", ggufInteger(1'025), "1024 layers"));
  EXPECT_TRUE(refuses("llama.attention.key_length", ggufInteger(1 << 30), "limit is 1048576"));
  EXPECT_TRUE(refuses("llama.attention.head_count", ggufArray(GgufType::kUInt32, {ggufInteger(2)}),
                      "single number"));
  for (const char* key : {"llama.pooling_type", "llama.attention.max_alibi_bias",
                          "llama.final_logit_softcapping", "prism.hadamard.version"}) {
    EXPECT_TRUE(refuses(key, ggufInteger(3), key));
  }
  EXPECT_TRUE(refuses("llama.attention.causal", {GgufType::kBool, ggufBytes(false)}, "causal"));
}

TEST(GgufModel, RefusesImpossibleKeys) {
  const std::pair<const char*, GgufValue> faults[] = {
      {"llama.block_count", ggufInteger(0)},
      {"llama.embedding_length", ggufReal(4.5F)},
      {"llama.attention.head_count", {GgufType::kInt32, ggufBytes(-2)}},
      {"llama.attention.head_count_kv", ggufInteger(3)},
      {"llama.attention.layer_norm_rms_epsilon", ggufReal(std::numeric_limits<float>::quiet_NaN())},
      {"llama.rope.dimension_count", ggufInteger(1)},
      {"llama.rope.dimension_count", ggufInteger(4)},
      {"llama.rope.freq_base", ggufReal(0)},
  };
  for (const auto& [key, value] : faults) {
    EXPECT_TRUE(refusesKey(key, value, ErrorCode::kInvalidModel, key));
  }
  GgufFile file;
  file.keys["llama.rope.scaling.type"] = ggufText("yarn");
  file.keys["llama.rope.scaling.yarn_beta_slow"] = ggufReal(0);
  EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kInvalidModel, "YaRN"));
}

TEST(GgufModel, NamesWhatIsMissing) {
  const GgufFile whole("qwen3");
  for (const auto& [name, tensor] : whole.tensors) {
    GgufFile file = whole;
    file.tensors.erase(name);
    EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kInvalidModel, "lacks the tensor '" + name));
  }
  for (const std::string key : {"general.architecture", "qwen3.embedding_length"}) {
    GgufFile file = whole;
    file.keys.erase(key);
    EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kInvalidModel, "lacks the key '" + key));
  }
}

TEST(GgufModel, RefusesTensorsThatDoNotFit) {
  const auto refuses = [](const char* name, const GgufTensor& tensor, ErrorCode code,
                          const char* words) {
    GgufFile file("llama", 32, GgmlType::kQ8_0);
    file.tensors[name] = tensor;
    return isRefused(file.bytes(), code, words);
  };
  EXPECT_TRUE(refuses("blk.0.attn_k.weight", ggufMatrix(32, 16), ErrorCode::kInvalidModel,
                      "'blk.0.attn_k.weight' has the shape [32, 16]"));
  EXPECT_TRUE(refuses("rope_freqs.weight", {{8}, GgmlType::kF32, std::string(32, '\0')},
                      ErrorCode::kInvalidModel, "'rope_freqs.weight' holds 0"));
  EXPECT_TRUE(refuses("output_norm.weight", ggufMatrix(1, 32, GgmlType::kQ8_0),
                      ErrorCode::kUnsupported, "only for matrices"));
  for (const char* name : {"blk.1.attn_norm.weight", "blk.0.attn_q_norm.weight", "cls.weight"}) {
    EXPECT_TRUE(refuses(name, ggufMatrix(1, 16), ErrorCode::kUnsupported, name));
  }
}

TEST(GgufModel, NamesAllItsUnsupportedTypesAtOnce) {
  GgufFile file;
  file.tensors["blk.0.attn_k.weight"].type = GgmlType::kQ3_K;
  file.tensors["blk.0.attn_q.weight"].type = GgmlType::kQ3_K;
  file.tensors["blk.0.attn_v.weight"].type = GgmlType::kIq4Xs;
  file.tensors["token_embd.weight"].type = GgmlType{1000};
  EXPECT_TRUE(isRefused(file.bytes(), ErrorCode::kUnsupported, ": Q3_K, IQ4_XS, type 1000."));
}

}  // namespace
}  // namespace linnet::test
