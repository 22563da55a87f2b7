#include <gmock/gmock.h>
#include <linnet/c_api.h>

#include <array>
#include <fstream>
#include <iterator>
#include <thread>

#include "formats/model_file.h"
#include "support/sample_decoder.h"
#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The model negates float32 [any, 2].
class CApi : public testing::Test {
 protected:
  void SetUp() override {
    TestModel negation;
    negation.output(negation.add("Neg", {negation.input(kFloat32, {-1, 2})}));
    check(negation.load().save(path_));
    ASSERT_EQ(linnet_model_from_file(path_.c_str(), &model_), LINNET_OK);
    ASSERT_EQ(linnet_session_create(model_, nullptr, &session_), LINNET_OK);
  }

  ~CApi() override {
    linnet_model_free(model_);
    linnet_session_free(session_);
  }

  TemporaryFolder folder_;
  std::string path_ = folder_.path() + "/model.lnn";
  LinnetModel* model_ = nullptr;
  LinnetSession* session_ = nullptr;
};

TEST_F(CApi, DescribesTheModel) {
  EXPECT_EQ(linnet_version(), version());
  EXPECT_EQ(linnet_model_input_count(model_), 1);
  EXPECT_EQ(linnet_model_output_count(model_), 1);
  LinnetTensorInfo info;
  ASSERT_EQ(linnet_model_output(model_, 0, &info), LINNET_OK);
  EXPECT_STREQ(info.name, "output_0");
  EXPECT_EQ(info.type, LINNET_FLOAT32);
  EXPECT_THAT(std::vector(info.shape, info.shape + info.rank), ElementsAre(-1, 2));
  EXPECT_EQ(linnet_model_input(model_, 1, &info), LINNET_BAD_OPTION);
}

TEST_F(CApi, HoldsState) {
  LinnetOptions* options = nullptr;
  ASSERT_EQ(linnet_options_create(&options), LINNET_OK);
  EXPECT_EQ(linnet_options_add_state(options, "input_0", "output_0"), LINNET_OK);
  linnet_session_free(std::exchange(session_, nullptr));
  EXPECT_EQ(linnet_session_create(model_, options, &session_), LINNET_OK);
  linnet_options_free(options);
  std::array<float, 2> start{1, -2};
  LinnetTensor value{LINNET_FLOAT32, 2, {1, 2}, start.data()};
  ASSERT_EQ(linnet_session_set_input(session_, 0, &value), LINNET_OK);
  for (const float sign : {-1.0F, 1.0F, 0.0F}) {
    ASSERT_EQ(sign == 0 ? linnet_session_reset_state(session_) : linnet_session_run(session_),
              LINNET_OK);
    ASSERT_EQ(linnet_session_copy_state(session_, "input_0", &value), LINNET_OK);
    EXPECT_EQ(static_cast<const float*>(value.data)[1], -2 * sign);
  }
}

TEST_F(CApi, HoldsTheCachesOfADecoder) {
  check(SampleDecoder(SampleDecoder::Form::kGroupQuery).load().save(path_));
  linnet_model_free(std::exchange(model_, nullptr));
  linnet_session_free(std::exchange(session_, nullptr));
  ASSERT_EQ(linnet_model_from_file(path_.c_str(), &model_), LINNET_OK);
  LinnetOptions* options = nullptr;
  ASSERT_EQ(linnet_options_create(&options), LINNET_OK);
  EXPECT_EQ(linnet_options_add_caches(options, model_), LINNET_OK);
  EXPECT_EQ(linnet_options_add_last_token_output(options, "logits"), LINNET_OK);
  EXPECT_EQ(linnet_session_create(model_, options, &session_), LINNET_OK);
  linnet_options_free(options);
  std::array<int64_t, 3> ones{1, 1, 1};
  LinnetTensor value{LINNET_INT64, 2, {1, 3}, ones.data()};
  EXPECT_EQ(linnet_session_reserve_cache(session_, 100), LINNET_OK);
  EXPECT_EQ(linnet_session_set_input(session_, 0, &value), LINNET_OK);
  EXPECT_EQ(linnet_session_set_input(session_, 1, &value), LINNET_OK);
  ASSERT_EQ(linnet_session_run(session_), LINNET_OK);
  ASSERT_EQ(linnet_session_output(session_, 0, &value), LINNET_OK);
  EXPECT_THAT(std::vector(value.shape, value.shape + value.rank), ElementsAre(1, 1, 50));
  EXPECT_EQ(linnet_session_truncate_cache(session_, 4), LINNET_BAD_OPTION);
  EXPECT_EQ(linnet_session_truncate_cache(session_, 2), LINNET_OK);
  EXPECT_EQ(linnet_session_cache_length(session_), 2);
}

