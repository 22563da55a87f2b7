#include "formats/model_file.h"

#include "formats/foreign_file.h"
#include "formats/gguf/gguf_reader.h"
#include "formats/graph_validator.h"
#include "formats/lnn/lnn_format.h"
#include "formats/mnn/mnn_reader.h"
#include "formats/onnx/onnx_reader.h"

namespace linnet {
namespace {

ModelFile readAnyFormat(const BlobPtr& file, const ReadOptions& options,
                        const OperatorRegistry& registry) {
  const BlobPtr head = headOf(*file);
  if (lnn::isLnnFile(head->bytes())) {
    return lnn::readLnn(file, registry);
  }
  if (gguf::isGgufFile(head->bytes())) {
    return gguf::readGguf(file, registry);
  }
  const std::string_view kind = recognizeForeignFile(head->bytes());
  require(kind.empty(), "expected an ONNX, GGUF, .mnn or .lnn model, but the file is ", kind);
  if (mnn::isMnnFile(head->bytes())) {
    return mnn::readMnn(file, options, registry);
  }
  return onnx::readOnnx(file, *options.externalData, registry);
}

}  // namespace

ModelFile readModel(const BlobPtr& file, ReadOptions options, const OperatorRegistry& registry) {
  ExternalData none;
  if (options.externalData == nullptr) {
    options.externalData = &none;
  }
  ModelFile model = readAnyFormat(file, options, registry);
  validateGraph(model.graph, registry);
  return model;
}

}  // namespace linnet
