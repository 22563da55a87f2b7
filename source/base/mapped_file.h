#pragma once

#include <string>

#include "base/blob.h"

namespace linnet {

/// The bytes of a regular file, mapped read-only. An empty file gives an empty blob. Anything else
/// fails with ErrorCode::kIo and the cause. The file must not change while the blob lives.
BlobPtr mapFile(const std::string& path);

}  // namespace linnet
