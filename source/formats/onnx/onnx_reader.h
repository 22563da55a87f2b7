#pragma once

#include "formats/model_file.h"

namespace linnet::onnx {

/// Reads an ONNX model: inlines its functions, closes its subgraphs, and gives each operator its
/// newest form. The graph has yet to be validated.
ModelFile readOnnx(const BlobPtr& file, ExternalData& externalData,
                   const OperatorRegistry& registry);

}  // namespace linnet::onnx
