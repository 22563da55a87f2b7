/// Turns the bytes of a model, in any format, into a Graph.
#pragma once

#include <string>

#include "base/blob.h"
#include "ops/operator_registry.h"

namespace linnet {

struct ModelFile {
  /// Well formed: indices in range, nodes in order, each value written once, every operator in the
  /// registry and not internal. Only inputs and constants are sure to have their facts set.
  Graph graph;

  std::string format;
  std::string producer;
};

/// Tells the format by content. Constants point into `file`, and external data is looked for in
/// `folder`. Unknown operators are refused together, in one message.
ModelFile readModel(const BlobPtr& file, const std::string& folder,
                    const OperatorRegistry& registry);

/// Writes a `.lnn` file, which appears whole or not at all.
void writeModel(const Graph& graph, const std::string& producer, const std::string& path);

/// Parses one ONNX TensorProto.
Constant readOnnxTensor(const BlobPtr& bytes);

}  // namespace linnet
