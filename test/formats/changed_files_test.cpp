/// Whatever happens to a loaded model's files, a call gives the model's result or ErrorCode::kIo.
#include <gmock/gmock.h>
#include <linnet/quantize.h>
#include <sys/resource.h>

#include <bit>
#include <filesystem>
#include <fstream>

#include "mnn_builder.h"
#include "onnx_builder.h"
#include "support/child_process.h"
#include "support/temporary_folder.h"
#include "system/files.h"
#include "system/linux/sysfs.h"

namespace linnet::test {
namespace {

namespace fs = std::filesystem;

enum class Format { kOnnx, kExternalOnnx, kLnn, kMnn, kExternalMnn };

/// Weights of this depth by kColumns are too large to be kept in memory.
constexpr int64_t kLargeDepth = 2200;
constexpr int64_t kColumns = 1024;

std::string contentsOf(const std::string& path) {
  const BlobPtr file = InputFile(path).readAll();
  return {reinterpret_cast<const char*>(file->address()), file->size()};
}

/// As `cp` would not: in place, without a cut, and with the time put back.
void overwriteUnseen(const std::string& path, const std::string& contents) {
  const auto time = fs::last_write_time(path);
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << contents;
  fs::last_write_time(path, time);
}

std::string externalTensor(const std::string& name, const Dims& dims, const std::string& file) {
  return tensorHeader(name, kFloat32, dims) + integerField(14, 1) +
         bytesField(13, bytesField(1, "location") + bytesField(2, file));
}

/// y = x w, where each weight is `weight`. The value `again` is folded away at load.
class ChangedFiles : public testing::TestWithParam<Format> {
 protected:
  /// Sets the paths of the model and of the file that holds its weights.
  void writeModel(char weight, int64_t depth = kLargeDepth) {
    depth_ = depth;
    // Each byte is the same, which spares an unoptimised test a loop.
    const std::string bytes(depth * kColumns * sizeof(float), weight);
    const bool external = GetParam() == Format::kExternalOnnx || GetParam() == Format::kExternalMnn;
    const bool isMnn = GetParam() == Format::kMnn || GetParam() == Format::kExternalMnn;
    const std::string model = isMnn ? mnnModel(bytes, external) : onnxModel(bytes, external);
    path = folder.write("net", model);
    weightPath = external ? folder.write("net.weight", bytes) : path;
    if (GetParam() == Format::kLnn) {
      check(loadBytes(model).save(path));
    }
  }

  std::string onnxModel(const std::string& bytes, bool external) const {
    const Dims dims{depth_, kColumns};
    return modelProto(
        {.inputs = {valueInfo("x", kFloat32, {-1, depth_})},
         .initializers = {external ? externalTensor("w", dims, "net.weight")
                                   : tensorHeader("w", kFloat32, dims) + bytesField(9, bytes)},
         .nodes = {nodeProto("Identity", {"x"}, {"again"}),
                   nodeProto("MatMul", {"again", "w"}, {"y"})}});
  }

  std::string mnnModel(const std::string& bytes, bool external) const {
    MnnModel model;
    const int32_t x = model.input(counting({1, depth_}), stored::Layout::Nchw, false);
    const auto dims = model.ints({static_cast<int32_t>(depth_), kColumns});
    const auto place = model.CreateVector(Integers{0, std::ssize(bytes)});
    const auto elements = model.CreateVector(reinterpret_cast<const float*>(bytes.data()),
                                             external ? 0 : bytes.size() / sizeof(float));
    stored::TensorBuilder tensor(model);
    tensor.add_dims(dims);
    tensor.add_float32s(elements);
    tensor.add_external(place);
    const int32_t weights = model.add(stored::OpType::Const, {}, tensor.Finish());
    model.add(stored::OpType::MatMul, {x, weights}, stored::CreateMatMul(model));
    return model.bytes();
  }

