#pragma once

#include <string>

#include "formats/model_file.h"

namespace linnet::onnx {

/// Reads an ONNX model: inlines its functions, closes its subgraphs, and gives each operator its
/// newest form. The graph has yet to be validated.
ModelFile readOnnx(const BlobPtr& file, const std::string& folder,
                   const OperatorRegistry& registry);

}  // namespace linnet::onnx
