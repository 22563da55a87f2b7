#include "formats/model_file.h"

#include "formats/foreign_file.h"
#include "formats/graph_validator.h"
#include "formats/lnn/lnn_reader.h"
#include "formats/mnn/mnn_reader.h"
#include "formats/onnx/onnx_reader.h"

namespace linnet {
namespace {

ModelFile readAnyFormat(const BlobPtr& file, const ReadOptions& options,
                        const OperatorRegistry& registry) {
  if (lnn::isLnnFile(file->bytes())) {
    return lnn::readLnn(file, registry);
  }
  const std::string_view kind = recognizeForeignFile(file->bytes());
  require(kind.empty(), "expected an ONNX, .mnn or .lnn model, but the file is ", kind);
  if (mnn::isMnnFile(file->bytes())) {
    return mnn::readMnn(file, options, registry);
  }
  return onnx::readOnnx(file, options.folder, registry);
}

}  // namespace

ModelFile readModel(const BlobPtr& file, const ReadOptions& options,
                    const OperatorRegistry& registry) {
  ModelFile model = readAnyFormat(file, options, registry);
  validateGraph(model.graph, registry);
  return model;
}

}  // namespace linnet
