#pragma once

#include <optional>
#include <string>

namespace linnet {

/// How many CPUs' worth of time this process may use: the tightest limit of its control group and
/// of those above it, in version 1 or 2. It reads the proc and sys folders under `root`.
std::optional<double> readCpuQuota(const std::string& root);

}  // namespace linnet
