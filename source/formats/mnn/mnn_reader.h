#pragma once

#include <cstddef>
#include <span>

#include "formats/model_file.h"

namespace linnet::mnn {

/// The format has no signature, so this only tells a FlatBuffer from an ONNX file.
bool isMnnFile(std::span<const std::byte> bytes);

/// Translates a model of MNN's into ordinary operators. The graph has yet to be validated.
ModelFile readMnn(const BlobPtr& file, const ReadOptions& options,
                  const OperatorRegistry& registry);

}  // namespace linnet::mnn
