#pragma once

#include <linnet/export.h>

#include <string_view>

namespace linnet {

/// The library's version, as "major.minor.patch".
LINNET_API std::string_view version() noexcept;

}  // namespace linnet
