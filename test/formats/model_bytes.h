/// Loads and runs models that a test holds as bytes.
#pragma once

#include <string>
#include <vector>

#include "formats/model_file.h"
#include "support/test_model.h"

namespace linnet::test {

BlobPtr blobOf(const std::string& bytes);
std::string contentOf(const Constant& tensor);

/// The reader alone, with no pass after it.
ModelFile readBytes(const std::string& bytes, const ReadOptions& options = {});

Interpreter loadBytes(const std::string& bytes);
std::vector<Constant> runModel(const Interpreter& model, const std::vector<Constant>& inputs);

/// Whether loading fails with this code and a message that holds `words`.
testing::AssertionResult isRefused(const Result<Interpreter>& model, ErrorCode code,
                                   const std::string& words);
testing::AssertionResult isRefused(const std::string& bytes, ErrorCode code,
                                   const std::string& words);

/// Loads and runs the model with each of its bytes changed in turn, and cut after each. Whatever
/// happens must be a result or an ordinary error.
void expectToSurviveDamage(const std::string& bytes, const std::vector<Constant>& inputs);

/// A float32 tensor that holds 0, 1, 2, ...
Constant counting(const Dims& dims);

}  // namespace linnet::test
