#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "formats/external_data.h"
#include "formats/model_limits.h"
#include "formats/onnx/model_proto.h"
#include "graph/constant.h"

namespace linnet::onnx {

/// Decodes the tensors of one file. Elements that it stores as plain bytes are not copied.
class TensorReader {
 public:
  TensorReader(BlobPtr file, std::string folder)
      : file_(std::move(file)), externalData_(std::move(folder)) {}

  /// A tensor in a function is decoded once, however often the function is called.
  const Constant& read(const EncodedTensor& tensor);

 private:
  Constant readDense(std::string_view bytes);
  Constant readSparse(std::string_view bytes);

  BlobPtr file_;
  ExternalData externalData_;
  Budget sparseBytes_{kSparseBytesLimit};
  std::unordered_map<const char*, Constant> decoded_;
};

}  // namespace linnet::onnx