TEST_F(CApi, ReadsThePropertiesOfAMappedModel) {
  TestModel identity;
  identity.output(identity.input(kFloat32, {1}));
  const std::string value("a\0b", 3);
  writeModel(identity.graph(), "tests",
             {.metadata = {{"labels", value}}, .domain = "org", .version = 7}, path_, {});
  linnet_model_free(std::exchange(model_, nullptr));
  ASSERT_EQ(linnet_model_from_mapped_file(path_.c_str(), &model_), LINNET_OK);
  LinnetModelProperties properties;
  ASSERT_EQ(linnet_model_properties(model_, &properties), LINNET_OK);
  EXPECT_STREQ(properties.producer.data, "tests");
  EXPECT_STREQ(properties.domain.data, "org");
  EXPECT_EQ(properties.version, 7);
  ASSERT_EQ(linnet_model_metadata_count(model_), 1);
  LinnetText key;
  LinnetText text;
  ASSERT_EQ(linnet_model_metadata(model_, 0, &key, &text), LINNET_OK);
  EXPECT_STREQ(key.data, "labels");
  EXPECT_EQ(std::string(text.data, text.size), value);
  EXPECT_EQ(linnet_model_metadata(model_, 1, &key, &text), LINNET_BAD_OPTION);
}

TEST_F(CApi, ASessionOutlivesItsModelAndConvertsInputs) {
  linnet_model_free(std::exchange(model_, nullptr));
  std::array<int32_t, 4> values = {1, 2, 3, 4};
  const LinnetTensor input = {LINNET_INT32, 2, {2, 2}, values.data()};
  ASSERT_EQ(linnet_session_set_input(session_, 0, &input), LINNET_OK);
  ASSERT_EQ(linnet_session_run(session_), LINNET_OK);
  LinnetTensor output;
  ASSERT_EQ(linnet_session_output(session_, 0, &output), LINNET_OK);
  const auto* first = static_cast<const float*>(output.data);
  EXPECT_THAT(std::vector(first, first + 4), ElementsAre(-1, -2, -3, -4));
}

TEST_F(CApi, RunsInTheCallersMemory) {
  std::array<float, 2> from = {1, 2};
  std::array<float, 2> to{};
  const LinnetTensor input = {LINNET_FLOAT32, 2, {1, 2}, from.data()};
  const LinnetTensor output = {LINNET_FLOAT32, 2, {1, 2}, to.data()};
  ASSERT_EQ(linnet_session_bind_input(session_, 0, &input), LINNET_OK);
  ASSERT_EQ(linnet_session_bind_output(session_, 0, &output), LINNET_OK);
  from[1] = 5;
  ASSERT_EQ(linnet_session_run(session_), LINNET_OK);
  EXPECT_THAT(to, ElementsAre(-1, -5));
}

TEST_F(CApi, OptionsReachTheSession) {
  LinnetOptions* options = nullptr;
  ASSERT_EQ(linnet_options_create(&options), LINNET_OK);
  EXPECT_EQ(linnet_options_set_precision(options, 7), LINNET_BAD_OPTION);
  EXPECT_EQ(linnet_options_set_memory_limit(options, 1000), LINNET_OK);
  linnet_session_free(session_);
  ASSERT_EQ(linnet_session_create(model_, options, &session_), LINNET_OK);
  linnet_options_free(options);
  std::vector<float> values(2000);
  const LinnetTensor input = {LINNET_FLOAT32, 2, {1000, 2}, values.data()};
  ASSERT_EQ(linnet_session_bind_input(session_, 0, &input), LINNET_OK);
  EXPECT_EQ(linnet_session_run(session_), LINNET_OUT_OF_MEMORY);
}

TEST_F(CApi, LoadsABufferAndSaves) {
  std::ifstream file(path_, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  LinnetModel* copy = nullptr;
  EXPECT_EQ(linnet_model_from_buffer(bytes.data(), 20, &copy), LINNET_INVALID_MODEL);
  EXPECT_EQ(copy, nullptr);
  ASSERT_EQ(linnet_model_from_buffer(bytes.data(), bytes.size(), &copy), LINNET_OK);
  EXPECT_EQ(linnet_model_save(copy, (folder_.path() + "/copy.lnn").c_str()), LINNET_OK);
  EXPECT_EQ(folder_.entries().size(), 2);
  linnet_model_free(copy);
}

TEST_F(CApi, MalformedArgumentsAreErrors) {
  float value = 0;
  for (const LinnetTensor& input :
       {LinnetTensor{LINNET_FLOAT32, 13, {}, &value}, LinnetTensor{LINNET_FLOAT32, -1, {}, &value},
        LinnetTensor{LINNET_FLOAT32, 2, {-1, 2}, &value},
        LinnetTensor{LINNET_FLOAT32, 2, {1, 2}, nullptr},
        LinnetTensor{256 + LINNET_FLOAT32, 2, {0, 2}, &value}}) {
    EXPECT_NE(linnet_session_set_input(session_, 0, &input), LINNET_OK);
  }
  EXPECT_NE(linnet_session_set_input(session_, 0, nullptr), LINNET_OK);
  EXPECT_NE(linnet_session_run(nullptr), LINNET_OK);
  EXPECT_NE(linnet_model_from_file(nullptr, &model_), LINNET_OK);
}

TEST_F(CApi, EachThreadHasItsOwnMessage) {
  EXPECT_EQ(linnet_model_from_file("/missing/here.onnx", &model_), LINNET_IO);
  std::thread([&] { linnet_model_from_file("/missing/there.onnx", &model_); }).join();
  EXPECT_THAT(linnet_error_message(), HasSubstr("here.onnx"));
  EXPECT_THAT(linnet_error_message(), testing::Not(HasSubstr("there.onnx")));
}

}  // namespace
}  // namespace linnet::test
