#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "formats/external_data.h"
#include "formats/model_file.h"
#include "memory/file_image.h"
#include "system/files.h"

namespace linnet {

/// The files or the buffer that a model was loaded from. Each reading sees the bytes that the
/// first one saw, or fails with ErrorCode::kIo, unless the files are mapped. It is thread-safe.
class ModelSource {
 public:
  ModelSource(const std::string& path, bool mapsFiles);

  /// With no `folder`, external data is refused.
  ModelSource(BlobPtr buffer, const std::string& folder, bool mapsFiles);

  /// Sets `options.externalData` itself.
  ModelFile read(ReadOptions options, const OperatorRegistry& registry);

  /// The model's own file or buffer.
  BlobPtr bytes() const { return image_ ? image_->blob() : bytes_; }

 private:
  BlobPtr open(const std::string& path);
  void finishImages();
  ExternalData::Opener opener();

  std::mutex mutex_;
  bool mapsFiles_;
  bool hasBeenRead_ = false;
  ReadAccess readAccess_;
  size_t keptBytes_ = 0;
  std::vector<std::shared_ptr<FileImage>> images_;
  std::shared_ptr<FileImage> image_;  ///< Of the model's own file, if that is paged.
  BlobPtr bytes_;
  ExternalData externalData_;
};

}  // namespace linnet
