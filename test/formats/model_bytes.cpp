#include "model_bytes.h"

#include <fstream>
#include <numeric>

#include "support/fuzz_seeds.h"

namespace linnet::test {
namespace {

Result<Interpreter> tryLoading(const std::string& bytes) {
  if (const std::optional<std::string> path = nextSeedPath()) {
    std::ofstream(*path, std::ios::binary) << bytes;
  }
  return Interpreter::fromBuffer(std::as_bytes(std::span(bytes)));
}

}  // namespace

BlobPtr blobOf(const std::string& bytes) {
  return Blob::copyOf(std::as_bytes(std::span(bytes)));
}

std::string contentOf(const Constant& tensor) {
  const std::span<const std::byte> bytes = tensor.blob()->bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

ModelFile readBytes(const std::string& bytes, const ReadOptions& options) {
  return readModel(blobOf(bytes), options, builtinOperators());
}

Interpreter loadBytes(const std::string& bytes) {
  return check(tryLoading(bytes));
}

std::vector<Constant> runModel(const Interpreter& model, const std::vector<Constant>& inputs) {
  Session session = check(model.createSession({.threads = 1}));
  return run(session, inputs);
}

testing::AssertionResult isRefused(const Result<Interpreter>& model, ErrorCode code,
                                   const std::string& words) {
  if (model) {
    return testing::AssertionFailure() << "the model was loaded";
  }
  const Error& error = model.error();
  return testing::AssertionResult(error.code() == code &&
                                  error.message().find(words) != std::string::npos)
         << "code " << static_cast<int>(error.code()) << ": " << error.message();
}

testing::AssertionResult isRefused(const std::string& bytes, ErrorCode code,
                                   const std::string& words) {
  return isRefused(tryLoading(bytes), code, words);
}

void expectToSurviveDamage(const std::string& bytes, const std::vector<Constant>& inputs) {
  const auto tryRunning = [&](const std::string& damaged) {
    try {
      Session session =
          check(loadBytes(damaged).createSession({.threads = 1, .memoryLimit = 1 << 20}));
      run(session, inputs);
      return true;
    } catch (const Failure& failure) {
      EXPECT_NE(failure.error().code(), ErrorCode::kInternal) << failure.what();
      return false;
    }
  };
  ASSERT_TRUE(tryRunning(bytes));
  for (size_t position = 0; position < bytes.size(); ++position) {
    tryRunning(bytes.substr(0, position));
    std::string damaged = bytes;
    damaged[position] = bytes[position] == 0 ? '\xff' : '\0';
    tryRunning(damaged);
  }
}

Constant counting(const Dims& dims) {
  std::vector<float> values(elementCount(dims));
  std::iota(values.begin(), values.end(), 0.0F);
  return floats(dims, values);
}

}  // namespace linnet::test