  /// The first output element for rows that select the last weights, or the error.
  Result<float> resultOf(Session& session, int64_t rows = 1) const {
    std::vector<float> input(rows * depth_);
    input[depth_ - 1] = 1;
    check(session.setInput(0, TensorView(input, {rows, depth_})));
    const Status status = session.run();
    return status ? Result<float>(check(session.output(0)).values<float>()[0]) : status.error();
  }

  Result<float> resultOf(const Result<Interpreter>& model, SessionOptions options = {}) const {
    options.threads = 2;
    Result<Session> session = model ? model->createSession(options) : model.error();
    return session ? resultOf(*session) : session.error();
  }

  /// Every way to a result that may need the files again.
  std::vector<Result<float>> laterResults(const Interpreter& model) const {
    const std::string saved = folder.path() + "/saved.lnn";
    const Status status = model.save(saved);
    const Result<Interpreter> again = model.reload({.varyInputSizes = true});
    std::vector results = {resultOf(model), resultOf(model, {.memory = MemoryMode::kLow}),
                           resultOf(again),
                           status ? resultOf(Interpreter::fromFile(saved)) : status.error()};
    if (model.summary().format == "onnx") {
      results.push_back(resultOf(model, {.extraOutputs = {"again"}}));
    }
    return results;
  }

  void expectChangeIsReported(const Result<float>& result) const {
    ASSERT_FALSE(result) << *result;
    EXPECT_EQ(result.error().code(), ErrorCode::kIo);
    EXPECT_THAT(result.error().message(), testing::HasSubstr("net"));
  }

  static constexpr char kOld = 0x3F;
  static constexpr char kNew = 0x40;
  static constexpr auto kOldResult = std::bit_cast<float>(0x3F3F3F3F);

  TemporaryFolder folder;
  std::string path;
  std::string weightPath;

