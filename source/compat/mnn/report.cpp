#include "compat/mnn/report.h"

#include <MNN/MNNDefine.h>

namespace MNN {
namespace {

ErrorCode codeFor(linnet::ErrorCode code) {
  switch (code) {
    case linnet::ErrorCode::kUnsupported:
      return NOT_SUPPORT;
    case linnet::ErrorCode::kBadInput:
      return INPUT_DATA_ERROR;
    case linnet::ErrorCode::kOutOfMemory:
      return OUT_OF_MEMORY;
    case linnet::ErrorCode::kIo:
      return FILE_OPEN_FAILED;
    default:
      return INVALID_VALUE;
  }
}

}  // namespace

ErrorCode report(ErrorCode code, const std::string& message) {
  MNN_ERROR("Linnet: %s\n", message.c_str());
  return code;
}

ErrorCode report(const linnet::Error& error) {
  return report(codeFor(error.code()), error.message());
}

ErrorCode reportAny(const linnet::Status& status) {
  return status ? NO_ERROR : report(status.error());
}

}  // namespace MNN
