/// Reads the small text files under /sys and /proc, any of which may be missing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace linnet {

/// Without its last newline. Empty if it cannot be read.
std::string readSystemFile(const std::string& path);

/// The number that a text starts with, or 0.
int64_t leadingNumber(std::string_view text);

/// Empty fields are kept, so there is always at least one.
std::vector<std::string_view> splitFields(std::string_view text, char separator);

/// Reads a list such as "0-3,8".
std::vector<int> parseCpuList(std::string_view text);

}  // namespace linnet
