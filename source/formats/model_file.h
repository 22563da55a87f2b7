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
  bool madeUpWeights = false;

  /// The names of the inputs and outputs that the file marks as NHWC.
  Texts channelsLast{};
};

struct ReadOptions {
  /// Where external data is looked for. With none, external data is refused.
  std::string folder{};

  /// The model's own name within `folder`, after which a .mnn model's weight file is called.
  std::string fileName{};

  /// As in LoadOptions.
  bool makeUpMissingWeights = false;
  bool varyInputSizes = false;
};

/// Tells the format by content. Constants point into `file`. Unknown operators are refused
/// together, in one message.
ModelFile readModel(const BlobPtr& file, const ReadOptions& options,
                    const OperatorRegistry& registry);

/// Writes a `.lnn` file, which appears whole or not at all.
void writeModel(const Graph& graph, const std::string& producer, const std::string& path);

/// Parses one ONNX TensorProto.
Constant readOnnxTensor(const BlobPtr& bytes);

}  // namespace linnet
