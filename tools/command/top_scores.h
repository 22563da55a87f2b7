#pragma once

#include <linnet/tensor.h>

#include <cstddef>
#include <string>
#include <vector>

namespace linnet::command {

/// The lines of a text file, which may have a byte order mark and any kind of line ending.
std::vector<std::string> readLabels(const std::string& path);

/// A table of the `count` highest scores in each row. Classes lie along the last axis whose size
/// is not 1. Any `lines` are a label for each class, and perhaps blank ones besides.
std::string describeTopScores(const TensorView& scores, size_t count,
                              const std::vector<std::string>& lines);

}  // namespace linnet::command
