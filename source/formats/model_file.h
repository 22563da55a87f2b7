/// Turns the bytes of a model, in any format, into a Graph.
#pragma once

#include <linnet/model_properties.h>

#include <string>

#include "base/blob.h"
#include "formats/external_data.h"
#include "ops/operator_registry.h"
#include "system/files.h"

namespace linnet {

struct ModelFile {
  /// Well formed: indices in range, nodes in order, each value written once, every operator in the
  /// registry. Only inputs and constants are sure to have their facts set.
  Graph graph;

  std::string format;
  std::string producer;
  bool madeUpWeights = false;

  /// The names of the inputs and outputs that the file marks as NHWC.
  Texts channelsLast{};

  ModelProperties properties{};

  /// Who may read all of the files that it came from.
  ReadAccess readAccess{};
};

struct ReadOptions {
  /// With none, external data is refused.
  ExternalData* externalData = nullptr;

  /// As in LoadOptions.
  bool makeUpMissingWeights = false;
  bool varyInputSizes = false;
};

/// Tells the format by content. Constants point into `file`. Unknown operators are refused
/// together, in one message.
ModelFile readModel(const BlobPtr& file, ReadOptions options, const OperatorRegistry& registry);

/// Writes a `.lnn` file, which appears whole or not at all.
void writeModel(const Graph& graph, const std::string& producer, const ModelProperties& properties,
                const std::string& path, const ReadAccess& readAccess);

/// Parses one ONNX TensorProto.
Constant readOnnxTensor(const BlobPtr& bytes);

}  // namespace linnet
