#pragma once

#include <cstdint>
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
};

/// Maps the files that hold a model's external data, each once.
///
/// A model must not be able to read other files of its user, so with links resolved each must lie
/// within the model's folder. The one exception is a Hugging Face cache, where the files under
/// REPOSITORY/snapshots are links into REPOSITORY/blobs.
class ExternalData {
 public:
  /// With no folder, all external data is refused.
  explicit ExternalData(std::string folder) : folder_(std::move(folder)) {}

  /// `size` is what the tensor's type and shape call for.
  BlobPtr read(const ExternalPlace& place, int64_t size);

  /// The total size of the files that have been read from.
  int64_t mappedBytes() const { return mappedBytes_; }

 private:
  std::string resolve(std::string_view location) const;

  std::string folder_;
  std::map<std::string, BlobPtr, std::less<>> files_;
  int64_t mappedBytes_ = 0;
};

}  // namespace linnet
