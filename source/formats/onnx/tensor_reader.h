#pragma once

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
  TensorReader(BlobPtr file, ExternalData& externalData)
      : file_(std::move(file)), externalData_(externalData) {}

  /// A tensor in a function is decoded once, however often the function is called.
  const Constant& read(const EncodedTensor& tensor);

 private:
  Constant readDense(const Message& message);
  Constant readSparse(const Message& message);

  BlobPtr file_;
  ExternalData& externalData_;
  Budget sparseBytes_{kSparseBytesLimit};
  std::unordered_map<const char*, Constant> decoded_;
};

}  // namespace linnet::onnx
