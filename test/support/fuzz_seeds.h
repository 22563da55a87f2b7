#pragma once

#include <optional>
#include <string>

namespace linnet::test {

/// A new path in the folder LINNET_SEED_FOLDER, if that is set, where a test leaves its model for
/// the fuzzers to start from.
std::optional<std::string> nextSeedPath();

}  // namespace linnet::test
