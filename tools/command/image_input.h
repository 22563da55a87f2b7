/// Fits a picture to a model's input.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/tensor.h>

#include <cstddef>
#include <optional>
#include <string_view>

#include "command/command_line.h"

namespace linnet::command {

struct ImageAxes {
  size_t channel;
  size_t row;
  size_t column;
};

/// The axes of an input of three or four dimensions that declares 1, 3 or 4 channels, either before
/// the rows (NCHW, which is tried first) or after the columns (NHWC).
std::optional<ImageAxes> imageAxesOf(const TensorInfo& input);

/// A JPEG or PNG in the input's layout and size. A size that can vary is the picture's own. Floats
/// are (value - mean) / deviation for values from 0 to 1; integers run from 0 to 255, but a uint16
/// gets the samples of a 16-bit picture as they are.
Tensor readImageInput(std::string_view file, TensorInfo input, const InputOptions& options);

}  // namespace linnet::command
