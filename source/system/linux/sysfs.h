/// Parses the small text files under /sys and /proc, any of which may be missing. The folders are
/// looked for under a `root`, so that tests can make a machine up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "system/topology.h"

namespace linnet {

/// Describes the `allowed` CPUs. Where files are missing, each CPU is a core and all are alike.
Topology readTopology(const std::string& root, const std::vector<int>& allowed);

/// How many CPUs' worth of time this process may use: the tightest limit of its control group and
/// of those above it, in version 1 or 2.
std::optional<double> readCpuQuota(const std::string& root);

/// Without its last newline. Empty if it cannot be read. The parsers make no other system call.
std::string readSystemFile(const std::string& path);

/// The number that a text starts with, or 0.
int64_t leadingNumber(std::string_view text);

/// Empty fields are kept, so there is always at least one.
std::vector<std::string_view> splitFields(std::string_view text, char separator);

/// Reads a list such as "0-3,8".
std::vector<int> parseCpuList(std::string_view text);

}  // namespace linnet
