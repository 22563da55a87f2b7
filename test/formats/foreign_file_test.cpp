#include "onnx_builder.h"

namespace linnet::test {
namespace {

TEST(ForeignFile, IsNamedForWhatItIs) {
  using namespace std::string_literals;
  const std::vector<std::pair<std::string, std::string>> kinds{
      {"", "the file is empty"},
      {"\n<!DOCTYPE html><html></html>", "HTML"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 34\n", "git lfs pull"},
      {"{\"error\": \"not found\"}", "JSON"},
      {"PK\x03\x04 archive/data.pkl", "PyTorch checkpoint"},
      {"PK\x03\x04 model.onnx", "zip archive"},
      {"tjgg\x03", "old format"},
      {"\x1c\0\0\0TFL3"s, "TensorFlow Lite"},
      {"\x10\0\0\0\0\0\0\0{\"weight\":"s, "safetensors"},
      {"Entry not found", "none of these"},
  };
  for (const auto& [bytes, words] : kinds) {
    EXPECT_TRUE(isRefused(bytes, ErrorCode::kInvalidModel, words));
  }
}

TEST(ForeignFile, ACutDownloadIsNamedWhereverItEnds) {
  const std::string model = modelProto({.initializers = {tensorProto("y", counting({8}))}});
  for (size_t length = 1; length < model.size(); ++length) {
    EXPECT_TRUE(isRefused(model.substr(0, length), ErrorCode::kInvalidModel, "cut short"))
        << length;
  }
}

}  // namespace
}  // namespace linnet::test