 private:
  int64_t depth_ = 0;
};

TEST_P(ChangedFiles, ASmallModelNeverNeedsThemAgain) {
  writeModel(kOld, 64);
  const Interpreter model = check(Interpreter::fromFile(path));
  EXPECT_EQ(check(resultOf(model)), kOldResult);
  writeModel(kNew, 64);
  fs::resize_file(weightPath, 0);
  for (const Result<float>& result : laterResults(model)) {
    EXPECT_EQ(check(result), kOldResult);
  }
}

TEST_P(ChangedFiles, ALargeModelKeepsWhatItHasPackedAndReportsTheRest) {
  writeModel(kNew);
  const std::string other = contentsOf(weightPath);
  writeModel(kOld);
  const std::string original = contentsOf(weightPath);
  const Interpreter model = check(Interpreter::fromFile(path));
  overwriteUnseen(weightPath, other);
  {
    Session session = check(model.createSession({.threads = 2}));
    EXPECT_EQ(check(resultOf(session)), kOldResult);
    fs::resize_file(weightPath, 100);
    EXPECT_EQ(check(resultOf(session, 7)), kOldResult);
    EXPECT_EQ(check(resultOf(model)), kOldResult);
  }
  expectChangeIsReported(resultOf(model));
  overwriteUnseen(weightPath, other);
  for (const Result<float>& result : laterResults(model)) {
    expectChangeIsReported(result);
  }
  EXPECT_EQ(quantize(model).error().code(), ErrorCode::kIo);
  overwriteUnseen(weightPath, original);
  EXPECT_EQ(check(resultOf(model)), kOldResult);
}

TEST_P(ChangedFiles, ALargeModelOutlastsSavingOverItAndDeletingIt) {
  writeModel(kOld);
  const Interpreter model = check(Interpreter::fromFile(path));
  EXPECT_EQ(check(resultOf(model)), kOldResult);
  check(model.save(path));
  fs::remove(weightPath);
  for (const Result<float>& result : laterResults(model)) {
    EXPECT_EQ(check(result), kOldResult);
  }
}

TEST_P(ChangedFiles, AreMappedOnlyOnRequest) {
  writeModel(kOld, 64);
  for (const bool maps : {false, true}) {
    const Interpreter model = check(Interpreter::fromFile(path, {.mapFiles = maps}));
    EXPECT_EQ(check(resultOf(model)), kOldResult);
    EXPECT_EQ(readSystemFile("/proc/self/maps").find(weightPath) != std::string::npos, maps);
  }
}

TEST_P(ChangedFiles, AreFoundThroughALinkOfAnotherName) {
  writeModel(kOld, 64);
  const TemporaryFolder elsewhere;
  fs::create_symlink(path, elsewhere.path() + "/current");
  EXPECT_EQ(check(resultOf(Interpreter::fromFile(elsewhere.path() + "/current"))), kOldResult);
}

INSTANTIATE_TEST_SUITE_P(Formats, ChangedFiles,
                         testing::Values(Format::kOnnx, Format::kExternalOnnx, Format::kLnn,
                                         Format::kMnn, Format::kExternalMnn));

TEST(ChangedFile, ThatARunReadsInPlaceIsAPrivateCopy) {
  const TemporaryFolder folder;
  const Dims dims{kLargeDepth, kColumns};
  const std::string table = folder.write("table", std::string(kLargeDepth * kColumns * 4, 0x3F));
  const Interpreter model = check(Interpreter::fromFile(
      folder.write("net", modelProto({.inputs = {valueInfo("x", kInt64, {-1})},
                                      .initializers = {externalTensor("w", dims, "table")},
                                      .nodes = {nodeProto("Gather", {"w", "x"}, {"rows"}),
                                                nodeProto("Neg", {"rows"}, {"y"})}}))));
  const Constant last = int64s({1}, {kLargeDepth - 1});
  const Constant expected = runModel(model, {last})[0];
  fs::resize_file(table, 0);
  EXPECT_EQ(runModel(model, {last})[0], expected);
}

TEST(ExternalFiles, ThatAreSmallLeaveTheDescriptorsToTheLargeOnes) {
  constexpr int kBiases = 40;
  const TemporaryFolder folder;
  GraphParts parts{.inputs = {valueInfo("t0", kFloat32, {1})},
                   .outputs = {concat("t", kBiases + 2)}};
  for (int index = 0; index < kBiases + 2; ++index) {
    // The first file is as large as all that is kept.
    const int64_t count = index == 0 || index > kBiases ? 2 << 20 : 1;
    const std::string name = concat("w", index);
    fs::resize_file(folder.write(name, contentOf(floats({1}, {1}))), count * sizeof(float));
    parts.initializers.push_back(externalTensor(name, {count}, name));
    parts.nodes.push_back(nodeProto("Add", {concat("t", index), name}, {concat("t", index + 1)}));
  }
  const Interpreter model = check(Interpreter::fromFile(folder.write("net", modelProto(parts))));
  const std::string saved = folder.path() + "/saved.lnn";
  fs::remove(concat(folder.path(), "/w", kBiases + 1));
  EXPECT_TRUE(check(model.reload({})).save(saved));
}

TEST(ExternalFiles, MayOutnumberTheDescriptors) {
  constexpr int kFiles = 300;
  constexpr int64_t kCount = 16 << 10;
  const TemporaryFolder folder;
  GraphParts parts{.inputs = {valueInfo("t0", kFloat32, {1})}, .outputs = {concat("t", kFiles)}};
  for (int index = 0; index < kFiles; ++index) {
    const std::string name = concat("w", index);
    fs::resize_file(folder.write(name, contentOf(floats({1}, {static_cast<float>(index)}))),
                    kCount * sizeof(float));
    parts.initializers.push_back(externalTensor(name, {kCount}, name));
    parts.nodes.push_back(nodeProto("Add", {concat("t", index), name}, {concat("t", index + 1)}));
  }
  const std::string path = folder.write("net", modelProto(parts));
  const auto runWithFewDescriptors = [&] {
    const rlimit limit = {64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Interpreter model = check(check(Interpreter::fromFile(path)).reload({}));
    EXPECT_EQ(runModel(model, {floats({1}, {0})})[0].real(0), kFiles * (kFiles - 1.0) / 2);
  };
  EXPECT_EQ(runInChild(runWithFewDescriptors), 0);
}

}  // namespace
}  // namespace linnet::test
