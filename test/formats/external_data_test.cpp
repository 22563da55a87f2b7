#include <filesystem>

#include "onnx_builder.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

class ExternalDataTest : public testing::Test {
 protected:
  /// A model whose output is two floats, from 4 bytes into `location`.
  static std::string modelReading(const std::string& location, const std::string& length = "8") {
    const auto entry = [](const std::string& key, const std::string& value) {
      return bytesField(13, bytesField(1, key) + bytesField(2, value));
    };
    return modelProto({.initializers = {tensorHeader("y", kFloat32, {2}) + integerField(14, 1) +
                                        entry("location", location) + entry("offset", "4") +
                                        entry("length", length)}});
  }

  Result<Interpreter> open(const std::string& location) const {
    return Interpreter::fromFile(folder.write("model/net.onnx", modelReading(location)));
  }

  static void expectRight(const Result<Interpreter>& model) {
    EXPECT_EQ(runModel(check(model), {})[0], floats({2}, {1, 2}));
  }

  /// Makes the folders on the way. Returns the link's full path.
  std::string link(const std::string& name, const std::string& target) const {
    const std::string path = folder.write(name, "");
    std::filesystem::remove(path);
    std::filesystem::create_symlink(target, path);
    return path;
  }

  static void expectOutside(const std::string& path) {
    EXPECT_TRUE(isRefused(Interpreter::fromFile(path), ErrorCode::kInvalidModel, "outside"));
  }

  TemporaryFolder folder;
  std::string weights = contentOf(counting({4}));
};

TEST_F(ExternalDataTest, IsReadFromTheModelsFolderAndBelow) {
  folder.write("model/parts/w.bin", weights);
  expectRight(open("parts/w.bin"));
}

TEST_F(ExternalDataTest, OfABufferNeedsAFolder) {
  folder.write("model/w.bin", weights);
  const std::string model = modelReading("w.bin");
  EXPECT_TRUE(isRefused(model, ErrorCode::kBadOption, "externalDataFolder"));
  expectRight(Interpreter::fromBuffer(std::as_bytes(std::span(model)),
                                      {.externalDataFolder = folder.path() + "/model"}));
}

TEST_F(ExternalDataTest, MayNotLeaveTheFolder) {
  const std::string outside = folder.write("model-private/w.bin", weights);
  folder.write("model/net.onnx", "");
  std::filesystem::create_symlink(outside, folder.path() + "/model/link.bin");
  for (const std::string& location :
       Texts{outside, "../model-private/w.bin", "a/../../model-private/w.bin", "link.bin"}) {
    EXPECT_TRUE(isRefused(open(location), ErrorCode::kInvalidModel, "outside the model's folder"))
        << location;
  }
}

TEST_F(ExternalDataTest, MayBeLinkedAsInAHuggingFaceCache) {
  const std::string snapshot = folder.path() + "/repository/snapshots/0123/onnx";
  folder.write("repository/blobs/aa", modelReading("net.data"));
  folder.write("repository/blobs/bb", weights);
  std::filesystem::create_directories(snapshot);
  std::filesystem::create_symlink("../../../blobs/aa", snapshot + "/net.onnx");
  std::filesystem::create_symlink("../../../blobs/bb", snapshot + "/net.data");
  expectRight(Interpreter::fromFile(snapshot + "/net.onnx"));

  std::filesystem::remove(snapshot + "/net.data");
  std::filesystem::create_symlink(folder.write("other/blobs/bb", weights), snapshot + "/net.data");
  EXPECT_TRUE(isRefused(Interpreter::fromFile(snapshot + "/net.onnx"), ErrorCode::kInvalidModel,
                        "outside"));
}

TEST_F(ExternalDataTest, MayBeLinkedIntoTheBlobsThatRepositoriesShare) {
  const std::string marker = folder.write("blobs/.huggingface-shared-blobs", "1\n");
  folder.write("blobs/aa/model", modelReading("net.data"));
  folder.write("blobs/bb/data", weights);
  link("repository/blobs/a", "../../blobs/aa/model");
  link("repository/blobs/b", "../../blobs/bb/data");
  const std::string model = link("repository/snapshots/0123/onnx/net.onnx", "../../../blobs/a");
  link("repository/snapshots/0123/onnx/net.data", "../../../blobs/b");
  expectRight(Interpreter::fromFile(model));
  expectRight(Interpreter::fromFile(link("mine/current.onnx", model)));

  // The blob beside the model's own is some other model's.
  folder.write("blobs/aa/neighbour", weights);
  folder.write("blobs/aa/model", modelReading("neighbour"));
  EXPECT_TRUE(isRefused(Interpreter::fromFile(model), ErrorCode::kIo, "missing"));
  folder.write("blobs/aa/model", modelReading("net.data"));

  link("repository/blobs/b", folder.write("private/data", weights));
  expectOutside(model);
  link("repository/blobs/b", "../../blobs/bb/data");
  std::filesystem::remove(marker);
  expectOutside(model);
}

TEST_F(ExternalDataTest, OfALinkedModelMayLieBesideTheLinkOrTheTarget) {
  folder.write("store/net.onnx", modelReading("w.bin"));
  link("between/net.onnx", "../store/net.onnx");
  const std::string model = link("mine/current.onnx", "../between/net.onnx");
  folder.write("store/w.bin", weights);
  expectRight(Interpreter::fromFile(model));
  link("mine/w.bin", "../store/w.bin");
  expectRight(Interpreter::fromFile(model));
  expectRight(Interpreter::fromFile(link("alias", "mine") + "/current.onnx"));
  link("mine/w.bin", folder.write("private/w.bin", weights));
  expectOutside(model);

  std::filesystem::remove(folder.path() + "/mine/w.bin");
  folder.write("mine/w.bin", weights);
  folder.write("store/w.bin", std::string(weights.size(), 0));
  expectRight(Interpreter::fromFile(model));
}

TEST_F(ExternalDataTest, MayGiveItsLengthAsZeroButNotWrongly) {
  folder.write("w.bin", weights);
  expectRight(Interpreter::fromFile(folder.write("net.onnx", modelReading("w.bin", "0"))));
  EXPECT_TRUE(isRefused(Interpreter::fromFile(folder.write("net.onnx", modelReading("w.bin", "4"))),
                        ErrorCode::kInvalidModel, "length 4"));
}

TEST_F(ExternalDataTest, ThatIsMissingOrCutIsNamed) {
  EXPECT_TRUE(isRefused(open("w.bin"), ErrorCode::kIo, "'w.bin' is missing"));
  folder.write("model/w.bin", weights.substr(0, 11));
  EXPECT_TRUE(isRefused(open("w.bin"), ErrorCode::kInvalidModel,
                        "'w.bin' has 11 bytes where at least 12 were expected: it is cut short"));
}

}  // namespace
}  // namespace linnet::test
