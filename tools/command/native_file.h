/// The `.lnn` file that `convert` and `quantize` write.
#pragma once

#include <linnet/interpreter.h>

#include <string>

namespace linnet::command {

/// Refuses another ending, which also keeps swapped arguments from replacing the source model.
void checkNativePath(const std::string& path);

/// Saves the model, and says so.
void writeNativeFile(const Interpreter& model, const std::string& path);

}  // namespace linnet::command
