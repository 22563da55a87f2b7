#include "formats/model_file.h"

#include "formats/foreign_file.h"
#include "formats/graph_validator.h"
#include "formats/lnn/lnn_reader.h"
#include "formats/onnx/onnx_reader.h"

namespace linnet {
namespace {

ModelFile readAnyFormat(const BlobPtr& file, const std::string& folder,
                        const OperatorRegistry& registry) {
  if (lnn::isLnnFile(file->bytes())) {
    return lnn::readLnn(file);
  }
  const std::string_view kind = recognizeForeignFile(file->bytes());
  require(kind.empty(), "expected an ONNX or .lnn model, but the file is ", kind);
  return onnx::readOnnx(file, folder, registry);
}

}  // namespace

ModelFile readModel(const BlobPtr& file, const std::string& folder,
                    const OperatorRegistry& registry) {
  ModelFile model = readAnyFormat(file, folder, registry);
  validateGraph(model.graph, registry);
  return model;
}

}  // namespace linnet
