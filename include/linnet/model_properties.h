#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace linnet {

/// What a model's file says about it. Texts are as the file has them, and need not be UTF-8.
struct ModelProperties {
  /// ONNX's `metadata_props`, GGUF's keys, or a `.mnn` file's "bizCode" and "uuid". Of a repeated
  /// key the last value counts.
  std::map<std::string, std::string> metadata{};

  std::string description{};  ///< ONNX's `doc_string`.
  std::string domain{};
  std::int64_t version = 0;  ///< ONNX's `model_version`.
  std::string graphName{};
  std::string graphDescription{};
};

}  // namespace linnet
