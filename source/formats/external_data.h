#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/blob.h"

namespace linnet {

/// Where a tensor's bytes are, outside the model's own file.
struct ExternalPlace {
  std::string_view location;
  int64_t offset = 0;
  std::optional<int64_t> length;

  /// Whether `location` is only an ending, to be added to the name of the model's file.
  bool followsModelName = false;
};

/// Finds the files that hold a model's external data, and opens each once.
///
/// A file is looked for beside the model's path, and then beside each path that symbolic links lead
/// from there to the model. A model must not be able to read other files of its user, so with links
/// resolved the file must lie within one of those folders. The one exception is a Hugging Face
/// cache, where every file of a snapshot is a link to a blob.
class ExternalData {
 public:
  using Opener = std::function<BlobPtr(const std::string& path)>;

  /// Refuses all external data.
  ExternalData() = default;

  /// For a model in a buffer, `model` is a folder and ends with a slash, or is empty.
  ExternalData(std::filesystem::path model, Opener open)
      : model_(std::move(model)), open_(std::move(open)) {}

  bool knowsModelName() const { return model_.has_filename(); }

  /// `size` is what the tensor's type and shape call for.
  BlobPtr read(const ExternalPlace& place, int64_t size);

  /// The total size of the files that have been read from.
  int64_t fileBytes() const { return fileBytes_; }

 private:
  /// As messages call the file.
  std::string nameOf(const ExternalPlace& place) const;
  std::string resolve(const ExternalPlace& place) const;

  std::filesystem::path model_;
  Opener open_;
  std::map<std::string, BlobPtr> byName_;
  std::map<std::string, BlobPtr> byPath_;
  int64_t fileBytes_ = 0;
};

}  // namespace linnet
